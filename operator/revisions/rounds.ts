import { ANNOTATIONS } from "../../core/resource/names.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";

/** A round is one check of the store and the pods. One starts at each interval, and on request. */
export class Rounds {
  startedAt = 0;
  #seen: { push?: string; reconcile?: string; revoked?: string } = {};

  /** Takes note of a version of the resource, and says what is new in it. */
  advance(
    bundle: PromotedBundle,
    revoked: Set<string>,
  ): { pushed: boolean; asked: boolean; started: boolean } {
    const { annotations } = bundle.metadata;
    const last = this.#seen;
    this.#seen = {
      push: annotations?.[ANNOTATIONS.pushedAt],
      reconcile: annotations?.[ANNOTATIONS.reconcileAt],
      revoked: [...revoked].sort().join(),
    };
    const asked = this.#seen.reconcile !== last.reconcile || this.#seen.revoked !== last.revoked;
    const started = asked || Date.now() >= this.nextAt(bundle);
    if (started) this.startedAt = Date.now();
    return { pushed: this.#seen.push !== last.push, asked, started };
  }

  nextAt({ spec }: PromotedBundle): number {
    // The CRD admits only whole hours, minutes and seconds.
    const unitMs: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000 };
    const terms = [...spec.interval.matchAll(/(\d+)([smh])/g)];
    return terms.reduce(
      (at, [, count, unit = "s"]) => at + Number(count) * (unitMs[unit] ?? 0),
      this.startedAt,
    );
  }
}
