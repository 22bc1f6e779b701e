import type { Manifest } from "../../core/bundle/manifest.ts";
import { PromoteError } from "../../core/error.ts";
import { count, printable, table } from "../output/style.ts";
import { askToSend, rowsOfGroups } from "../personal-files.ts";
import type { Original } from "./original.ts";

/** A copy shows personal files to more people, and they may be someone else's, so it never goes unasked. */
export async function confirmNewReaders(
  { lockfile, origin, isLockfileMadeUp }: Original,
  manifest: Manifest,
  readers: string[],
  yes: boolean | undefined,
): Promise<void> {
  if (readers.length === 0) return;
  const total = count(lockfile.personalFiles ?? 0, "personal file");
  const owner = origin.personalFilesOf ? ` of ${origin.personalFilesOf}` : "";
  const lines = [
    isLockfileMadeUp
      ? "This copy may hold personal files: it came without the lockfile that counts them."
      : `This copy holds ${total}${owner}.`,
    table(rowsOfGroups(likelyPersonal(manifest))),
    ...readers,
  ];
  process.stderr.write(`${printable(lines.filter(Boolean).join("\n"))}\n`);
  if (yes || (await askToSend())) return;
  throw new PromoteError("personal_files_declined", "Nothing was sent: there is nobody to ask.", {
    hint: "Pass --yes to copy them, or push the bundle again with --scope project. `promote pull` shows every file.",
  });
}

/** A bundle does not mark its personal files, so these are the kinds that usually are. */
export function likelyPersonal({ memory, context, skills, commands, agents }: Manifest) {
  const ofUser = [...skills, ...commands, ...agents].filter(({ source }) => source === "user");
  const paths = context.map(({ path }) => path.slice("context/".length));
  return {
    memory: memory.map((path) => path.slice("memory/".length)),
    instructions: paths.filter((path) => !path.startsWith("project/") || path.includes(".local.")),
    "user scope": ofUser.map(({ name }) => name),
  };
}
