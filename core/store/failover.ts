import { Redis, type RedisOptions } from "ioredis";
import { messageOf } from "../error.ts";

// When a Redis fails over, its name leads to the new primary, but open connections stay where they
// were: with a replica, or with a machine that no longer answers and closes nothing.

const SILENCE_SECONDS = 15;
/** Redis says nothing until a command has arrived whole, so a large one gets time for a slow line. */
const SLOWEST_BYTES_PER_SECOND = 16 * 1024;
const ROLE_CHECK_MS = 3000;

/** A connection that is only ever ready with a primary. So are its duplicates. */
export class PrimaryRedis extends Redis {
  constructor(options: RedisOptions) {
    super({ ...options, replyMapping: "legacy", reconnectOnError: isFromReplica });
    dropWhenSilent(this);
    // ioredis asks its connector about the server's INFO before it calls a connection ready.
    const { connector } = this as unknown as { connector: { check(info: object): boolean } };
    connector.check = (info) => this.#accepts("role" in info ? info.role : undefined);
    // A subscriber, or a connection that only reads, would get no error to go by.
    this.on("ready", () => whileOpen(this, ROLE_CHECK_MS, () => this.#checkRole()));
  }

  override duplicate(override?: Partial<RedisOptions>): Redis {
    return new PrimaryRedis({ ...this.options, ...override });
  }

  #checkRole(): void {
    const { stream } = this;
    // Under RESP2 a subscriber may only ping, which still shows that Redis is there.
    const answer = this.mode === "subscriber" ? this.ping() : this.info("replication");
    answer.then(
      (info) => this.#accepts(String(info).match(/^role:(\w+)/m)?.[1]) || stream.destroy(),
      // A user may lack INFO, and other failures close the connection by themselves.
      () => {},
    );
  }

  #accepts(role: unknown): boolean {
    if (role !== "slave" && role !== "replica") return true;
    const message = `Redis at ${this.options.host} is a read-only replica. Looking for the primary.`;
    this.silentEmit("error", new Error(message));
    return false;
  }
}

/** Redis 6.2 quotes the error inside another if a script wrote, and a transaction carries a list. */
export function isFromReplica(error: unknown): boolean {
  const { previousErrors = [] } = Object(error) as { previousErrors?: unknown[] };
  return [error, ...previousErrors].some((each) => /(^|-)READONLY /.test(messageOf(each)));
}

/**
 * Closes the connection when a command has waited too long with no byte coming back. ioredis's
 * socketTimeout is one fixed time, which would cut off a large upload.
 */
export function dropWhenSilent(redis: Redis): void {
  redis.on("connect", () => {
    const { stream } = redis;
    let seconds = 0;
    stream.on("data", () => {
      seconds = 0;
    });
    // Counting ticks, and not the time, forgives a process that was itself held up.
    whileOpen(redis, 1000, () => {
      const oldest = redis.commandQueue.peekFront()?.command;
      seconds = oldest ? seconds + 1 : 0;
      // `setPieces` keeps its value out of the arguments.
      const { args = [], valueBytes = 0 }: { args?: unknown[]; valueBytes?: number } = oldest ?? {};
      const bytes = args.reduce<number>((sum, arg) => sum + sizeOf(arg), valueBytes);
      if (seconds <= SILENCE_SECONDS + bytes / SLOWEST_BYTES_PER_SECOND) return;
      stream.destroy(new Error(`Redis has not answered for ${seconds} s.`));
    });
  });
}

function whileOpen({ stream }: Redis, everyMs: number, step: () => void): void {
  const timer = setInterval(() => (stream.destroyed ? clearInterval(timer) : step()), everyMs);
  timer.unref();
}

function sizeOf(argument: unknown): number {
  return typeof argument === "string" || Buffer.isBuffer(argument) ? argument.length : 0;
}
