import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import type { HistoryEntry } from "../../core/resource/history.ts";
import type { PromotedBundle, Signer } from "../../core/resource/schema.ts";
import type { Placement } from "../../core/store/pins.ts";
import type { World } from "../world.ts";
import type { Retirements } from "./retirements.ts";
import { samePlacement, type Target } from "./target.ts";

/** Time enough to start a leaf on a digest that was current when it was looked up. */
const UNUSED_MS = 2 * 60_000;
/** Revisions that fall due one after another retire together, for one write of the status. */
const BATCH_MS = 10_000;
/** Longer than the store remembers a use. */
const EVER_MS = 365 * 24 * 60 * 60_000;

/** One resource's admitted revisions. Only the leader writes them, so it rarely has to read them. */
export class History {
  /** Newest first. */
  entries: HistoryEntry[] = [];
  /** Has the next `retire` take the unused revisions at once, since their room is needed. */
  isHurried = false;
  readonly #world: World;
  readonly #retirements: Retirements;
  #trusted = false;
  /** When each revision stopped being current, by its number. */
  #replacements = new Map<number, number>();
  /** The entries that leaves were found to use in this round. */
  readonly #inUse = new Set<HistoryEntry>();
  #retiredAt = 0;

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
    this.#inUse.clear();
    this.#noteReplacements();
    // A revocation, or a leader on its way out, may have retired one of these. If Redis is away,
    // the next load tries again.
    const admitted = this.entries.filter(({ digest }) => !revoked.has(digest));
    this.#trusted = await this.#retirements.reinstate(admitted).then(
      () => true,
      () => false,
    );
    return this.entries;
  }

  find(placement: Placement): HistoryEntry | undefined {
    return this.entries.find((entry) => samePlacement(entry, placement));
  }

  /**
   * The entry that spares a target its checks. One that skipped them has passed nothing, so once
   * it has been replaced, only a rollback brings it back unchecked.
   */
  admissionOf(target: Target): HistoryEntry | undefined {
    const entry = this.find(target);
    const hasLapsed = entry?.checks?.skipped && entry !== this.entries[0] && !target.isRollback;
    return hasLapsed ? undefined : entry;
  }

  /** Records what has been learnt about a revision since it was admitted. */
  async amend(bundle: PromotedBundle, entry: HistoryEntry, news: Partial<HistoryEntry>) {
    const amended = { ...entry, ...news };
    await this.#change(() => this.#world.cluster.saveHistory(bundle, amended));
    this.entries = this.entries.map((each) => (each === entry ? amended : each));
  }

  /** Makes a revision the newest. */
  async add(bundle: PromotedBundle, revision: Omit<HistoryEntry, "number">): Promise<void> {
    const entry = { ...revision, number: (this.entries[0]?.number ?? 0) + 1 };
    await this.#retirements.reinstate([entry]);
    await this.#change(() => this.#world.cluster.saveHistory(bundle, entry));
    this.entries = [entry, ...this.entries.filter((other) => !samePlacement(other, entry))];
    this.#noteReplacements();
  }

  /** For revisions that were admitted before the keys were turned on, or changed. */
  async recordSigners(bundle: PromotedBundle, signerOf: (digest: string) => Signer | undefined) {
    for (const entry of this.entries) {
      const signer = signerOf(entry.digest);
      if (!signer || isDeepStrictEqual(signer, entry.signer)) continue;
      await this.amend(bundle, entry, { signer });
    }
  }

  /** When `retire` next has something to look at. */
  retirementAt(bundle: PromotedBundle, target: Placement, idleMs: number): number {
    if (this.isHurried) return 0;
    const times = this.#pastLimit(bundle, target)
      .filter((entry) => !this.#inUse.has(entry))
      .map((entry) => this.#replacedAt(entry) + Math.min(UNUSED_MS, idleMs));
    return Math.max(Math.min(...times), this.#retiredAt + Math.min(BATCH_MS, idleMs));
  }

  /**
   * Drops revisions that are past the limit: one that no leaf has used soon after it was current,
   * and any other once it has for `idleMs` been neither current nor used. Says whether it dropped any.
   */
  async retire(bundle: PromotedBundle, target: Placement, idleMs: number): Promise<boolean> {
    const now = Date.now();
    if (now < this.retirementAt(bundle, target, idleMs)) return false;
    const { cluster, store, report } = this.#world;
    const waitMs = this.isHurried ? 0 : Math.min(UNUSED_MS, idleMs);
    const retireIfIdle = async (entry: HistoryEntry) => {
      const age = now - this.#replacedAt(entry);
      if (age < waitMs) return;
      if (!(await store.isIdle(entry, age >= idleMs ? idleMs : EVER_MS).catch(() => false))) {
        this.#inUse.add(entry);
        return;
      }
      await cluster.deleteHistory(bundle, entry);
      this.entries = this.entries.filter((other) => other !== entry);
      report({ kind: "retired", bundle, digest: entry.digest });
    };
    const before = this.entries;
    const candidates = this.#pastLimit(bundle, target);
    await this.#change(() =>
      pMap(candidates, retireIfIdle, { concurrency: 8, stopOnError: false }),
    );
    this.#retiredAt = now;
    this.isHurried = false;
    return this.entries !== before;
  }

  #pastLimit({ spec }: PromotedBundle, target: Placement): HistoryEntry[] {
    return this.entries
      .slice(spec.revisionHistoryLimit + 1)
      .filter(({ digest }) => digest !== target.digest);
  }

  #replacedAt({ number }: HistoryEntry): number {
    return this.#replacements.get(number) ?? 0;
  }

  /** A revision's successor may retire before it does, and then no longer tells when it came. */
  #noteReplacements(): void {
    const known = this.#replacements;
    this.#replacements = new Map(
      this.entries
        .slice(1)
        .map(({ number }, index) => [
          number,
          known.get(number) ?? Date.parse(this.entries[index]?.readyAt ?? ""),
        ]),
    );
  }

  /** A write that fails may still have happened. */
  async #change(write: () => Promise<unknown>): Promise<void> {
    const trusted = this.#trusted;
    this.#trusted = false;
    await write();
    this.#trusted = trusted;
  }
}
