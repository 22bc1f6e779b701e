import { MiB } from "../bundle/limits.ts";
import { PromoteError } from "../error.ts";
import { BUNDLE_FILES, describeWork, type OtherWork } from "../leaf/other-work.ts";
import { type FilePatches, makePatch, type Screen, type Span } from "./patch.ts";
import { GitError, type GitHost, Repository } from "./repository.ts";
import { type Found, Search } from "./search.ts";

const MAX_NAMED_FILES = 10;

/** Files that the agent was given in its checkout, and that are not the repository's. */
export interface GivenFiles {
  paths: string[];
  /** The files at or below those paths that the agent changed, made or removed. */
  changed: string[];
  /** A folder that has, at the same paths, what the changed files were at first. */
  originals: string;
}

export interface Checkout {
  host: GitHost;
  dir: string;
  /** The commit that the agent started from. */
  base: string;
  /** The tree that it started from, if the checkout had uncommitted changes. */
  startTree?: string;
  /** It is a worktree of someone else's repository, whose branches are not the agent's work. */
  shared?: boolean;
  given?: GivenFiles;
  /** Further files that are not the repository's, and of which nothing comes back. */
  inputs?: string[];
  /** For all patches together. */
  maxBytes: number;
  screen?: Screen;
}

export interface Changes {
  /** Applies to what the agent started from, and is exact for each file that is in it. */
  patch: string;
  otherWork?: OtherWork[];
  /** Worth telling, and no failure. */
  notices: string[];
  /** Says what is in neither `patch` nor `otherWork`, if anything. */
  incomplete?: PromoteError;
}

/** Gives all that an agent did in a checkout, be it in a pod or on this machine. */
export async function collectChanges(checkout: Checkout): Promise<Changes> {
  const { base, startTree, given, inputs = [], maxBytes, screen } = checkout;
  const leaveOut = [...(given?.paths ?? []), ...inputs];
  const repository = new Repository(checkout.host, checkout.dir);
  const search = new Search(maxBytes);
  const tree = await search.run(repository, base, checkout.shared);

  const withheld: string[] = [];
  let room = maxBytes;
  const patchOf = async (span: Omit<Span, "maxBytes">, messages: string[] = [], where = "") => {
    const { files, faults } = await makePatch({ ...span, maxBytes }, screen);
    const bytes = Buffer.byteLength(join(files) + messages.join(""));
    if (bytes > room) {
      throw new GitError(`it takes the result over the limit of ${maxBytes / MiB} MiB`);
    }
    room -= bytes;
    withheld.push(...faults.map((fault) => where + fault));
    return files;
  };

  const own = await search.attempt("the checkout", async () =>
    tree ? patchOf({ repository, from: startTree ?? base, to: tree, leaveOut }) : undefined,
  );
  const others: [Found, FilePatches][] = [];
  for (const work of search.found) {
    const subject = describeWork(work.title);
    const span = { repository: work.repository, from: work.base, to: work.tree };
    const messages = work.commits.map(({ message }) => message);
    const files = await search.attempt(subject, () => patchOf(span, messages, `in ${subject}, `));
    if (files) others.push([work, files]);
  }
  if (given?.changed.length) {
    const title = { kind: BUNDLE_FILES, name: ".claude" };
    const subject = describeWork(title);
    await search.attempt(subject, async () => {
      const from = await treeOfFiles(repository.withNewIndex(given.originals), given.changed);
      const tree = await treeOfFiles(repository.withNewIndex(), given.changed);
      const files = await patchOf({ repository, from, to: tree }, [], `in ${subject}, `);
      others.push([{ title, repository, tree, commits: [] }, files]);
    });
  }

  const whole =
    own && !startTree && search.failures.length === 0 ? asOnePatch(base, own, others) : undefined;
  const otherWork = others.map(([work, files]) => present(work, files, Boolean(whole), screen));
  return {
    patch: join(whole ?? own ?? new Map()),
    otherWork: otherWork.length > 0 ? otherWork : undefined,
    notices: noticesOf(search),
    incomplete: incompleteError(search.failures, withheld),
  };
}

/** A tree of those of the files that exist, ignored or not. The repository's index must be empty. */
async function treeOfFiles(repository: Repository, paths: string[]): Promise<string> {
  const input = Buffer.from(paths.map((path) => `${path}\0`).join(""));
  await repository.bytes(["update-index", "--add", "--remove", "-z", "--stdin"], { input });
  return repository.text("write-tree");
}

/**
 * An agent may do all its work in one worktree, and touch the checkout only to ignore that folder.
 * The worktree is then what the caller expects as the patch. In any other case that would be a guess.
 */
function asOnePatch(base: string, own: FilePatches, others: [Found, FilePatches][]) {
  const [only, ...more] = others;
  if (!only || more.length > 0) return undefined;
  const [work, files] = only;
  const isOnBase = work.title.kind === "worktree" && !work.title.repository && work.base === base;
  const fits = [...own].every(
    ([path, part]) => path === ".gitignore" && (files.get(path) ?? part) === part,
  );
  return isOnBase && fits ? new Map([...own, ...files]) : undefined;
}

function present(work: Found, files: FilePatches, inPatch: boolean, screen?: Screen): OtherWork {
  const mask = (text: string) => screen?.mask(text) ?? text;
  const { kind, name, repository } = work.title;
  return {
    kind,
    name: mask(name),
    repository: repository && mask(repository),
    base: work.base,
    commits: work.commits.map(({ id, message }) => ({ id, message: mask(message) })).reverse(),
    patch: join(files),
    inPatch: inPatch || undefined,
  };
}

function join(files: FilePatches): string {
  return [...files.values()].join("");
}

function noticesOf({ unchangedClones, ignoredRepositories }: Search): string[] {
  const notices = unchangedClones.map(
    (path) => `${path} is a clone with nothing that its remote lacks, so it is not in the patch.`,
  );
  if (ignoredRepositories.length > 0) {
    const named = listSome(ignoredRepositories, ", ");
    notices.push(`Git ignores these repositories, so nothing in them comes back: ${named}.`);
  }
  return notices;
}

function listSome(items: string[], separator: string): string {
  const rest = items.length - MAX_NAMED_FILES;
  const more = rest > 0 ? [`and so on for ${rest} more`] : [];
  return [...items.slice(0, MAX_NAMED_FILES), ...more].join(separator);
}

function incompleteError(failures: string[], withheld: string[]): PromoteError | undefined {
  const sentences = failures.map(
    (failure) => `Cannot make the patch of ${failure.replace(/\.$/, "")}.`,
  );
  if (failures.some((failure) => failure.includes("over the limit"))) {
    sentences.push("Have the agent push a branch, or add what it generates to .gitignore.");
  }
  if (withheld.length > 0) sentences.push(`The patch is withheld: ${listSome(withheld, "; ")}.`);
  if (withheld.some((fault) => fault.includes(" value"))) {
    sentences.push("If a value is not secret, move it out of the pool's Secrets.");
  }
  return sentences.length > 0
    ? new PromoteError("checkout_failed", sentences.join(" "))
    : undefined;
}
