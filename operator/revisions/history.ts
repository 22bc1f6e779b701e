import type { HistoryEntry } from "../../core/resource/history.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import type { Placement } from "../../core/store/pins.ts";
import type { World } from "../world.ts";
import type { Retirements } from "./retirements.ts";
import { samePlacement } from "./target.ts";

/** One resource's admitted revisions. Only the leader writes them, so it rarely has to read them. */
export class History {
  /** Newest first. */
  entries: HistoryEntry[] = [];
  readonly #world: World;
  readonly #retirements: Retirements;
  #trusted = false;
  #retirementDue = false;

  constructor(world: World, retirements: Retirements) {
    this.#world = world;
    this.#retirements = retirements;
  }

  async load(
    bundle: PromotedBundle,
    revoked: Set<string>,
    afresh: boolean,
  ): Promise<HistoryEntry[]> {
    if (afresh) this.#trusted = false;
    if (this.#trusted) return this.entries;
    this.entries = await this.#world.cluster.listHistory(bundle);
    // A revocation, or a leader on its way out, may have retired one of these. If Redis is away,
    // the next load tries again.
    const admitted = this.entries.filter(({ digest }) => !revoked.has(digest));
    this.#trusted = await this.#retirements.reinstate(admitted).then(
      () => true,
      () => false,
    );
    this.#retirementDue = true;
    return this.entries;
  }

  /** Makes a revision the newest. */
  async add(bundle: PromotedBundle, revision: Omit<HistoryEntry, "number">): Promise<void> {
    const entry = { ...revision, number: (this.entries[0]?.number ?? 0) + 1 };
    await this.#retirements.reinstate([entry]);
    await this.#change(() => this.#world.cluster.saveHistory(bundle, entry));
    this.entries = [entry, ...this.entries.filter((other) => !samePlacement(other, entry))];
    this.#retirementDue = true;
  }

  /**
   * Drops revisions that are past the limit, and that for `idleMs` have been neither current nor
   * used by a leaf. It looks once a round and after each admission. Says whether it dropped any.
   */
  async retire(bundle: PromotedBundle, target: Placement, idleMs: number): Promise<boolean> {
    if (!this.#retirementDue) return false;
    this.#retirementDue = false;
    const { cluster, store, report } = this.#world;
    const before = this.entries;
    for (const [index, entry] of before.entries()) {
      const replacedAt = Date.parse(before[index - 1]?.readyAt ?? "");
      if (index <= bundle.spec.revisionHistoryLimit || entry.digest === target.digest) continue;
      if (Date.now() - replacedAt < idleMs) continue;
      if (!(await store.isIdle(entry, idleMs).catch(() => false))) continue;
      await this.#change(() => cluster.deleteHistory(bundle, entry));
      this.entries = this.entries.filter((other) => other !== entry);
      report({ kind: "retired", bundle, digest: entry.digest });
    }
    return this.entries !== before;
  }

  /** A write that fails may still have happened. */
  async #change(write: () => Promise<void>): Promise<void> {
    const trusted = this.#trusted;
    this.#trusted = false;
    await write();
    this.#trusted = trusted;
  }
}
