import { dirname, join } from "node:path/posix";
import type { Contents } from "../../core/bundle/manifest.ts";
import { onceForEach } from "../../core/once-for-each.ts";
import type { Warning } from "../resolve/findings.ts";
import type { Document } from "./document.ts";
import { isMadeByReader, mentionsIn, pointsAtSibling, VARIABLE } from "./mentions.ts";

/** The paths that a skill, command or agent tells its reader to open, and that do not travel. */
export function missingSiblings(documents: Document[], contents: Contents): Warning[] {
  const present = new Set(documents.map(({ file }) => file.path));
  const skills = new Map(contents.skills.map((skill) => [dirname(skill.path), skill]));
  const prompts = new Map(
    [...contents.commands, ...contents.agents].map((item) => [item.path, item]),
  );
  const ownerOf = (path: string): string | undefined =>
    skills.has(path) || prompts.has(path)
      ? path
      : path.includes("/")
        ? ownerOf(dirname(path))
        : undefined;
  const owned = new Map<string, Document[]>();
  for (const document of documents) {
    const owner = ownerOf(document.file.path);
    if (!owner) continue;
    if (!owned.has(owner)) owned.set(owner, []);
    owned.get(owner)?.push(document);
  }
  return [...owned].flatMap(([owner, members]) => {
    const plugin = (skills.get(owner) ?? prompts.get(owner))?.plugin;
    const roots = {
      skill: skills.has(owner) ? owner : undefined,
      plugin: plugin && `plugins/${plugin}`,
    };
    return missingOf(members, roots, present);
  });
}

const mentionsOf = onceForEach((document: Document) =>
  document.blocks.flatMap((block) => mentionsIn(block, document)),
);

interface Roots {
  skill?: string;
  plugin?: string;
}

function missingOf(members: Document[], roots: Roots, present: Set<string>): Warning[] {
  const folders = new Set(
    members.map(({ file }) => file.path.slice((roots.skill?.length ?? 0) + 1).split("/")[0]),
  );
  const mentions = members.flatMap(mentionsOf);
  const missing = new Map<string, Warning>();
  for (const mention of mentions) {
    const { written, name, document, offset } = mention;
    if (missing.has(name) || !pointsAtSibling(mention, folders)) continue;
    if (isFound(written, document.file.path, roots, present)) continue;
    missing.set(name, { code: "missing_sibling", subject: name, ...document.at(offset) });
  }
  for (const mention of mentions) {
    if (missing.has(mention.name) && isMadeByReader(mention)) missing.delete(mention.name);
  }
  return [...missing.values()];
}

/** Looks wherever in the bundle a mention may point. */
function isFound(written: string, from: string, { skill, plugin }: Roots, present: Set<string>) {
  const variable = VARIABLE.exec(written)?.[1];
  if (variable) {
    const root = variable === "SKILL_DIR" ? skill : plugin;
    return !root || present.has(join(root, written.replace(VARIABLE, "")));
  }
  // A command's or agent's relative paths are the project's.
  if (!skill) return true;
  const bases = [skill, dirname(from), dirname(skill), plugin ?? "."];
  return bases.some((base) => present.has(join(base, written)));
}
