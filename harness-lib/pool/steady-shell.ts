import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../core/error.ts";
import { OUTAGE_MS } from "../../core/outage.ts";
import { BrokenChannel, type CallResult } from "../../core/sandbox/channel.ts";
import {
  type LeafCallOptions,
  type LeafShell,
  NotConnected,
} from "../../core/sandbox/leaf-shell.ts";

const MAX_PAUSE_MS = 2000;
/** A call that ran for this long before it broke shows that the pod could be reached again. */
const CONNECTED_MS = 1000;
/** How `call_check` in reattach.sh refuses. */
const NO_DIRECTORY = { exitCode: 125, output: Buffer.from("promote: no leaf directory") };

/** What may be run again without asking what became of the first attempt. */
const REPEATABLE = new Set(["leaf_read", "leaf_size", "leaf_kill"]);
/**
 * What may be run again, and runs while the leaf has no directory. `leaf_create` fails where an
 * earlier attempt has left a bundle's links, and the leaf, which has run nothing, then starts afresh.
 */
const OUTSIDE_DIRECTORY = new Set(["leaf_create", "leaf_remove"]);

/** What the cluster says about the pod behind a shell. */
export interface PodFate {
  /** Throws if the pod is lost. `failingForMs` is for how long it has not answered. */
  check(failingForMs: number): void;
  /** Gives the pod up. Resolves to the error that names the cause, or else has this message. */
  lose(message: string): Promise<Error>;
}

/**
 * One leaf's way into its pod, which mends itself. After a break it connects again, and takes the
 * result of the call in progress from the pod: reattach.sh is the other half. Only a call with input
 * can run twice, since the break may have cut the input short, so such a call must be idempotent.
 */
export class SteadyShell {
  readonly #shell: Pick<LeafShell, "call">;
  readonly #dir: string;
  readonly #fate: PodFate;
  readonly #patienceMs: number;
  #attempts = 0;

  constructor(shell: Pick<LeafShell, "call">, dir: string, fate: PodFate, patienceMs = OUTAGE_MS) {
    this.#shell = shell;
    this.#dir = dir;
    this.#fate = fate;
    this.#patienceMs = patienceMs;
  }

  call(argv: string[], options: LeafCallOptions = {}): Promise<CallResult> {
    const [name = ""] = argv;
    if (OUTSIDE_DIRECTORY.has(name)) return this.repeat(argv, options);
    if (REPEATABLE.has(name)) return this.repeat(["call_plain", this.#dir, ...argv], options);
    return this.#callOnce(argv, options);
  }

  /** Makes a call again and again, until it is answered. */
  repeat(argv: string[], options: LeafCallOptions = {}): Promise<CallResult> {
    return this.#untilAnswered(() => this.#send(argv, options), options.signal);
  }

  #callOnce(argv: string[], options: LeafCallOptions): Promise<CallResult> {
    /** The record of an attempt that may have reached the pod. */
    let unsettled: string | undefined;
    return this.#untilAnswered(async () => {
      const earlier = unsettled && (await this.#settle(unsettled, options));
      if (earlier) return earlier;
      unsettled = `${this.#dir}/run/call-${++this.#attempts}`;
      try {
        return await this.#send(["call_recorded", this.#dir, unsettled, ...argv], options);
      } catch (error) {
        if (error instanceof NotConnected) unsettled = undefined;
        throw error;
      }
    }, options.signal);
  }

  /** Gives an attempt's result, or nothing if the call is to be made again. */
  async #settle(record: string, { input, onSend: _, ...options }: LeafCallOptions) {
    const argv = ["call_settle", this.#dir, record, input ? "abandon" : ""];
    const maxOutputBytes = options.maxOutputBytes && options.maxOutputBytes + "255\n".length;
    const { output } = await this.#send(argv, { ...options, maxOutputBytes });
    const lineEnd = output.indexOf("\n");
    const verdict = output.toString("latin1", 0, lineEnd);
    if (input || verdict === "unstarted") return undefined;
    if (!/^\d+$/.test(verdict)) throw new Error("The shell that ran a command was killed.");
    return { exitCode: Number(verdict), output: output.subarray(lineEnd + 1) };
  }

  async #send(argv: string[], options: LeafCallOptions): Promise<CallResult> {
    const result = await this.#shell.call(argv, options);
    if (result.exitCode === NO_DIRECTORY.exitCode && result.output.equals(NO_DIRECTORY.output)) {
      throw new Error(`The leaf's directory, ${this.#dir}, was removed.`);
    }
    return result;
  }

  async #untilAnswered(attempt: () => Promise<CallResult>, signal?: AbortSignal) {
    for (let failingSince: number | undefined; ; ) {
      const startedAt = Date.now();
      try {
        return await attempt();
      } catch (error) {
        signal?.throwIfAborted();
        const broke = error instanceof BrokenChannel;
        if (!broke && !(error instanceof NotConnected))
          throw await this.#fate.lose(messageOf(error));
        const now = Date.now();
        if (failingSince === undefined || (broke && now - startedAt > CONNECTED_MS)) {
          failingSince = now;
        }
        const failingForMs = now - failingSince;
        this.#fate.check(failingForMs);
        if (failingForMs >= this.#patienceMs) {
          const seconds = Math.round(this.#patienceMs / 1000);
          throw await this.#fate.lose(`No way into the pod for ${seconds} s. ${error.message}`);
        }
        await sleep(Math.min(20 + failingForMs / 2, MAX_PAUSE_MS), undefined, { signal });
      }
    }
  }
}
