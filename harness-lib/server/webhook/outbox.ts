import type { Store } from "../../../core/store/keys.ts";
import { fromStore } from "../../../core/store/redis.ts";
import { BUDGET_FUNCTIONS } from "../../../core/store/results-budget.ts";

export const WEBHOOK_EVENTS = ["leaf.ended", "run.ended"] as const;
export type WebhookEvent = (typeof WEBHOOK_EVENTS)[number];

/**
 * Lua, after BUDGET_FUNCTIONS. The outbox is a sorted set of request bodies, by the time of their
 * next attempt. It may take a twentieth of the results' limit, at about 2 kB for a message.
 */
export const OUTBOX_FUNCTIONS = `
local outbox = base .. ':outbox'
local function post(message)
  if redis.call('ZCARD', outbox) >= math.max(100, limit() / 20 / 2048) then
    return redis.call('INCR', outbox .. ':refused')
  end
  redis.call('ZADD', outbox, 'NX', redis.call('TIME')[1], message)
end`;

const PRELUDE = `local base = KEYS[1]
${BUDGET_FUNCTIONS}
${OUTBOX_FUNCTIONS}
local now = redis.call('TIME')[1]`;

const TAKE = `${PRELUDE}
local due = redis.call('ZRANGEBYSCORE', outbox, '-inf', now, 'LIMIT', 0, ARGV[1])
for _, message in ipairs(due) do redis.call('ZADD', outbox, now + ARGV[2], message) end
return {due, redis.call('GETDEL', outbox .. ':refused') or '0'}`;

/** The body of a request, as Standard Webhooks lays it out. */
export function outboxMessage(type: WebhookEvent, data: { endedAt?: string }): string {
  return JSON.stringify({ type, timestamp: data.endedAt, data });
}

/** What waits to be sent. All replicas share it, so a message outlives the one that wrote it. */
export class Outbox {
  readonly #redis: Store["redis"];
  readonly #base: string;

  constructor({ redis, prefix }: Store) {
    this.#redis = redis;
    this.#base = `${prefix}:leaf:v1`;
  }

  async add(message: string): Promise<void> {
    await this.#run(`${PRELUDE} post(ARGV[1])`, message);
  }

  /**
   * Gives messages that are due, and keeps them from other replicas for so many seconds. `refused`
   * counts those that found the outbox full since the last call.
   */
  async take(count: number, seconds: number): Promise<{ messages: string[]; refused: number }> {
    const [messages, refused] = (await this.#run(TAKE, count, seconds)) as [string[], string];
    return { messages, refused: Number(refused) };
  }

  async postpone(message: string, seconds: number): Promise<void> {
    const script = `${PRELUDE} redis.call('ZADD', outbox, 'XX', now + ARGV[2], ARGV[1])`;
    await this.#run(script, message, seconds);
  }

  async remove(message: string): Promise<void> {
    await fromStore(this.#redis.zrem(`${this.#base}:outbox`, message));
  }

  #run(script: string, ...args: (string | number)[]): Promise<unknown> {
    return fromStore(this.#redis.eval(script, 1, this.#base, ...args));
  }
}
