import type { Store } from "../../core/store/keys.ts";
import { runScript } from "../../core/store/script.ts";

/**
 * Redis's time, by which leases and holds lapse. While Redis is away nobody can renew, so all would
 * have lapsed when it is back. Every script therefore notes the time, and the first to find a gap
 * starts a grace of one lifetime, in which nothing lapses and those who are alive renew.
 */
export class Clock {
  readonly #store: Store;
  readonly #prelude: string;

  constructor(store: Store, lifetimeMs: number) {
    this.#store = store;
    this.#prelude = `
      local time = redis.call('TIME')
      local now = time[1] * 1000 + math.floor(time[2] / 1000)
      local clock = redis.call('HMGET', KEYS[#KEYS], 'seen', 'graceUntil')
      local seen, graceUntil = tonumber(clock[1]) or now, tonumber(clock[2]) or 0
      if now - seen > ${lifetimeMs / 2} then graceUntil = math.max(graceUntil, now + ${lifetimeMs}) end
      redis.call('HSET', KEYS[#KEYS], 'seen', now, 'graceUntil', graceUntil)
      local function lapsed(expiry) return expiry <= now and graceUntil <= now end
    `;
  }

  /** Runs Lua that may use `now` and `lapsed(expiry)`. */
  run(script: string, keys: string[], ...args: (string | number)[]): Promise<unknown> {
    const { redis, prefix } = this.#store;
    const all = [...keys, `${prefix}:lease:v1:clock`];
    return runScript(redis, this.#prelude + script, all, ...args);
  }

  /** Call it several times in a lifetime, or a quiet time passes for an outage. */
  async tick(): Promise<void> {
    await this.run("", []);
  }
}
