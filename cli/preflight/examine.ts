import { claudePathsIn, claudePathsInCode } from "../resolve/claude-paths.ts";
import type { SourceFile } from "../resolve/disk-file.ts";
import { bytesOf, hashOf } from "../resolve/file-source.ts";
import { isScriptName } from "../resolve/neighbours.ts";
import { Document, decoded } from "./document.ts";
import type { Facts } from "./facts.ts";
import { memoryLinksIn } from "./memory-links.ts";
import { mentionsOf } from "./mentions.ts";
import { encodingProblemOf, homePathsIn } from "./portability.ts";
import { scriptOf } from "./programs.ts";
import { remembered } from "./result-cache.ts";
import { findSecrets } from "./secrets.ts";

const OUTWARD = /(?:CLAUDE_PLUGIN_ROOT\}?"?\/|(?:\.\.\/){1,8})[\w.@/\x80-\xff-]{1,200}/g;

const known = new WeakMap<SourceFile, Facts>();

/** Facts quote their file, so none pass to the next build if the scan finds anything in it. */
export function factsOf(file: SourceFile, home: string): Facts {
  const facts =
    known.get(file) ??
    remembered(
      `facts ${hashOf(file)} ${file.path}`,
      () => examine(file, home),
      ({ secrets }) => !secrets,
    );
  known.set(file, facts);
  return facts;
}

function examine(file: SourceFile, home: string): Facts {
  const { path, origin } = file;
  const data = bytesOf(file);
  const document = new Document({ path, origin, data });
  const facts: Facts = {
    secrets: findSecrets(document),
    ...scriptOf(document),
    ...mentionsOf(document),
    outwardPaths: outwardPathsIn(document),
    claudePaths: claudePathsIn(data),
    claudePathsInCode: isScriptName(path) ? claudePathsInCode(data) : undefined,
    homePaths: homePathsIn(document, home),
    memoryLinks: memoryLinksIn(document),
    encodingProblem: encodingProblemOf(document),
  };
  const found = Object.entries(facts).filter(([, value]) => value?.length);
  // A piece of a string keeps all of that string in memory, and a copy does not.
  return found.length > 0 ? structuredClone(Object.fromEntries(found)) : {};
}

function outwardPathsIn(document: Document): string[] {
  const { data } = document.file;
  if (!data.includes("../") && !data.includes("CLAUDE_PLUGIN_ROOT")) return [];
  return [...new Set(document.raw.match(OUTWARD))].map(decoded);
}
