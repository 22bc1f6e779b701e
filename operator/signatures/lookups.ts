import { shortDigest } from "../../core/digest.ts";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { OciSource, Signer } from "../../core/resource/schema.ts";
import type { Subject } from "../registry/subject.ts";
import type { Problem } from "../revisions/verifier.ts";
import type { FindSigner } from "./policy.ts";

export type Finding =
  { signer: Signer; problem?: undefined } | { signer?: undefined; problem: Problem };

interface Lookup {
  source: string;
  firstAt: number;
  finding?: Finding;
  /** When to ask again. Never while a request is under way, or once there is a signer. */
  dueAt: number;
}

/** How long a reconcile waits for a first answer, so that one which is prompt changes status once. */
const PATIENCE_MS = 3000;
/** A signature usually follows its push within moments, so the pause is a tenth of the time so far. */
const MIN_PAUSE_MS = 2000;
const MAX_PAUSE_MS = 60_000;

/** Asks registries for one resource's signatures in the background, so that a slow one holds up no rollback. */
export class Lookups {
  readonly #find: FindSigner;
  readonly #onAnswer: () => void;
  readonly #lookups = new Map<string, Lookup>();

  constructor(find: FindSigner, onAnswer: () => void) {
    this.#find = find;
    this.#onAnswer = onAnswer;
  }

  get dueAt(): number {
    return Math.min(...[...this.#lookups.values()].map(({ dueAt }) => dueAt));
  }

  /** Gives the latest answer, and asks again if that is due. */
  async get(source: OciSource, subject: Subject): Promise<Finding> {
    let lookup = this.#lookups.get(subject.digest);
    if (lookup?.source !== JSON.stringify(source)) {
      lookup = { source: JSON.stringify(source), firstAt: Date.now(), dueAt: 0 };
      this.#lookups.set(subject.digest, lookup);
      await settledOrLate(this.#ask(lookup, source, subject));
    } else if (Date.now() >= lookup.dueAt) void this.#ask(lookup, source, subject);
    const message = `Looking in ${source.repository} for a signature of ${shortDigest(subject.digest)}.`;
    return lookup.finding ?? { problem: { reason: "CheckingSignature", message } };
  }

  /** Whoever pushes, or asks for a reconcile, must not get an answer from before that. */
  forgetRefusals(): void {
    for (const [digest, { finding }] of this.#lookups) {
      if (!finding?.signer) this.#lookups.delete(digest);
    }
  }

  keepOnly(digests: Set<string>): void {
    for (const digest of this.#lookups.keys()) {
      if (!digests.has(digest)) this.#lookups.delete(digest);
    }
  }

  async #ask(lookup: Lookup, source: OciSource, subject: Subject): Promise<void> {
    lookup.dueAt = Number.POSITIVE_INFINITY;
    try {
      lookup.finding = { signer: await this.#find(source, subject) };
    } catch (error) {
      const reason = error instanceof PromoteError ? error.code : "RegistryRefused";
      lookup.finding = { problem: { reason, message: messageOf(error) } };
      const pauseMs = Math.max(MIN_PAUSE_MS, (Date.now() - lookup.firstAt) / 10);
      lookup.dueAt = Date.now() + Math.min(pauseMs, MAX_PAUSE_MS);
    }
    this.#onAnswer();
  }
}

function settledOrLate(work: Promise<void>): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, PATIENCE_MS);
    void work.finally(() => {
      clearTimeout(timer);
      resolve();
    });
  });
}
