import { randomUUID } from "node:crypto";
import { type Changes, collectChanges } from "../../core/changes/collect.ts";
import type { FilePatches, Screen } from "../../core/changes/patch.ts";
import {
  GitError,
  type GitHost,
  Repository,
  unlessGitFails,
} from "../../core/changes/repository.ts";
import { enterFiles } from "../../core/changes/snapshot.ts";
import { MAX_PATCH_BYTES } from "../../core/leaf/envelope.ts";
import { foldersAbove, nameSome } from "../../core/leaf/files.ts";
import { callGit, GIT_TIMEOUT_MS } from "./checkout.ts";
import { countMasks, MASK } from "./mask.ts";
import { inspectOverlay } from "./overlay.ts";
import type { Workspace } from "./workspace.ts";

/** What a leaf's checkout was before its turn. */
export interface StartingPoint {
  commit: string;
  /** Set if patches were applied to the commit. */
  tree?: string;
  /** The paths of the files that it was given besides. */
  inputs?: string[];
  products?: Products;
}

/** What a set-up made, and only this checkout ignores. */
export interface Products {
  files: string[];
  /** What git is told to ignore: each is one of the files, or a folder with a slash at its end. */
  hidden: string[];
}

/** Gives what the leaf did since it started, without the files whose change would show a secret. */
export async function changesSince(workspace: Workspace, start: StartingPoint): Promise<Changes> {
  const { products = { files: [], hidden: [] } } = start;
  const added = await trackAddedAmong(workspace, products);
  const changes = await collectChanges({
    host: podOf(workspace),
    dir: workspace.cwd,
    base: start.commit,
    startTree: start.tree,
    given: await inspectOverlay(workspace),
    inputs: start.inputs,
    maxBytes: MAX_PATCH_BYTES,
    screen: screenOf(workspace),
  });
  const changed = (await changedProducts(workspace, products)).filter((path) => !added.has(path));
  if (changed.length > 0) {
    changes.notices.push(
      `The leaf changed what the set-up made, which is in no patch: ${nameSome(changed)}.`,
    );
  }
  return changes;
}

/** Has git track the leaf's own files in the folders that were hidden for the set-up, and gives them. */
async function trackAddedAmong(workspace: Workspace, { files, hidden }: Products) {
  if (hidden.length === 0) return new Set<string>();
  const repository = new Repository(podOf(workspace), workspace.cwd);
  const made = new Set(files);
  const folders = new Set(hidden.map((path) => path.replace(/\/$/, "")));
  const isAdded = (path: string) =>
    !made.has(path) &&
    !path.endsWith("/") &&
    foldersAbove(path).some((folder) => folders.has(folder));
  const track = async () => {
    // Unlike --exclude-standard, this does not read .git/info/exclude.
    const untracked = await repository.bytes([
      "ls-files",
      "-z",
      "--others",
      "--exclude-per-directory=.gitignore",
    ]);
    // Latin-1 keeps the bytes of any name.
    const names = untracked
      .toString("latin1")
      .split("\0")
      .map((name) => Buffer.from(name, "latin1"));
    const added = names.filter((name) => isAdded(name.toString()));
    await enterFiles(repository, added);
    return added.map(String);
  };
  // A checkout that git cannot read is reported with the patch.
  return new Set(await unlessGitFails(track()));
}

async function changedProducts(workspace: Workspace, { hidden }: Products): Promise<string[]> {
  if (hidden.length === 0) return [];
  const input = [Buffer.from(hidden.map((path) => `./${path}\0`).join(""))];
  const argv = ["setup_changed_products", workspace.dir];
  const options = { input, maxOutputBytes: MAX_PATCH_BYTES };
  const output = await callGit(workspace, argv, "Cannot look at what the set-up made", options);
  return output
    .toString()
    .split("\n")
    .flatMap((line) => (line ? line.slice("./".length) : []));
}

export function podOf(workspace: Workspace): GitHost {
  return {
    scratch: `${workspace.dir}/run`,
    async run({ cwd, args, input, index = "", maxBytes }) {
      const argv = ["leaf_git", workspace.dir, cwd, String(maxBytes), index, ...args];
      const options = {
        input: input && [input],
        maxOutputBytes: maxBytes,
        timeoutMs: GIT_TIMEOUT_MS,
      };
      const { exitCode, output } = await workspace.call(argv, options);
      if (exitCode === 0) return output;
      throw new GitError(output.toString().trim());
    },
  };
}

function screenOf(workspace: Workspace): Screen {
  const { secrets } = workspace;
  return {
    holdsSecret: (text) => secrets.foundIn(text) !== undefined,
    mask: (text) => secrets.mask(text),
    async faultsIn(files, repository) {
      const inBinaries = await scanBinaries(workspace, files, repository);
      const faults = new Map<string, string>();
      for (const [path, part] of files) {
        const variable = inBinaries.get(path) ?? secrets.foundIn(part);
        if (variable) faults.set(path, `would show the value of ${variable}`);
        else if (workspace.hasMasked && addsMask(part)) faults.set(path, `has ${MASK} for a value`);
      }
      return faults;
    },
  };
}

/**
 * A binary patch is compressed, and may hold any of the file's bytes before and after. So the pod
 * searches both versions. Gives the variable for each path that holds one.
 */
async function scanBinaries(
  workspace: Workspace,
  files: FilePatches,
  { gitDir }: Repository,
): Promise<Map<string, string>> {
  const { forms } = workspace.secrets;
  const header = /\nindex (\w+)\.\.(\w+)[ \d]*\nGIT binary patch\n/g;
  const blobs = [...files].flatMap(([path, part]) =>
    [...part.matchAll(header)]
      .flatMap(([, ...ids]) => ids)
      .filter((id) => /[^0]/.test(id))
      .map((id) => ({ path, id })),
  );
  if (blobs.length === 0 || forms.size === 0) return new Map();
  const divider = randomUUID();
  const argv = [
    "leaf_scan",
    workspace.dir,
    gitDir,
    divider,
    String(MAX_PATCH_BYTES),
    ...forms.keys(),
  ];
  const input = [Buffer.from(blobs.map(({ id }) => `${id}\n`).join(""))];
  const options = { input, maxOutputBytes: MAX_PATCH_BYTES };
  const output = await callGit(workspace, argv, "Cannot search the patch for secrets", options);
  const found = output.toString().split(`${divider}\n`).slice(1, -1);
  const finished = found.length === blobs.length;
  return new Map(
    blobs.flatMap(({ path }, index) => {
      const [form = ""] = found[index]?.split("\n", 1) ?? [];
      if (finished && !form) return [];
      return [[path, forms.get(form) ?? "a Secret, for all that could be checked"] as const];
    }),
  );
}

/** The model reads masks, and may copy one as if it were the text. */
function addsMask(part: string): boolean {
  const count = (lines: RegExp) => countMasks(part.match(lines)?.join("") ?? "");
  return count(/\n\+[^\n]*/g) > count(/\n-[^\n]*/g);
}
