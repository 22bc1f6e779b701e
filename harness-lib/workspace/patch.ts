import { isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import { MiB } from "../../core/bundle/limits.ts";
import { PromoteError } from "../../core/error.ts";
import { callGit } from "./checkout.ts";
import { countMasks, MASK } from "./mask.ts";
import type { Workspace } from "./workspace.ts";

const MAX_PATCH_BYTES = 8 * MiB;
const FAILURE = "Cannot make the patch";

export interface Changes {
  /** Exact for each file that is in it. */
  patch: string;
  /** Says which files are not in it, if there are any. */
  withheld?: PromoteError;
}

/** From a file's path, as git quotes it, to its part of a patch. */
type Diff = Map<string, Buffer>;

/** Gives what differs from the commit, without the files whose change would show a secret. */
export async function changesSince(workspace: Workspace, commit: string): Promise<Changes> {
  const { secrets } = workspace;
  const files = await diff(workspace, commit, 3);
  const retry = async (unfit: (part: Buffer) => unknown, context: number, mode?: "binary") => {
    const paths = [...files].flatMap(([path, part]) => (unfit(part) ? path : []));
    if (paths.length === 0) return;
    const again = await diff(workspace, commit, context, mode);
    for (const path of paths) files.set(path, again.get(path) ?? Buffer.alloc(0));
  };
  // Never 0: `git apply` refuses a hunk without context, or puts it at the end of the file.
  await retry((part) => secrets.foundIn(part.toString()), 1);
  // JSON cannot carry the lines of a file in another encoding, but a binary patch is ASCII.
  await retry((part) => !isUtf8(part), 1, "binary");

  const inBinaries = await scanBinaries(workspace, files);
  const faults: string[] = [];
  let patch = "";
  for (const [path, part] of files) {
    // Git does not compare the heading that follows a hunk's numbers.
    const text = part.toString().replace(/\n@@ [^\n]*/g, (line) => secrets.mask(line));
    const variable = inBinaries.get(path) ?? secrets.foundIn(text);
    if (variable) faults.push(`${path} would show the value of ${variable}`);
    else if (workspace.hasMasked && addsMask(text)) faults.push(`${path} has ${MASK} for a value`);
    else patch += text;
  }
  return { patch, withheld: faults.length > 0 ? withheldError(faults) : undefined };
}

async function diff(workspace: Workspace, commit: string, context: number, mode = "") {
  const maxOutputBytes = MAX_PATCH_BYTES + 1;
  const argv = ["leaf_patch", workspace.dir, commit, String(maxOutputBytes), mode, String(context)];
  const patch = await callGit(workspace, argv, FAILURE, { maxOutputBytes });
  if (patch.length <= MAX_PATCH_BYTES) return splitByFile(patch);
  throw new PromoteError(
    "checkout_failed",
    "The patch is over the limit of 8 MiB. Have the leaf push a branch, or add what it generates to .gitignore.",
  );
}

function splitByFile(patch: Buffer): Diff {
  const files: Diff = new Map();
  for (const text of patch.toString("latin1").split(/(?<=\n)(?=diff --git )/)) {
    const [, both] = /^diff --git (.*)/.exec(text) ?? [];
    if (!both) continue;
    // No rename is detected, so the header has the same path twice.
    const path = both.slice(0, (both.length - 1) / 2).replace("a/", "");
    // A file that becomes a link has two parts.
    const earlier = files.get(path) ?? Buffer.alloc(0);
    files.set(path, Buffer.concat([earlier, Buffer.from(text, "latin1")]));
  }
  return files;
}

/**
 * A binary patch is compressed, and may hold any of the file's bytes before and after. So the pod
 * searches both versions. Gives the variable for each path that holds one.
 */
async function scanBinaries(workspace: Workspace, files: Diff): Promise<Map<string, string>> {
  const { forms } = workspace.secrets;
  const header = /\nindex (\w+)\.\.(\w+)[ \d]*\nGIT binary patch\n/g;
  const blobs = [...files].flatMap(([path, part]) =>
    [...part.toString().matchAll(header)]
      .flatMap(([, ...ids]) => ids)
      .filter((id) => /[^0]/.test(id))
      .map((id) => ({ path, id })),
  );
  if (blobs.length === 0 || forms.size === 0) return new Map();
  const divider = randomUUID();
  const argv = ["leaf_scan", workspace.dir, divider, String(MAX_PATCH_BYTES), ...forms.keys()];
  const input = [Buffer.from(blobs.map(({ id }) => `${id}\n`).join(""))];
  const options = { input, maxOutputBytes: MAX_PATCH_BYTES };
  const output = await callGit(workspace, argv, FAILURE, options);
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

function withheldError(faults: string[]): PromoteError {
  const more = faults.length > 10 ? `; and so on for ${faults.length - 10} more` : "";
  return new PromoteError(
    "checkout_failed",
    `The patch is withheld: ${faults.slice(0, 10).join("; ")}${more}. If a value is not secret, move it out of the pool's Secrets.`,
  );
}
