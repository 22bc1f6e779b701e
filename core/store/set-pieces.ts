import type { Writable } from "node:stream";
import { promisify } from "node:util";
import { Command, type Redis } from "ioredis";
import pLimit from "p-limit";
import type { Compressed } from "../bundle/compress.ts";

// `redis.set` needs a value as one buffer, and copies that, so a large part would be in memory three
// times. A pusher may not APPEND. So these write the command to the connection themselves.

/** A streamed value has its connection to itself until it has been written. */
const oneAtATime = pLimit(1);

/** `SET key value EX seconds`. A value that is in memory takes its place among the commands at once. */
export function setPieces(redis: Redis, key: string, value: Compressed, seconds: number) {
  const start = `*5\r\n${bulkString("set")}${bulkString(key)}$${value.length}\r\n`;
  // `dropWhenSilent` gives a command time by its size.
  const command = Object.assign(new Command("set", [key]), { valueBytes: value.length });
  const send = (writeValue: (socket: Writable) => void) => {
    // ioredis calls this when it is the command's turn, and writes what it returns.
    command.toWritable = (socket: Writable) => {
      // A small value then leaves in one packet.
      socket.cork();
      process.nextTick(() => socket.uncork());
      socket.write(start);
      writeValue(socket);
      socket.write(`\r\n${bulkString("EX")}${bulkString(String(seconds))}`);
      return "";
    };
    redis.sendCommand(command);
    return command.promise;
  };
  const { pieces } = value;
  if (Array.isArray(pieces)) {
    return send((socket) => {
      for (const piece of pieces) socket.write(piece);
    });
  }
  return oneAtATime(send, (socket: Writable) => {
    streamAhead(socket, pieces(), value.length).catch((error) => {
      command.reject(error);
      // Redis discards a command that has not arrived whole.
      socket.destroy();
    });
  });
}

/** Writes `length` bytes as fast as the socket takes them. Whatever else is written waits until then. */
async function streamAhead(socket: Writable, pieces: AsyncIterable<Buffer>, length: number) {
  const { write } = socket;
  const writeNow = promisify<Buffer, void>(write).bind(socket);
  const waiting: unknown[] = [];
  socket.write = (chunk: unknown) => waiting.push(chunk) > 0;
  let left = length;
  for await (const piece of pieces) {
    left -= piece.length;
    if (left < 0) break;
    await writeNow(piece);
  }
  if (left !== 0) throw new Error("a part did not compress to the same length twice");
  socket.write = write;
  for (const chunk of waiting) socket.write(chunk);
}

function bulkString(text: string): string {
  return `$${Buffer.byteLength(text)}\r\n${text}\r\n`;
}
