import pLimit, { type LimitFunction } from "p-limit";
import { shortDigest } from "../../core/digest.ts";
import { hasKind, hasReason } from "../../core/error.ts";
import { findArtifact, notTheBundle } from "../../core/oci/artifact.ts";
import type { OciSource } from "../../core/resource/schema.ts";
import type { Problem } from "../revisions/verifier.ts";
import type { World } from "../world.ts";
import { problemOf, retryAtAfter } from "./failures.ts";

/** A bundle that Redis lacks, and where to look for it, in order. */
export interface Lost {
  digest: string;
  sources: [OciSource, ...OciSource[]];
}

interface Refill {
  /** The sources that it was last tried with. */
  sources: string;
  running?: AbortController;
  failures: number;
  problem?: Problem;
  retryAt: number;
}

/** Bounds memory. It is for each registry, so that a slow one holds up no other. */
const REFILLS_PER_REGISTRY = 2;
const turnsOfRegistry = new Map<string, LimitFunction>();

/** Fetches one resource's lost bundles into Redis, in the background. */
export class Refills {
  readonly #world: Pick<World, "openRepository" | "store">;
  readonly #onEnd: (digest: string) => void;
  readonly #refills = new Map<string, Refill>();
  #dueAt = Number.POSITIVE_INFINITY;

  constructor(world: Pick<World, "openRepository" | "store">, onEnd: (digest: string) => void) {
    this.#world = world;
    this.#onEnd = onEnd;
  }

  /**
   * Stops what is no longer needed, and starts the most urgent bundle of each repository. One at a
   * time, since revisions share most of their parts.
   */
  pursue(lost: Lost[]): void {
    for (const [digest, refill] of this.#refills) {
      const wanted = lost.find((each) => each.digest === digest);
      if (JSON.stringify(wanted?.sources) === refill.sources) continue;
      refill.running?.abort();
      this.#refills.delete(digest);
    }
    const isRunning = ({ digest }: Lost) => this.#refills.get(digest)?.running !== undefined;
    const busy = new Set(lost.filter(isRunning).map(({ sources }) => sources[0].repository));
    this.#dueAt = Number.POSITIVE_INFINITY;
    for (const each of lost) {
      const { repository } = each.sources[0];
      if (busy.has(repository)) continue;
      const retryAt = this.#refills.get(each.digest)?.retryAt ?? 0;
      if (retryAt > Date.now()) {
        this.#dueAt = Math.min(this.#dueAt, retryAt);
      } else {
        busy.add(repository);
        void this.#run(each);
      }
    }
  }

  /** When `pursue` has something to try again. */
  get dueAt(): number {
    return this.#dueAt;
  }

  /** A failure stands while it is tried again, so that status does not flap. */
  problemOf({ digest, sources }: Lost): Problem {
    const message = `Fetching ${shortDigest(digest)} from ${sources[0].repository}.`;
    return this.#refills.get(digest)?.problem ?? { reason: "Fetching", message };
  }

  /** For when someone has asked for another try, and may be waiting for how that one ends. */
  forgetFailures(): void {
    for (const refill of this.#refills.values()) {
      Object.assign(refill, { failures: 0, problem: undefined, retryAt: 0 });
    }
  }

  async #run({ digest, sources }: Lost): Promise<void> {
    const refill: Refill = this.#refills.get(digest) ?? {
      sources: JSON.stringify(sources),
      failures: 0,
      retryAt: 0,
    };
    const running = new AbortController();
    refill.running = running;
    this.#refills.set(digest, refill);
    try {
      await this.#fromAny(sources, digest, running.signal);
      refill.problem = undefined;
    } catch (error) {
      // That Redis is away says nothing against the registry.
      if (!hasReason(error, "store_unreachable")) refill.problem = problemOf(error);
    }
    refill.running = undefined;
    // Also after a success, so that a Redis which drops what it gets causes no busy loop.
    refill.retryAt = retryAtAfter(refill.failures++);
    if (!running.signal.aborted) this.#onEnd(digest);
  }

  async #fromAny(sources: OciSource[], digest: string, signal: AbortSignal): Promise<void> {
    const errors: unknown[] = [];
    for (const source of sources) {
      try {
        return await this.#from(source, digest, signal);
      } catch (error) {
        errors.push(error);
      }
    }
    throw errors[0];
  }

  async #from(source: OciSource, digest: string, signal: AbortSignal): Promise<void> {
    const { store } = this.#world;
    const repository = this.#world.openRepository(source, signal);
    const refill = async (): Promise<boolean> => {
      await store.write((await findArtifact(repository, digest)).unverified);
      return store.read(digest).then(Boolean, (error) => {
        if (!hasKind(error, "blob_lost")) throw error;
        return false;
      });
    };
    try {
      // The first read may find, and delete, a corrupt part that Redis already had.
      const isSound = await turnOf(repository.name)(async () => (await refill()) || refill());
      if (!isSound) throw notTheBundle(repository, digest);
    } finally {
      repository.close();
    }
  }
}

function turnOf(repository: string): LimitFunction {
  const [host = ""] = repository.split("/", 1);
  const turns = turnsOfRegistry.get(host) ?? pLimit(REFILLS_PER_REGISTRY);
  turnsOfRegistry.set(host, turns);
  return turns;
}
