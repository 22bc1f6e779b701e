import { setTimeout as sleep } from "node:timers/promises";
import { shortDigest } from "../../core/digest.ts";
import { hasKind, hasReason } from "../../core/error.ts";
import { type Built, buildBundle } from "../build-bundle.ts";
import { describeError, printError } from "../output/print.ts";
import { count, formatBytes } from "../output/style.ts";
import { tracing } from "../resolve/disk.ts";
import { FileWatcher } from "./file-watcher.ts";
import { checkLocally } from "./guards.ts";
import type { PushOptions } from "./options.ts";
import { type Sent, send, sendWithoutCluster } from "./send.ts";
import type { Session } from "./session.ts";
import { isForRegistryAlone, openSession } from "./source.ts";

/** An editor's save is several writes. */
const QUIET_MS = 15;
const RETRY_MS = 2000;

/** `push --watch`. A bad edit or a lost connection is reported, and the watch goes on. */
export async function pushOnEverySave(options: PushOptions): Promise<never> {
  const watch = new Watch(options);
  try {
    for (;;) await watch.step();
  } finally {
    watch.close();
  }
}

class Watch {
  readonly #options: PushOptions;
  readonly #files = new FileWatcher(() => this.#changed());
  #session?: Session;
  #built?: Built;
  #changedAt: number | undefined = 0;
  #wake = () => {};
  /** What was last pushed, or the last error: neither is worth repeating. */
  #last?: string;
  #hasPushed = false;

  constructor(options: PushOptions) {
    this.#options = options;
  }

  async step(): Promise<void> {
    await this.#settled();
    const startedAt = performance.now();
    try {
      const built = this.#build();
      const state = JSON.stringify(built.lockfile);
      if (this.#changedAt !== undefined || state === this.#last) return;
      this.#report(built, await this.#send(built), startedAt);
      this.#last = state;
    } catch (error) {
      await this.#recover(error);
    }
  }

  close(): void {
    this.#files.close();
    this.#session?.close();
  }

  #send(built: Built): Promise<Sent> {
    if (isForRegistryAlone(built, this.#options)) return sendWithoutCluster(built, this.#options);
    if (!this.#session?.isOpen) this.#session = openSession(built, this.#options);
    return send(built, this.#session, this.#options);
  }

  #changed(): void {
    this.#changedAt = performance.now();
    this.#wake();
  }

  async #settled(): Promise<void> {
    while (this.#changedAt === undefined) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    // Something that writes without pause must not put the push off for ever.
    const latest = performance.now() + 50 * QUIET_MS;
    const left = () => Math.min((this.#changedAt ?? 0) + QUIET_MS, latest) - performance.now();
    while (left() > 1) await sleep(left());
    this.#changedAt = undefined;
  }

  #build(): Built {
    const footprint = { paths: new Set<string>(), listed: new Set<string>() };
    try {
      this.#built = tracing(footprint, () => buildBundle(this.#options, process.env, this.#built));
      return checkLocally(this.#built, this.#options);
    } finally {
      if (this.#files.follow(footprint)) this.#changed();
    }
  }

  #report({ bundle, warnings }: Built, { json, text }: Sent, startedAt: number): void {
    const line = [
      shortDigest(bundle.digest),
      json.pods
        ? `${json.candidate ? "candidate" : "Ready"} on ${json.pods.summary} pods`
        : "pushed",
      `${formatBytes(json.uploaded.bytes)} uploaded`,
      count(warnings.length, "warning"),
      `${Math.round(performance.now() - startedAt)} ms`,
    ].join("  ");
    console.log(this.#options.json ? JSON.stringify(json) : this.#hasPushed ? line : text);
    if (!this.#hasPushed) console.error("Watching for changes. Ctrl-C stops.");
    this.#hasPushed = true;
  }

  async #recover(error: unknown): Promise<void> {
    // One save has overtaken another.
    if (hasReason(error, "file_changed")) return this.#changed();
    const hopeless = hasKind(error, "machine", "stopped");
    if (hopeless || (!this.#hasPushed && hasReason(error, "usage"))) throw error;
    const described = JSON.stringify({ error: describeError(error) });
    if (described !== this.#last) {
      if (this.#options.json) console.log(described);
      printError(error, false);
    }
    this.#last = described;
    const mayPassWithoutEdit = hasKind(error, "unreachable", "access", "service", "pool");
    if (!mayPassWithoutEdit) return;
    this.#session?.close();
    await sleep(RETRY_MS);
    this.#changed();
  }
}
