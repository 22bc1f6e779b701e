import { dirname, join } from "node:path";
import type { Collector, SourceFile } from "../collector.ts";
import { ancestorsOf, isWithin, portablePath, statOf } from "../disk.ts";
import { displayPath } from "../locations.ts";
import type { Component } from "./components.ts";
import type { Place } from "./scripts.ts";

const IMPORTED_PACKAGE = /\b(?:require\(|from |import[ (])["']((?:@[\w.-]+\/)?\w[\w.-]*)["'/]/g;
/** A guard names `.env` in order to protect it, so the name alone says nothing. */
const LOADS_ENV_FILE =
  /\bload_dotenv\(|["']dotenv(\/config)?["']|--env-file|(^|[\s;&(])(source|\.) +[^\n;&|#]{0,200}\.env\b/;
/** The project's own files, or a tool that looks for them. What is under `.claude` moves along. */
const USES_PROJECT =
  /CLAUDE_PROJECT_DIR\b(?![^/\s]{0,8}\/\.claude\/)|\b(npm|pnpm|yarn|cargo|go) (run|test)\b|^(make|pytest)\b/m;

/** Packages are built for this machine and never travel, and a script beside them may import them. */
export function warnOfPackages(
  { origin, root }: Place,
  files: SourceFile[],
  owner: Component,
  collector: Collector,
): void {
  const { workDir } = collector.locations;
  const beside = (/\.[cm]?[jt]s$/.test(origin) ? ancestorsOf(dirname(origin)) : [])
    .filter((dir) => isWithin(root.dir, dir) && dir !== workDir)
    .map((dir) => join(dir, "node_modules"));
  // Most projects have packages of their own, so there only one that is imported counts.
  const imported = files
    .filter((file) => /\.[cm]?[jt]s$/.test(file.path) && isWithin(workDir, file.origin))
    .flatMap(({ data }) => [...data.toString().matchAll(IMPORTED_PACKAGE)])
    .map(([, name = ""]) => join(workDir, "node_modules", name));
  const detail = `packages do not travel, so ${owner.name} must install those that it imports`;
  warnOfFirst([...beside, ...imported], detail, owner, collector);
}

/** A script that loads its variables from such a file mostly goes on without them. */
export function warnOfEnvFiles(
  command: string,
  files: SourceFile[],
  owner: Component,
  collector: Collector,
): void {
  if (!textsOf(command, files).some((text) => LOADS_ENV_FILE.test(text))) return;
  const { workDir, configDir } = collector.locations;
  const folders = [
    ...files.map(({ origin }) => dirname(origin)),
    join(workDir, ".claude"),
    workDir,
  ];
  const paths = [...folders, configDir].map((dir) => join(dir, ".env"));
  const detail = `it never travels, so the pool must set the variables that ${owner.name} loads from it`;
  warnOfFirst(paths, detail, owner, collector);
}

/** A leaf starts at the repository's top, also for a bundle of one package in it. */
export function warnOfSubfolder(
  command: string,
  files: SourceFile[],
  owner: Component,
  collector: Collector,
): void {
  const { workDir, repository } = collector.locations;
  if (workDir === repository || !isWithin(workDir, owner.origin)) return;
  if (!textsOf(command, files).some((text) => USES_PROJECT.test(text))) return;
  const subject = `${portablePath(repository, workDir)}/`;
  const detail = `in a leaf, ${owner.name} runs at the repository's top, which is also its CLAUDE_PROJECT_DIR`;
  collector.warnings.push({ code: "laptop_path", subject, origin: owner.origin, detail });
}

function textsOf(command: string, files: SourceFile[]): string[] {
  return [command, ...files.map(({ data }) => data.toString())];
}

function warnOfFirst(paths: string[], detail: string, owner: Component, collector: Collector) {
  const path = paths.find((each) => statOf(each));
  const subject = path && displayPath(collector.locations, path);
  if (!subject || collector.warnings.some((row) => row.subject === subject)) return;
  collector.warnings.push({ code: "missing_sibling", subject, origin: owner.origin, detail });
}
