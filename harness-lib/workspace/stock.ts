import { MiB } from "../../core/bundle/limits.ts";
import { digestOf } from "../../core/digest.ts";

const MAX_REPOSITORIES = 4;
/** For a volume without a limit. The stock may fill a quarter. */
const DEFAULT_VOLUME_BYTES = 8192 * MiB;
const KINDS = ["mirror", "caches"] as const;

/** What a lease is for, as far as it decides what the pod may keep. */
export interface Purpose {
  /** Leaves with the same owner may see which repositories the others used. It outlasts an edit. */
  owner: string;
  repoUrl?: string;
}

/** What a pod keeps of one repository, by fingerprint. */
interface Stocked {
  id: string;
  mirror?: string;
  caches?: string;
  /** When the caches were filled, or that last failed. */
  filledAt?: number;
}

interface Stored {
  owner: string;
  /** The one that was used last comes first. */
  repositories: Stocked[];
}

interface PodFacts {
  volumeBytes?: number;
  /** Other leaves may be in the pod at the same time. */
  isShared?: boolean;
  /** The repository for which it has been building a spare tree. */
  restockedFor?: string;
  onChange?(serialized: string): Promise<unknown>;
  /** Gives the record as the pod's other leaves have left it. */
  readAgain?(): Promise<string | undefined>;
  /** By repository, the checkouts of this process that are filling a mirror. They never reject. */
  downloads?: Map<string, Promise<unknown>>;
}

/** A stranger may choose a URL, so the id is too long for two to share one. */
export function repositoryId(repoUrl: string): string {
  return digestOf(repoUrl).slice(-40);
}

/**
 * The harness's record of what a pod keeps between leaves, as one lease sees it. It is stored in
 * Redis, where no leaf can reach it. core/sandbox/stock.sh is the other half.
 */
export class Stock {
  /** The id of the repository that the leaf checks out. */
  readonly repository?: string;
  readonly isShared: boolean;
  readonly #owner: string;
  readonly #pod: PodFacts;
  #repositories: Stocked[];
  #hasSpareTree: boolean;
  /**
   * Of another owner's stock, the leaf's own repository stays. It lasts only if the remote then lets
   * the leaf fetch, so that naming a repository is no way to read what is left of it.
   */
  #isBorrowed: boolean;

  constructor(serialized: string | undefined, purpose?: Purpose, pod: PodFacts = {}) {
    const stored: Stored = serialized ? JSON.parse(serialized) : { owner: "", repositories: [] };
    this.repository = purpose?.repoUrl && repositoryId(purpose.repoUrl);
    this.isShared = pod.isShared ?? false;
    this.#owner = purpose?.owner ?? stored.owner;
    this.#pod = pod;
    this.#hasSpareTree = Boolean(this.repository) && pod.restockedFor === this.repository;
    // Leaves that share a pod have one digest.
    this.#isBorrowed = this.#owner !== stored.owner && !this.isShared;
    this.#repositories = stored.repositories.filter(
      ({ id }) => !this.#isBorrowed || id === this.repository,
    );
  }

  /** What a sweep before the leaf may leave, as stock.sh takes it. */
  get entries(): string[] {
    return entriesOf(this.#repositories).map(({ name, fingerprint }) => `${name}=${fingerprint}`);
  }

  /** The same for a sweep after it. */
  get lastingEntries(): string[] {
    return this.#isBorrowed ? [] : this.entries;
  }

  /** The id of the repository that was used last, or an empty string. */
  get latest(): string {
    return this.#lasting[0]?.id ?? "";
  }

  /** The name and fingerprint of the mirror from which to build a spare tree, or two empty strings. */
  get nextSpare(): [string, string] {
    const [{ id = "", mirror = "" } = {}] = this.#lasting;
    return mirror ? [nameOf("mirror", id), mirror] : ["", ""];
  }

  get volumeKiB(): string {
    return String(Math.floor((this.#pod.volumeBytes ?? DEFAULT_VOLUME_BYTES) / 1024));
  }

  /** What there is of the leaf's repository. */
  get own(): Stocked {
    const id = this.repository ?? "";
    return this.#repositories.find((stocked) => stocked.id === id) ?? { id };
  }

  /** One entry of the leaf's repository. `saving` is the first three arguments of `stock_save`. */
  entry(kind: (typeof KINDS)[number], root: string) {
    const name = nameOf(kind, this.own.id);
    const others = entriesOf(this.#withFirst(this.own)).flatMap((entry) =>
      entry.name === name ? [] : entry.name,
    );
    const path = `${root}/${name}`;
    const saving = [path, this.volumeKiB, others.join(" ")];
    return { path, fingerprint: this.own[kind] ?? "", saving };
  }

  /** Whether the pod has been building a spare tree. Only a lease's first checkout can have it. */
  takeSpareTree(): boolean {
    const has = this.#hasSpareTree;
    this.#hasSpareTree = false;
    return has;
  }

  /** Runs a checkout. Of the leaves that share a pod and lack the mirror, the first downloads it for all. */
  downloadOnce<T>(
    checkOut: () => Promise<T>,
    waitFor: (download: Promise<unknown>) => Promise<unknown>,
  ): Promise<T> {
    const { downloads } = this.#pod;
    const { id, mirror } = this.own;
    if (!downloads || mirror) return checkOut();
    const afterCatchingUp = () => this.#catchUp().then(checkOut);
    const earlier = downloads.get(id);
    if (earlier !== undefined) return waitFor(earlier).then(afterCatchingUp);
    const result = afterCatchingUp();
    const forget = () => downloads.delete(id);
    downloads.set(id, result.then(forget, forget));
    return result;
  }

  /** Call it only once the remote has answered, and only with fingerprints from before the leaf's own code. */
  async record(change: Omit<Stocked, "id">): Promise<void> {
    const isNew = "mirror" in change && change.mirror !== this.own.mirror;
    this.#repositories = this.#withFirst({ ...this.own, ...change });
    this.#isBorrowed = false;
    // A record that is lost costs only a download.
    if (isNew) await this.#pod.onChange?.(this.serialize()).catch(() => {});
  }

  /** Empty if nothing lasts. */
  serialize(): string {
    const stored: Stored = { owner: this.#owner, repositories: this.#lasting };
    return entriesOf(stored.repositories).length > 0 ? JSON.stringify(stored) : "";
  }

  async #catchUp(): Promise<void> {
    const serialized = await this.#pod.readAgain?.().catch(() => undefined);
    if (serialized) this.#repositories = (JSON.parse(serialized) as Stored).repositories;
  }

  get #lasting(): Stocked[] {
    return this.#isBorrowed ? [] : this.#repositories;
  }

  #withFirst(first: Stocked): Stocked[] {
    const rest = this.#repositories.filter(({ id }) => id !== first.id);
    return [first, ...rest].slice(0, MAX_REPOSITORIES);
  }
}

function entriesOf(repositories: Stocked[]) {
  return repositories.flatMap((stocked) =>
    KINDS.flatMap((kind) => {
      // It came from the pod, where a set-up could have forged the answer.
      const fingerprint = stocked[kind] ?? "";
      return /^[0-9a-f]{64}$/.test(fingerprint)
        ? { name: nameOf(kind, stocked.id), fingerprint }
        : [];
    }),
  );
}

function nameOf(kind: string, id: string): string {
  return `.${kind}-${id}`;
}
