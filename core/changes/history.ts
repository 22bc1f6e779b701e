import { type Repository, unlessGitFails } from "./repository.ts";

/** What the reflog says when a command has made the commit, and not just moved to it. */
const MADE =
  /^(commit|cherry-pick|revert|am)\b|: Merge made by |^[^:]*\((pick|reword|edit|squash|fixup|continue|merge)\):/;
const CLONED = /^clone: from (.*)/;
const LEFT_DETACHED = /^checkout: moving from ([0-9a-f]{40,64}) to /;
/** A remote that is a path goes away with the machine, so pushing there saves nothing. */
const NETWORK_URL = /^(?!file:)[^/\\]{2,}:/;
const LOG = ["log", "--no-show-signature", "--ignore-missing"];

export interface Scope {
  /** Revisions, as `git rev-list` takes them, that whoever gets the result has too. */
  known: string[];
  /** The repository is someone else's, and only this worktree of it is the agent's. */
  shared?: boolean;
  /** It was cloned before the agent started, so the agent made no commit that is older than that. */
  isCheckout?: boolean;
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
  readonly #known: string[];
  readonly #own: Set<string>;
  readonly #leftDetached: string[];

  /** Each of the `worktrees` has a reflog of its own. */
  static async read(repository: Repository, scope: Scope, worktrees: Repository[] = []) {
    const reflog = await readReflog(repository, scope.shared ? [] : ["--branches"]);
    for (const worktree of worktrees) reflog.push(...(await readReflog(worktree)));
    const commitsWhere = (matches: (subject: string) => boolean) =>
      reflog.filter(({ subject }) => matches(subject)).map(({ commit }) => commit);

    const cloned = commitsWhere((subject) => NETWORK_URL.test(CLONED.exec(subject)?.[1] ?? ""));
    const known = [...scope.known, ...cloned, ...(await networkRemotes(repository))];
    const since =
      (scope.isCheckout && reflog.findLast(({ subject }) => CLONED.test(subject))?.time) || 1;
    // In someone else's repository the agent commits under that person's name.
    const signed = scope.shared ? [] : await commitsUnderOwnName(repository, known, since);
    const own = new Set([...commitsWhere((subject) => MADE.test(subject)), ...signed]);
    const left = reflog.flatMap(({ subject }) => LEFT_DETACHED.exec(subject)?.[1] ?? []);
    return new History(repository, known, own, left);
  }

  private constructor(repository: Repository, known: string[], own: Set<string>, left: string[]) {
    this.#repository = repository;
    this.#known = known;
    this.#own = own;
    this.#leftDetached = left;
  }

  async lineage(commit: string | undefined): Promise<Lineage> {
    if (!commit) return { commits: [] };
    const format = ["-z", "--first-parent", "--format=%H%n%P%n%B"];
    const range = [commit, "--not", ...this.#known, "--"];
    const lineage: Lineage = { commits: [], base: commit };
    for (const record of await this.#repository.records(...LOG, ...format, ...range)) {
      const [id = "", parents = "", ...message] = record.split("\n");
      if (!this.#own.has(id)) break;
      lineage.commits.push({ id, message: message.join("\n").trim() });
      lineage.base = parents.split(" ")[0] || undefined;
    }
    return lineage;
  }

  unmerged(): Promise<Set<string>> {
    return unmergedCommits(this.#repository, this.#known);
  }

  /**
   * The agent's branches and tags among `unmerged`, and the commits that a checkout left on none.
   * What it amended, reset or deleted is not among them, since it meant to be rid of that.
   */
  async tips(unmerged: Set<string>, worktreeHeads: string[]): Promise<Tip[]> {
    const isWork = (commit: string) => unmerged.has(commit) && this.#own.has(commit);
    // Only an annotated tag has the third field, which is its commit.
    const format = "--format=%(refname) %(objectname) %(*objectname)";
    const named = (await this.#repository.lines("for-each-ref", format)).flatMap((line) => {
      const [ref = "", object = "", tagged] = line.split(" ");
      const commit = tagged || object;
      return isWork(commit) && !/^refs\/(remotes\/|stash$)/.test(ref)
        ? { ...nameOf(ref), commit }
        : [];
    });
    const detached = this.#leftDetached.filter(isWork);
    if (detached.length === 0) return named;
    const all = [...detached, ...named.map(({ commit }) => commit), ...worktreeHeads];
    const last = await this.#repository.lines("merge-base", "--independent", ...new Set(all));
    const left = last.filter((commit) => detached.includes(commit));
    return [
      ...named,
      ...left.map((commit) => ({ kind: "commit", name: commit.slice(0, 12), commit })),
    ];
  }
}

/** The commits, in any ref or reflog, that neither HEAD nor `known` leads to. */
export async function unmergedCommits(repository: Repository, known: string[]) {
  const range = ["--all", "--reflog", "--not", "HEAD", ...known, "--"];
  return new Set(await repository.lines("rev-list", "--ignore-missing", ...range));
}

/** Whether its history could have come from somewhere else. */
export async function hasSource(repository: Repository): Promise<boolean> {
  return Boolean((await repository.text("remote")) || (await repository.resolve("FETCH_HEAD")));
}

async function readReflog(repository: Repository, refs: string[] = []) {
  const format = ["--walk-reflogs", "--date=unix", "--format=%H %gd %gs"];
  return (await repository.lines(...LOG, ...format, "HEAD", ...refs, "--")).map((line) => {
    const [, commit = "", time, subject = ""] = /^(\w+) \S*@\{(\d+)\} (.*)/.exec(line) ?? [];
    return { commit, time: Number(time), subject };
  });
}

/** Finds the commits that no reflog shows being made, as those of `git commit-tree`. */
async function commitsUnderOwnName(repository: Repository, known: string[], since: number) {
  const ident = await unlessGitFails(repository.text("var", "GIT_COMMITTER_IDENT"));
  const [email] = /<.*>/.exec(ident ?? "") ?? [];
  if (!email) return [];
  const filter = ["--fixed-strings", `--committer=${email}`, `--max-age=${since}`];
  const range = ["--all", "--reflog", "--not", ...known, "--"];
  return repository.lines("rev-list", "--ignore-missing", ...filter, ...range);
}

/** As `git rev-list` takes them. */
export async function networkRemotes(repository: Repository): Promise<string[]> {
  const settings = repository.lines("config", "--get-regexp", "^remote\\..*\\.url$");
  return ((await unlessGitFails(settings)) ?? []).flatMap((line) => {
    const [, name, url = ""] = /^remote\.(\S+)\.url (.*)/.exec(line) ?? [];
    return NETWORK_URL.test(url) ? `--remotes=${name}` : [];
  });
}

function nameOf(ref: string): Pick<Tip, "kind" | "name"> {
  const [, folder, name = ref] = /^refs\/(heads|tags)\/(.*)/.exec(ref) ?? [];
  return { kind: folder === "heads" ? "branch" : folder === "tags" ? "tag" : "ref", name };
}
