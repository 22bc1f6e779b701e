import { shortDigest } from "../../core/digest.ts";
import type { Condition, OciSource } from "../../core/resource/schema.ts";
import type { World } from "../world.ts";
import { problemOf, retryAtAfter } from "./failures.ts";
import { artifactOfSubject, type Subject } from "./subject.ts";

export type Finding = Pick<Condition, "status" | "reason" | "message">;

interface Probe {
  key: string;
  stop: AbortController;
  failures: number;
  /** Never, while it runs. */
  dueAt: number;
  finding?: Finding;
}

/** Registries count each look as a pull, and some allow few of those. */
const AGAIN_AFTER_MS = 60 * 60_000;

/**
 * Finds out whether a bundle that Redis holds could be fetched again. A wrong pull Secret would
 * otherwise show only on the day that Redis is lost.
 */
export class SourceProbe {
  readonly #world: Pick<World, "openRepository">;
  readonly #onEnd: () => void;
  #probe?: Probe;

  constructor(world: Pick<World, "openRepository">, onEnd: () => void) {
    this.#world = world;
    this.#onEnd = onEnd;
  }

  /** The last finding, if there is one. It looks again in the background when that is due. */
  look(source: OciSource, { digest, manifestDigest }: Subject): Finding | undefined {
    const key = JSON.stringify([source, digest]);
    if (this.#probe?.key !== key) this.forget();
    this.#probe ??= { key, stop: new AbortController(), failures: 0, dueAt: 0 };
    if (this.#probe.dueAt <= Date.now())
      void this.#run(this.#probe, source, { digest, manifestDigest });
    return this.#probe.finding;
  }

  get dueAt(): number {
    return this.#probe?.dueAt ?? Number.POSITIVE_INFINITY;
  }

  forget(): void {
    this.#probe?.stop.abort();
    this.#probe = undefined;
  }

  async #run(probe: Probe, source: OciSource, subject: Subject): Promise<void> {
    probe.dueAt = Number.POSITIVE_INFINITY;
    try {
      await this.#find(source, subject, probe.stop.signal);
      const message = `The operator can fetch ${shortDigest(subject.digest)} from ${source.repository}.`;
      probe.finding = { status: "True", reason: "InRegistry", message };
      probe.failures = 0;
      probe.dueAt = Date.now() + AGAIN_AFTER_MS;
    } catch (error) {
      probe.finding = { status: "False", ...problemOf(error) };
      probe.dueAt = retryAtAfter(probe.failures++);
    }
    if (!probe.stop.signal.aborted) this.#onEnd();
  }

  /** This reads a blob too, so it also takes the way to the registry's storage. */
  async #find(source: OciSource, subject: Subject, signal: AbortSignal): Promise<void> {
    const repository = this.#world.openRepository(source, signal);
    try {
      await artifactOfSubject(repository, subject);
    } finally {
      repository.close();
    }
  }
}
