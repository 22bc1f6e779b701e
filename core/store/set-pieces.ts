import type { Writable } from "node:stream";
import { Command, type Redis } from "ioredis";

/**
 * `SET key value EX seconds`, for a value that is in pieces. `redis.set` would need them joined, and
 * would copy that again, so a large part would be in memory three times. A pusher may not APPEND.
 */
export function setPieces(redis: Redis, key: string, pieces: Buffer[], seconds: number) {
  const command = new Command("set", [key]);
  const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
  // ioredis writes what this returns to the same socket at once, so no command can come between.
  command.toWritable = (socket: Writable) => {
    socket.cork();
    process.nextTick(() => socket.uncork());
    socket.write(`*5\r\n${bulkString("set")}${bulkString(key)}$${length}\r\n`);
    for (const piece of pieces) socket.write(piece);
    return `\r\n${bulkString("EX")}${bulkString(String(seconds))}`;
  };
  redis.sendCommand(command);
  return command.promise;
}

function bulkString(text: string): string {
  return `$${Buffer.byteLength(text)}\r\n${text}\r\n`;
}
