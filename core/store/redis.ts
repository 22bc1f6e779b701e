import { Redis, type RedisOptions } from "ioredis";
import { messageOf, PromoteError } from "../error.ts";
import { dropWhenSilent, isFromReplica, PrimaryRedis } from "./failover.ts";

/** Connects for one command-line run: the first failure is final, and comes within seconds. */
export async function connectOnce(url: string | undefined, options: RedisOptions): Promise<Redis> {
  const settings = {
    lazyConnect: true,
    retryStrategy: () => null,
    connectTimeout: 5000,
    // A large part on a slow line needs time; a Redis that is silent fails sooner.
    commandTimeout: 10 * 60_000,
    disableClientInfo: true,
    maintNotifications: "disabled" as const,
    // The check sends INFO, which a user that is confined to the bundle keys may not run.
    enableReadyCheck: false,
    ...options,
  };
  const redis = url ? new Redis(url, settings) : new Redis(settings);
  dropWhenSilent(redis);
  // connect() rejects with only "Connection is closed"; the cause comes as an event.
  const failure = new Promise<never>((_, reject) => {
    redis.on("error", reject);
    setTimeout(() => reject(new Error("no answer in 5 s")), 5000).unref();
  });
  try {
    await Promise.race([failure, redis.connect().then(() => redis.ping())]);
    return redis;
  } catch (error) {
    redis.disconnect();
    throw storeError(error);
  }
}

/**
 * Connects for a service: it reconnects for ever, also to find a new primary, and commands fail at
 * once while Redis is away.
 */
export function connectService(options: RedisOptions): Redis {
  return new PrimaryRedis({
    enableOfflineQueue: false,
    maxRetriesPerRequest: 0,
    // While a Service has no endpoint, packets to it can vanish.
    connectTimeout: 3000,
    commandTimeout: 30_000,
    retryStrategy: (attempt) => Math.min(attempt * 100, 1000),
    ...options,
  });
}

/** Awaits a Redis command, and turns its failure into one with a remedy. */
export async function fromStore<T>(command: Promise<T>): Promise<T> {
  try {
    return await command;
  } catch (error) {
    throw storeError(error);
  }
}

/** Keeps only the message: an ioredis error carries its command's arguments, such as a password. */
function storeError(error: unknown): PromoteError {
  if (error instanceof PromoteError) return error;
  const message = messageOf(error);
  if (/^(WRONGPASS|NOAUTH|NOPERM)/.test(message)) {
    return new PromoteError("store_denied", `Redis refused access: ${message}`);
  }
  if (message.startsWith("OOM")) return new PromoteError("store_full", `Redis is full: ${message}`);
  if (isFromReplica(error)) {
    return new PromoteError("store_unreachable", "Redis answers as a read-only replica.", {
      hint: "A failover may be under way. If it lasts, point redis.external.host at the primary.",
    });
  }
  if (error instanceof Error && error.name === "ReplyError") {
    return new PromoteError("store_error", `Redis refused a command: ${message}`);
  }
  return new PromoteError("store_unreachable", `Cannot reach Redis: ${message}`);
}
