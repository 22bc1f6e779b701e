import { readFileSync } from "node:fs";
import type { Duplex } from "node:stream";
import { messageOf } from "../error.ts";
import { type CallOptions, type CallResult, Channel } from "./channel.ts";

export const LEAVES_ROOT = "/workspace/leaves";

const MAX_IDLE_CHANNELS = 8;
const LIBRARIES = [
  "leaf.sh",
  "git.sh",
  "stock.sh",
  "mirror.sh",
  "spare.sh",
  "setup.sh",
  "overlay.sh",
  "reattach.sh",
  "evals.sh",
  "files.sh",
  "claude.sh",
];

export interface LeafCallOptions extends CallOptions {
  /** Keeps a call from being sent, or sent again. It does not end one that runs. */
  signal?: AbortSignal;
  /** Called each time that the command goes out, which may be long after the call. */
  onSend?(): void;
}

/** No shell could be opened, so nothing was sent. */
export class NotConnected extends Error {}

/**
 * Calls the functions of leaf.sh and its companions in one container. A channel runs one command at a
 * time, so each call borrows an idle one or opens another, and leaves it open for the next.
 */
export class LeafShell {
  readonly #open: () => Promise<Duplex>;
  readonly #library: string;
  readonly #idle: Channel[] = [];
  #closed = false;

  /** With `inPod` it has those of sweep.sh too, which must never run anywhere else. */
  constructor(open: () => Promise<Duplex>, { inPod = false } = {}) {
    const names = [...LIBRARIES, ...(inPod ? ["sweep.sh"] : [])];
    this.#library = names.map(library).join("");
    this.#open = open;
  }

  async call(argv: string[], options?: LeafCallOptions): Promise<CallResult> {
    let channel = this.#idle.pop();
    while (channel?.closed) channel = this.#idle.pop();
    channel ??= await this.#connect();
    try {
      options?.signal?.throwIfAborted();
      options?.onSend?.();
      return await channel.call(argv, options);
    } finally {
      if (this.#closed || this.#idle.length >= MAX_IDLE_CHANNELS) channel.close();
      else this.#idle.push(channel);
    }
  }

  /** Calls in progress finish first. */
  close(): void {
    this.#closed = true;
    for (const channel of this.#idle.splice(0)) channel.close();
  }

  async #connect(): Promise<Channel> {
    try {
      return new Channel(await this.#open(), this.#library);
    } catch (cause) {
      throw new NotConnected(messageOf(cause), { cause });
    }
  }
}

/**
 * Ends every process that leaves started, and deletes their files. `shell` must be a pod's.
 * `stock` names what may stay, as stock.sh takes it.
 */
export async function sweepPod(shell: Duplex, stock: string[] = []): Promise<CallResult> {
  const channel = new Channel(shell, library("stock.sh") + library("sweep.sh"));
  try {
    return await channel.call(["pod_sweep", LEAVES_ROOT, ...stock], { timeoutMs: 120_000 });
  } finally {
    channel.close();
  }
}

export function library(name: string): string {
  return readFileSync(new URL(name, import.meta.url), "utf8");
}
