import { resolve } from "node:path";
import { dirname, join, relative } from "node:path/posix";
import type { Contents } from "../../core/bundle/manifest.ts";
import { statOf } from "../resolve/disk.ts";
import type { Warning } from "../resolve/findings.ts";
import { pathsAndFolders } from "./document.ts";
import type { Examined } from "./facts.ts";
import { bareName, type Mention, VARIABLE } from "./mentions.ts";
import { onePerCause } from "./repeats.ts";

/** A skill, command or agent, with its documents and the folders that its paths start from. */
interface Owner {
  documents: Examined[];
  skill?: string;
  plugin?: string;
}

/** The paths that a skill, command or agent tells its reader to open, and that do not travel. */
export function missingSiblings(
  documents: Examined[],
  contents: Contents,
  projectRoot: string,
): Warning[] {
  const present = pathsAndFolders(documents);
  const missing = ownersOf(documents, contents).flatMap((owner) => {
    const made = new Set(owner.documents.flatMap((document) => document.facts.made ?? []));
    return owner.documents.flatMap((document) =>
      (document.facts.mentions ?? []).flatMap((mention) => {
        const subject = bareName(mention.written);
        const target = !made.has(subject) && missingTarget(mention, document, owner, present);
        // A leaf's checkout has the project's files.
        if (!target || (mention.evidence !== "link" && statOf(resolve(projectRoot, subject))))
          return [];
        const place = { origin: document.file.origin, line: mention.line };
        const cause = topmostMissing(target, present);
        return { code: "missing_sibling" as const, subject, ...place, cause };
      }),
    );
  });
  return onePerCause(missing);
}

function ownersOf(documents: Examined[], { skills, commands, agents }: Contents): Owner[] {
  const owners = new Map<string, Owner>();
  const rootOf = (plugin?: string) => plugin && `plugins/${plugin}`;
  for (const { path, plugin } of [...commands, ...agents])
    owners.set(path, { documents: [], plugin: rootOf(plugin) });
  for (const { path, plugin } of skills)
    owners.set(dirname(path), { documents: [], skill: dirname(path), plugin: rootOf(plugin) });
  const ownerOf = (path: string): Owner | undefined =>
    owners.get(path) ?? (path.includes("/") ? ownerOf(dirname(path)) : undefined);
  for (const document of documents) ownerOf(document.file.path)?.documents.push(document);
  return [...owners.values()];
}

/** Where in the bundle a mention's file should be, if it is in no place that the mention may mean. */
function missingTarget(
  { written, evidence }: Mention,
  { file }: Examined,
  { skill, plugin }: Owner,
  present: Set<string>,
): string | undefined {
  const name = bareName(written);
  const variable = VARIABLE.exec(written)?.[1];
  // A command's or agent's relative paths are the project's.
  const root = variable === "PLUGIN_ROOT" ? plugin : skill;
  if (!root) return undefined;
  if (evidence === "path") {
    const [first = ""] = name.split("/");
    // The folder may be here and not travel, as when it is denied.
    const onDisk = resolve(file.origin, relative(file.path, root), first);
    if (first === ".." || !(present.has(`${root}/${first}`) || statOf(onDisk))) return undefined;
  }
  const bases = variable ? [root] : [root, dirname(file.path), dirname(root), plugin ?? "."];
  if (bases.some((base) => present.has(join(base, name)))) return undefined;
  return join(evidence === "link" && !variable ? dirname(file.path) : root, name);
}

/** A folder that is missing is one cause, however many of its files are named. */
function topmostMissing(path: string, present: Set<string>): string {
  const parent = dirname(path);
  return present.has(parent) || /^[./]+$/.test(parent) ? path : topmostMissing(parent, present);
}
