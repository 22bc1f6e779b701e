/** Does the work for a key. May give the milliseconds after which the key is due again. */
type Handler = (key: string) => Promise<number | undefined>;

interface Item {
  timer?: NodeJS.Timeout;
  running: boolean;
  /** Added again while it ran. */
  dirty: boolean;
  failures: number;
}

export function backoffMs(failures: number): number {
  return Math.min(100 * 2 ** failures, 30_000);
}

/**
 * A keyed work queue. A key never runs twice at once, however often it is added, and one that
 * throws is tried again with backoff. Keys do not wait for each other, so a hung one delays no other.
 */
export class Queue {
  readonly #items = new Map<string, Item>();
  readonly #handler: Handler;
  readonly #onError: (key: string, error: unknown) => void;
  #stopped = false;

  constructor(handler: Handler, onError: (key: string, error: unknown) => void) {
    this.#handler = handler;
    this.#onError = onError;
  }

  add(key: string): void {
    const item = this.#items.get(key) ?? { running: false, dirty: false, failures: 0 };
    this.#items.set(key, item);
    // After a failure the key runs when its backoff ends, or a busy pool would defeat the backoff.
    if (item.dirty || (item.failures > 2 && !item.running)) return;
    item.dirty = true;
    if (!item.running) this.#schedule(key, item, 0);
  }

  /** Like `add`, for a change that may have removed the cause of earlier failures. */
  reset(key: string): void {
    const item = this.#items.get(key);
    if (item) item.failures = 0;
    this.add(key);
  }

  stop(): void {
    this.#stopped = true;
    for (const item of this.#items.values()) clearTimeout(item.timer);
  }

  #schedule(key: string, item: Item, delayMs: number): void {
    clearTimeout(item.timer);
    if (!this.#stopped) item.timer = setTimeout(() => void this.#run(key, item), delayMs);
  }

  async #run(key: string, item: Item): Promise<void> {
    item.running = true;
    item.dirty = false;
    let delayMs: number | undefined;
    try {
      delayMs = await this.#handler(key);
      item.failures = 0;
    } catch (error) {
      this.#onError(key, error);
      delayMs = backoffMs(item.failures++);
    }
    item.running = false;
    if (item.failures > 2) item.dirty = false;
    if (item.dirty) delayMs = 0;
    if (delayMs === undefined) this.#items.delete(key);
    else this.#schedule(key, item, Math.max(0, delayMs));
  }
}
