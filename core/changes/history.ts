import { type Repository, unlessGitFails } from "./repository.ts";

/** What the reflog says when a command has made the commit, and not just moved to it. */
const MADE =
  /^(commit|cherry-pick|revert|am)\b|: Merge made by |^[^:]*\((pick|reword|edit|squash|fixup|continue|merge)\):/;
const LEFT_DETACHED = /^checkout: moving from ([0-9a-f]{40,64}) to /;
/** A remote that is a path goes away with the machine, so pushing there saves nothing. */
const NETWORK_URL = /^(?!file:)[^/\\]{2,}:/;
const LOG = ["log", "--no-show-signature", "--ignore-missing"];

export interface Scope {
  /** Revisions, as `git rev-list` takes them, that whoever gets the result has too. */
  known: string[];
  /** The repository is someone else's, and only this worktree of it is the agent's. */
  shared?: boolean;
}

/** The last commit of a line of work. */
export interface Tip {
  kind: string;
  name: string;
  commit: string;
}

export interface Lineage {
  /** The agent's commits that no remote has, newest first. */
  commits: { id: string; message: string }[];
  /** The commit that they start from. Absent if the agent began the history. */
  base?: string;
}

/** Tells an agent's commits from those that it fetched, and from those that it pushed. */
export class History {
  readonly #repository: Repository;
  readonly #scope: Scope;
  readonly #reflog: [commit: string, subject: string][];
  readonly #made: Set<string>;
  readonly #email?: string;

  /** Each of the `worktrees` has a reflog of its own. */
  static async read(repository: Repository, scope: Scope, worktrees: Repository[] = []) {
    const walk = [...LOG, "--walk-reflogs", "--format=%H %gs", "HEAD"];
    const lines = await repository.lines(...walk, ...(scope.shared ? [] : ["--branches"]));
    for (const worktree of worktrees) lines.push(...(await worktree.lines(...walk)));
    const reflog = lines.map(splitAtSpace);
    const cloned = reflog.flatMap(([commit, subject]) => (/^clone:/.test(subject) ? commit : []));
    const known = [...scope.known, ...cloned, ...(await networkRemotes(repository))];
    // In someone else's repository the agent commits under that person's name.
    const ident = scope.shared
      ? undefined
      : await unlessGitFails(repository.text("var", "GIT_COMMITTER_IDENT"));
    return new History(repository, { ...scope, known }, reflog, /<(.*)>/.exec(ident ?? "")?.[1]);
  }

  private constructor(
    repository: Repository,
    scope: Scope,
    reflog: [string, string][],
    email: string | undefined,
  ) {
    this.#repository = repository;
    this.#scope = scope;
    this.#reflog = reflog;
    this.#made = new Set(reflog.flatMap(([commit, subject]) => (MADE.test(subject) ? commit : [])));
    this.#email = email;
  }

  async lineage(commit: string | undefined): Promise<Lineage> {
    if (!commit) return { commits: [] };
    const format = ["-z", "--first-parent", "--format=%H%n%P%n%ce%n%B"];
    const range = [commit, "--not", ...this.#scope.known, "--"];
    const lineage: Lineage = { commits: [], base: commit };
    for (const record of await this.#repository.records(...LOG, ...format, ...range)) {
      const [id = "", parents = "", email = "", ...message] = record.split("\n");
      if (!this.#isOwn(id, email)) break;
      lineage.commits.push({ id, message: message.join("\n").trim() });
      lineage.base = parents.split(" ")[0] || undefined;
    }
    return lineage;
  }

  unmerged(): Promise<Set<string>> {
    return unmergedCommits(this.#repository, this.#scope.known);
  }

  /**
   * The agent's branches and tags among `unmerged`, and the commits that a checkout left on none.
   * What it amended, reset or deleted is not among them, since it meant to be rid of that.
   */
  async tips(unmerged: Set<string>, worktreeHeads: string[]): Promise<Tip[]> {
    const format =
      "--format=%(objectname) %(committeremail) %(*objectname) %(*committeremail) %(refname)";
    const named = (await this.#repository.lines("for-each-ref", format)).flatMap((line) => {
      // Only an annotated tag has the second pair, which is that of its commit.
      const [, commit = "", email = "", ref = ""] =
        /(\w+) <([^>]*)> +(refs\/\S+)$/.exec(line) ?? [];
      const isWork = unmerged.has(commit) && this.#isOwn(commit, email);
      return isWork && !/^refs\/(remotes\/|stash$)/.test(ref) ? { ...nameOf(ref), commit } : [];
    });
    const detached = this.#reflog
      .flatMap(([, subject]) => LEFT_DETACHED.exec(subject)?.[1] ?? [])
      .filter((commit) => unmerged.has(commit));
    if (detached.length === 0) return named;
    const all = [...detached, ...named.map(({ commit }) => commit), ...worktreeHeads];
    const last = await this.#repository.lines("merge-base", "--independent", ...new Set(all));
    const left = last.filter((commit) => detached.includes(commit));
    return [
      ...named,
      ...left.map((commit) => ({ kind: "commit", name: commit.slice(0, 12), commit })),
    ];
  }

  #isOwn(commit: string, email: string): boolean {
    return this.#made.has(commit) || email === this.#email;
  }
}

/** The commits, in any ref or reflog, that neither HEAD nor `known` leads to. */
export async function unmergedCommits(repository: Repository, known: string[]) {
  const range = ["--all", "--reflog", "--not", "HEAD", ...known, "--"];
  return new Set(await repository.lines("rev-list", "--ignore-missing", ...range));
}

async function networkRemotes(repository: Repository): Promise<string[]> {
  const settings = repository.lines("config", "--get-regexp", "^remote\\..*\\.url$");
  return ((await unlessGitFails(settings)) ?? [])
    .map(splitAtSpace)
    .filter(([, url]) => NETWORK_URL.test(url))
    .map(([key]) => `--remotes=${key.slice("remote.".length, -".url".length)}`);
}

function nameOf(ref: string): Pick<Tip, "kind" | "name"> {
  const [, folder, name = ref] = /^refs\/(heads|tags)\/(.*)/.exec(ref) ?? [];
  return { kind: folder === "heads" ? "branch" : folder === "tags" ? "tag" : "ref", name };
}

function splitAtSpace(line: string): [string, string] {
  const [first = "", ...rest] = line.split(" ");
  return [first, rest.join(" ")];
}
