import { posix } from "node:path";
import { GitError, Repository, unlessGitFails } from "./repository.ts";

const GITLINK = "160000";

/** A repository or a submodule's folder inside a working tree. Git records only a commit for it. */
export interface Nested {
  /** From the working tree around it. */
  path: string;
  repository: Repository;
  /** False for files in the folder of a submodule that was never fetched. */
  hasGit: boolean;
  /** The commit that the working tree around it started with. */
  startedAt?: string;
  /** Whether it was a submodule from the start, or .gitmodules now names it. */
  isSubmodule: boolean;
}

/** What stands for a nested repository in the tree: its files, one of its commits, or nothing. */
export type StandIn = "files" | { commit: string | undefined };

/** Stages all that is in a working tree and not ignored, and gives it as a tree. */
export async function snapshot(
  repository: Repository,
  base: string | undefined,
  standInFor: (nested: Nested) => Promise<StandIn>,
): Promise<string> {
  const commits = new Map<string, string | undefined>();
  const seen = new Set<string>();
  const folders: string[] = [];
  // A repository that is taken as files may turn out to hold further ones.
  for (;;) {
    await enterFolders(repository, folders);
    const unstaged = await stageAll(repository);
    const tree = await repository.text("write-tree");
    const paths = [...(await gitlinksIn(repository, tree)).keys(), ...unstaged];
    const unseen = paths.filter((path) => !seen.has(path));
    for (const path of unseen) seen.add(path);
    const before = folders.length;
    for (const nested of await describeNested(repository, base, unseen)) {
      const standIn = await standInFor(nested);
      if (standIn === "files") {
        await trackFilesOf(repository, nested);
        folders.push(nested.path);
      } else commits.set(nested.path, standIn.commit);
    }
    if (folders.length > before) continue;
    return commits.size > 0 ? withGitlinks(repository, tree, commits) : tree;
  }
}

/** Gives the nested repositories that it had to leave out, since git refuses one without a commit. */
async function stageAll(repository: Repository): Promise<string[]> {
  try {
    await repository.text("add", "--all");
    return [];
  } catch (error) {
    if (!(error instanceof GitError)) throw error;
    const untracked = await repository.records("ls-files", "-z", "--others", "--exclude-standard");
    const nested = untracked.filter((path) => path.endsWith("/")).map((path) => path.slice(0, -1));
    if (nested.length === 0) throw error;
    const excluded = nested.map((path) => `:(exclude,literal)${path}`);
    await repository.text("add", "--all", "--", ".", ...excluded);
    return nested;
  }
}

/** From the path of each submodule or nested repository to its commit. */
async function gitlinksIn(repository: Repository, tree: string): Promise<Map<string, string>> {
  const entries = await repository.records("ls-tree", "-z", "-r", "-d", tree);
  return new Map(
    entries.flatMap((entry) => {
      const [, commit, path] = /^160000 commit (\w+)\t(.*)/s.exec(entry) ?? [];
      return commit && path ? [[path, commit] as const] : [];
    }),
  );
}

/** Leaves out the empty folders of submodules that were never fetched. */
async function describeNested(
  outer: Repository,
  base: string | undefined,
  paths: string[],
): Promise<Nested[]> {
  if (paths.length === 0) return [];
  const list = ["--literal-pathspecs", "ls-files", "-z", "--others", "--", ...paths];
  const blank = outer.withNewIndex();
  await enterFolders(
    blank,
    paths.map(posix.dirname).filter((folder) => folder !== "."),
  );
  const found = await blank.records(...list);
  const filled = paths.filter((path) => found.some((file) => file.startsWith(`${path}/`)));
  if (filled.length === 0) return [];
  const started = base ? await gitlinksIn(outer, base) : new Map<string, string>();
  const settings = ["config", "-z", "--file=.gitmodules", "--get-regexp", "\\.path$"];
  const declared = (await unlessGitFails(outer.records(...settings))) ?? [];
  return filled.map((path) => {
    const dir = `${outer.dir}/${path}`;
    const hasGit = found.includes(`${path}/`);
    return {
      path,
      repository: hasGit ? new Repository(outer.host, dir) : outer.withNewIndex(dir),
      hasGit,
      startedAt: started.get(path),
      isSubmodule: started.has(path) || declared.some((setting) => setting.endsWith(`\n${path}`)),
    };
  });
}

/** Git looks into a nested repository once the index has a file in it, even one that does not exist. */
function enterFolders(repository: Repository, folders: string[]): Promise<void> {
  return enterFiles(
    repository,
    folders.map((folder) => Buffer.from(`${folder}/.promote-placeholder`)),
  );
}

/** What a nested repository tracks comes back even if it is ignored. */
async function trackFilesOf(outer: Repository, { path, repository }: Nested): Promise<void> {
  // Latin-1 keeps the bytes of any name.
  const names = (await repository.bytes(["ls-files", "-z", "--stage"]))
    .toString("latin1")
    .split("\0")
    .filter((entry) => entry && !entry.startsWith(GITLINK))
    .map((entry) => Buffer.from(entry.slice(entry.indexOf("\t") + 1), "latin1"));
  await enterFiles(
    outer,
    names.map((name) => Buffer.concat([Buffer.from(`${path}/`), name])),
  );
}

/** Puts paths in the index as empty files, which the next `git add` corrects. */
export async function enterFiles(repository: Repository, paths: Buffer[]): Promise<void> {
  if (paths.length === 0) return;
  const start = Buffer.from(`100644 ${await repository.text("hash-object", "-w", "--stdin")}\t`);
  const input = Buffer.concat(paths.flatMap((path) => [start, path, Buffer.from("\0")]));
  await repository.bytes(["update-index", "-z", "--index-info"], { input });
}

async function withGitlinks(
  repository: Repository,
  tree: string,
  commits: Map<string, string | undefined>,
): Promise<string> {
  const copy = repository.withNewIndex();
  await copy.text("read-tree", tree);
  // The mode 0 removes an entry, whatever its id.
  const entries = [...commits].map(
    ([path, commit]) => `${commit ? GITLINK : 0} ${commit ?? tree}\t${path}\0`,
  );
  await copy.bytes(["update-index", "-z", "--index-info"], {
    input: Buffer.from(entries.join("")),
  });
  return copy.text("write-tree");
}
