import { describeWork, type OtherWork } from "../leaf/other-work.ts";
import {
  History,
  hasSource,
  type Lineage,
  networkRemotes,
  type Scope,
  unmergedCommits,
} from "./history.ts";
import { isAppliedTo } from "./patch.ts";
import { GitError, Repository, unlessGitFails } from "./repository.ts";
import {
  listIgnoredRepositories,
  listStashes,
  listWorktrees,
  topIfWorktree,
} from "./side-trees.ts";
import { type Nested, type StandIn, snapshot } from "./snapshot.ts";

type Title = Pick<OtherWork, "kind" | "name" | "repository">;

/** Work that the checkout's own files do not show. */
export interface Found extends Lineage {
  title: Title;
  repository: Repository;
  tree: string;
}

/** A repository to search. */
interface Place extends Scope {
  repository: Repository;
  /** From the checkout, and absent for the checkout itself. */
  path?: string;
  /** Its files as they come back. Work that is already in them is not given again. */
  tree?: string;
}

/** One search of a checkout, and of every repository in it, for what an agent did. */
export class Search {
  readonly found: Found[] = [];
  /** The paths of clones that hold no work. */
  readonly unchangedClones: string[] = [];
  /** The paths of repositories that git ignores, and from which nothing is given. */
  readonly ignoredRepositories: string[] = [];
  /** What could not be read, and why. */
  readonly failures: string[] = [];
  readonly #maxBytes: number;
  readonly #searchedWorktrees = new Set<string>();
  /** Worktrees that were met as folders. Their own repository usually lists them later. */
  readonly #metWorktrees: { top: string; place: Place }[] = [];

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Gives the checkout's own files as a tree. */
  async run(repository: Repository, base: string, shared?: boolean): Promise<string | undefined> {
    const place = { repository, known: [base, "--remotes=origin"], shared, isCheckout: true };
    const tree = await this.attempt("the checkout", () => this.#snapshot(place, base));
    await this.attempt("its branches", () => this.#searchRefs({ ...place, tree }));
    for (const path of await listIgnoredRepositories(repository)) {
      const ignored = new Repository(repository.host, `${repository.dir}/${path}`);
      const search = () => this.#searchIgnored({ repository: ignored, path, known: [] });
      if (!(await unlessGitFails(search()))) this.ignoredRepositories.push(path);
    }
    for (const { top, place } of this.#metWorktrees) {
      if (this.#searchedWorktrees.has(top)) continue;
      await this.attempt(`worktree ${place.path}`, () => this.#searchClone(place, "worktree"));
    }
    return tree;
  }

  /** One thing that git cannot give must not cost the rest. */
  async attempt<T>(subject: string, step: () => Promise<T>): Promise<T | undefined> {
    try {
      return await step();
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      this.failures.push(`${subject}: ${error.message}`);
      return undefined;
    }
  }

  #snapshot({ repository, path }: Pick<Place, "repository" | "path">, base: string | undefined) {
    return snapshot(repository, base, async (nested) => {
      const full = path ? `${path}/${nested.path}` : nested.path;
      const standIn = await this.attempt(full, () => this.#searchNested(nested, full));
      return standIn ?? { commit: nested.startedAt };
    });
  }

  async #searchNested(nested: Nested, path: string): Promise<StandIn> {
    const { repository, startedAt, isSubmodule } = nested;
    const place = { repository, path, known: startedAt ? [startedAt] : [] };
    if (!nested.hasGit) {
      await this.#addFiles(place, "submodule", { commits: [] });
      return { commit: startedAt };
    }
    const top = await topIfWorktree(repository);
    if (top) {
      this.#metWorktrees.push({ top, place: { ...place, shared: true } });
      return { commit: startedAt };
    }
    const head = await repository.resolve("HEAD");
    const lineage = await (await History.read(repository, place)).lineage(head);
    if (!startedAt && !(lineage.base && (await hasSource(repository)))) {
      // This history is nowhere else, so its files are like any others that it wrote.
      await this.#searchRefs({ ...place, tree: head });
      return "files";
    }
    await this.#searchClone(place, isSubmodule ? "submodule" : "repository", lineage);
    // A commit that was never pushed would be of no use to anyone who applies the patch.
    return { commit: isSubmodule ? (lineage.base ?? startedAt) : undefined };
  }

  /**
   * Builds and tests leave repositories in ignored folders too, with edits and commits of their own.
   * So only commits count, and only in a clone of a server's repository. Says whether any come back.
   */
  async #searchIgnored(place: Place): Promise<boolean> {
    const { repository } = place;
    const top = await topIfWorktree(repository);
    if (top && this.#searchedWorktrees.has(top)) return true;
    if ((await networkRemotes(repository)).length === 0) return false;
    if (top) {
      this.#metWorktrees.push({ top, place: { ...place, shared: true } });
      return true;
    }
    const head = await repository.resolve("HEAD");
    const lineage = await (await History.read(repository, place)).lineage(head);
    const before = this.found.length;
    await this.attempt(`repository ${place.path}`, () =>
      lineage.commits.length > 0
        ? this.#searchClone(place, "repository", lineage)
        : this.#searchRefs({ ...place, tree: head }),
    );
    return this.found.length > before;
  }

  async #searchClone(place: Place, kind: string, known?: Lineage): Promise<void> {
    const { repository, path = "" } = place;
    const head = await repository.resolve("HEAD");
    const lineage = known ?? (await (await History.read(repository, place)).lineage(head));
    const before = this.found.length;
    const tree = await this.#addFiles(place, kind, lineage);
    await this.#searchRefs({ ...place, tree });
    if (kind === "repository" && this.found.length === before) this.unchangedClones.push(path);
  }

  /** Takes a nested working tree as work if it differs from where it started, and gives it. */
  async #addFiles(place: Place, kind: string, lineage: Lineage): Promise<string> {
    const { repository, path = "" } = place;
    const tree = await this.#snapshot(place, lineage.base);
    const start = lineage.base && (await repository.resolve(`${lineage.base}^{tree}`));
    // `git clone --no-checkout` leaves no files, which is not the same as deleting them all.
    const isBare = lineage.commits.length === 0 && tree === (await repository.emptyTree());
    if (tree !== start && !isBare) {
      this.found.push({
        title: { kind, name: path, repository: path },
        repository,
        tree,
        ...lineage,
      });
    }
    return tree;
  }

  /** Searches a repository's worktrees, branches, tags, detached commits and stashes. */
  async #searchRefs(place: Place): Promise<void> {
    const { repository, known, shared } = place;
    const worktrees = await listWorktrees(repository, shared);
    // Most agents keep to the checkout, and this is all that is asked about them.
    if (worktrees.length === 0 && (await unmergedCommits(repository, known)).size === 0) return;

    const present = worktrees.flatMap((worktree) => worktree.repository ?? []);
    const history = await History.read(repository, place, present);
    const unmerged = await history.unmerged();
    const consider = async (
      { kind, name, commit }: { kind: string; name: string; commit?: string },
      treeOf: (base?: string) => Promise<string | undefined>,
    ) => {
      const title = { kind, name, repository: place.path };
      await this.attempt(describeWork(title), async () => {
        const lineage = await history.lineage(commit);
        const tree = await treeOf(lineage.base);
        if (!tree) return;
        const from = lineage.commits.find(({ id }) => !unmerged.has(id))?.id ?? lineage.base;
        const span = { repository, from, to: tree, maxBytes: this.#maxBytes };
        if (await isAppliedTo(place.tree, span)) return;
        this.found.push({ title, repository, tree, ...lineage });
      });
    };

    for (const { top, name, commit, repository } of worktrees) {
      this.#searchedWorktrees.add(top);
      const path = place.path && name !== top ? `${place.path}/${name}` : name;
      await consider({ kind: "worktree", name, commit }, async (base) =>
        repository ? this.#snapshot({ repository, path }, base) : commit,
      );
    }
    const given = new Set(worktrees.flatMap(({ commit }) => commit ?? []));
    for (const tip of await history.tips(unmerged, [...given])) {
      if (!given.has(tip.commit)) await consider(tip, async () => tip.commit);
      given.add(tip.commit);
    }
    // All worktrees have one list of stashes, so the agent's cannot be told from the owner's.
    for (const stash of shared ? [] : await listStashes(repository)) {
      await consider({ kind: "stash", ...stash }, stash.tree);
    }
  }
}
