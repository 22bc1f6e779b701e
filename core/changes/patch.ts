import { isUtf8 } from "node:buffer";
import { type Repository, unlessGitFails } from "./repository.ts";

/** From a file's path, as git quotes it, to its part of a patch. */
export type FilePatches = Map<string, string>;

/** Keeps secrets out of what comes back. */
export interface Screen {
  holdsSecret(text: string): boolean;
  mask(text: string): string;
  /** Gives, for each file that must not come back, the reason as it follows the file's name. */
  faultsIn(files: FilePatches, repository: Repository): Promise<Map<string, string>>;
}

/** Two trees or commits of a repository. Without `from`, every file is new. */
export interface Span {
  repository: Repository;
  from?: string;
  to: string;
  /** Paths whose changes are of no interest. */
  leaveOut?: string[];
  maxBytes: number;
}

/** Gives an exact patch for each file that may come back, and a sentence for each that may not. */
export async function makePatch(span: Span, screen?: Screen) {
  const parts = splitByFile(await diff(span));
  const retry = async (unfit: (part: Buffer) => unknown, options: DiffOptions) => {
    const paths = [...parts].flatMap(([path, part]) => (unfit(part) ? path : []));
    if (paths.length === 0) return;
    const again = splitByFile(await diff(span, options));
    for (const path of paths) parts.set(path, again.get(path) ?? Buffer.alloc(0));
  };
  // Never 0: `git apply` refuses a hunk without context, or puts it at the end of the file.
  await retry((part) => screen?.holdsSecret(part.toString()), { context: 1 });
  // JSON cannot carry the lines of a file in another encoding, but a binary patch is ASCII.
  await retry((part) => !isUtf8(part), { binary: true });

  const files: FilePatches = new Map();
  for (const [path, part] of parts) {
    // Git does not compare the heading that follows a hunk's numbers.
    const text = part.toString().replace(/\n@@ [^\n]*/g, (line) => screen?.mask(line) ?? line);
    files.set(path, text);
  }
  const faults = (await screen?.faultsIn(files, span.repository)) ?? new Map<string, string>();
  for (const [path, part] of parts) {
    if (!isUtf8(part)) faults.set(path, "is not UTF-8, and git takes it as text");
  }
  for (const path of faults.keys()) files.delete(path);
  return { files, faults: [...faults].map(([path, fault]) => `${path} ${fault}`) };
}

/** Whether `tree` already has the span's changes, as after a cherry-pick or a squashed merge. */
export async function isAppliedTo(tree: string | undefined, span: Span): Promise<boolean> {
  const input = await diff(span);
  if (input.length === 0 || !tree) return input.length === 0;
  const copy = span.repository.withNewIndex();
  await copy.text("read-tree", tree);
  const applies = async (...options: string[]) => {
    const args = ["apply", "--cached", "--check", "--no-ignore-whitespace", "--whitespace=nowarn"];
    return (await unlessGitFails(copy.bytes([...args, ...options], { input }))) !== undefined;
  };
  // In a file that repeats itself, a patch that was never applied may also fit in reverse.
  return (await applies("--reverse")) && !(await applies());
}

interface DiffOptions {
  context?: number;
  /** Takes every file as binary. */
  binary?: boolean;
}

async function diff(
  { repository, from, to, leaveOut = [], maxBytes }: Span,
  { context = 3, binary = false }: DiffOptions = {},
): Promise<Buffer> {
  const args = [
    ...["-c", "core.quotePath=true", ...(binary ? ["-c", "diff.default.binary=true"] : [])],
    ...["diff-tree", "--binary", "--ignore-submodules=none", `-U${context}`],
    ...[from ?? (await repository.emptyTree()), to, "--"],
    ...leaveOut.map((path) => `:(exclude,literal)${path}`),
  ];
  // Away from the working tree, no .gitattributes can give a file another driver than the default.
  const place = binary ? repository.withNewIndex(repository.host.scratch) : repository;
  return place.bytes(args, { maxBytes });
}

/** From each path, as git quotes it, to its part of the patch. */
export function splitByFile(patch: Buffer): Map<string, Buffer> {
  const parts = new Map<string, Buffer>();
  for (const text of patch.toString("latin1").split(/(?<=\n)(?=diff --git )/)) {
    const [, both] = /^diff --git (.*)/.exec(text) ?? [];
    if (!both) continue;
    // No rename is detected, so the header has the same path twice.
    const path = both.slice(0, (both.length - 1) / 2).replace("a/", "");
    // A file that becomes a link has two parts.
    const earlier = parts.get(path) ?? Buffer.alloc(0);
    parts.set(path, Buffer.concat([earlier, Buffer.from(text, "latin1")]));
  }
  return parts;
}
