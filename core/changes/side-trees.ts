import { Repository, unlessGitFails } from "./repository.ts";

// The places in which a repository has files that are in no commit of a branch.

export interface Worktree {
  /** Its absolute path, as git has it. */
  top: string;
  /** Its path from the repository that lists it, if it is inside that. */
  name: string;
  commit?: string;
  /** Absent if its folder is gone. */
  repository?: Repository;
}

/** A repository's other worktrees. Of a `shared` one, only those inside this one. */
export async function listWorktrees(owner: Repository, shared = false): Promise<Worktree[]> {
  const [, ...linked] = (await owner.text("worktree", "list", "--porcelain")).trim().split("\n\n");
  if (linked.length === 0) return [];
  const inside = `${await owner.text("rev-parse", "--show-toplevel")}/`;
  return linked.flatMap((entry) => {
    const [, top = "", head = ""] = /^worktree (.*)\nHEAD (\w+)/.exec(entry) ?? [];
    if (shared && !top.startsWith(inside)) return [];
    return {
      top,
      name: top.startsWith(inside) ? top.slice(inside.length) : top,
      commit: /[^0]/.test(head) ? head : undefined,
      repository: /^prunable/m.test(entry) ? undefined : new Repository(owner.host, top),
    };
  });
}

/** Gives its absolute path if it is a worktree that belongs to a repository elsewhere. */
export async function topIfWorktree(repository: Repository): Promise<string | undefined> {
  const paths = ["--git-dir", "--git-common-dir", "--show-toplevel"];
  const [own, common, top] = await repository.lines("rev-parse", ...paths);
  return own === common ? undefined : top;
}

/** The paths of the repositories and worktrees that lie in what `owner` ignores. */
export async function listIgnoredRepositories(owner: Repository): Promise<string[]> {
  // Among files, git lists a repository with a slash at its end.
  const list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", "*/"];
  return ((await unlessGitFails(owner.records(...list))) ?? []).map((path) => path.slice(0, -1));
}

/** Each has the commit that it was made on, and gives its files, the untracked ones included. */
export async function listStashes(repository: Repository) {
  const format = ["--walk-reflogs", "--format=%H %P%n%gs", "-z"];
  const log = ["log", "--no-show-signature", "--ignore-missing", ...format, "refs/stash", "--"];
  return (await repository.records(...log)).map((record, number) => {
    const [ids = "", subject = ""] = record.split("\n");
    const [stash = "", commit, _staged, untracked] = ids.split(" ");
    const tree = async () => {
      if (!untracked) return stash;
      const copy = repository.withNewIndex();
      await copy.text("read-tree", stash, untracked);
      return copy.text("write-tree");
    };
    return { name: `${number} (${subject})`, commit, tree };
  });
}
