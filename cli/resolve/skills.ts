import { basename, dirname, join, resolve } from "node:path";
import type { Definition } from "../../core/bundle/manifest.ts";
import { type Fields, readFrontmatter, textField } from "../../core/claude/frontmatter.ts";
import { globsUnder } from "../../core/claude/globs.ts";
import { gitRootOf } from "../../core/git-root.ts";
import { findQuestion } from "../preflight/interaction.ts";
import { type Claim, whyUnsupported } from "./classify.ts";
import type { Candidate, Collector, SourceFile } from "./collector.ts";
import { isDebris } from "./debris.ts";
import { definePrompt } from "./definition.ts";
import { entriesOf, isWithin, portablePath, readText, realPathOf, statOf } from "./disk.ts";
import { frontmatterOf } from "./frontmatter.ts";
import { keyOf, qualify, type Scope } from "./scopes.ts";

/** What skills and commands, which share one set of names, are collected with. */
export interface PromptContext {
  collector: Collector;
  claim: Claim;
  /** The skillOverrides setting. */
  overrides: Record<string, string>;
  dropInteractive: boolean;
  /** The names that a subfolder's skill cannot have to itself. */
  contested?: Set<string>;
}

const SKILL_FILE = "SKILL.md";

export function collectSkills(scope: Scope, context: PromptContext): Definition[] {
  return skillFolders(scope, context.collector).flatMap(
    ([dir, name]) => collectSkill(dir, name, scope, context) ?? [],
  );
}

/** The skills of subfolders, which come after `others` and never replace one of them. */
export function collectNestedSkills(scopes: Scope[], others: Definition[], context: PromptContext) {
  const nested = scopes.filter(({ subfolder }) => subfolder);
  if (nested.length === 0) return [];
  const taken = new Set(others.map(({ name }) => name));
  const contested = new Set<string>();
  for (const { dir, plugin } of scopes) {
    for (const entry of plugin ? [] : entriesOf(join(dir, "skills"))) {
      if (!context.collector.isInScope(join(dir, "skills", entry.name))) continue;
      const name = entry.name.normalize();
      if (taken.has(name)) contested.add(name);
      taken.add(name);
    }
  }
  return nested.flatMap((scope) => collectSkills(scope, { ...context, contested }));
}

export function isSkillFolder(dir: string): boolean {
  // Listed, not opened, so that skill.md is no skill where the file system ignores case either.
  const listed = entriesOf(dir).some(({ name }) => name === SKILL_FILE);
  return listed && statOf(join(dir, SKILL_FILE))?.isFile() === true;
}

function skillFolders(scope: Scope, collector: Collector): [dir: string, name: string][] {
  const { dir, plugin } = scope;
  const isSkill = (origin: string) => {
    try {
      return isSkillFolder(origin);
    } catch (error) {
      // A folder that cannot be read is in nobody's way once it is denied.
      if (collector.admits({ kind: "file", origin, key: keyOf(scope, origin) })) throw error;
      return false;
    }
  };
  const within = (parent: string) =>
    entriesOf(parent)
      .filter(({ name }) => (plugin || name !== "synced") && isSkill(join(parent, name)))
      .map(({ name }): [string, string] => [join(parent, name), name]);
  const standard = join(dir, "skills");
  if (!plugin) return within(standard);
  const listed = (plugin.skills ?? []).map((path) => resolve(dir, path));
  if (listed.length === 0 && !statOf(standard) && isSkillFolder(dir)) listed.push(dir);
  const folders = [
    ...(plugin.listedSkillsOnly ? [] : within(standard)),
    ...listed
      .filter((path) => isWithin(dir, path))
      .flatMap((path) =>
        isSkillFolder(path) ? [namedByFrontmatter(path, plugin.name)] : within(path),
      ),
  ];
  return [...new Map(folders.toReversed())].reverse();
}

/** A folder that a plugin lists by itself goes by its frontmatter's name. */
function namedByFrontmatter(dir: string, plugin: string): [string, string] {
  const { fields } = readFrontmatter(Buffer.from(readText(join(dir, SKILL_FILE))));
  return [dir, textField(fields.name)?.replace(`${plugin}:`, "") ?? basename(dir)];
}

function collectSkill(dir: string, folder: string, scope: Scope, context: PromptContext) {
  const { collector, claim } = context;
  const key = keyOf(scope, dir);
  const bare = folder.normalize();
  const { workDir, repository } = collector.locations;
  // As in Claude Code, `api:deploy` tells a subfolder's skill from another `deploy`.
  const prefix =
    scope.subfolder && context.contested?.has(bare) && portablePath(workDir, scope.subfolder);
  const own = qualify(scope, scope.plugin ? bare.replace(/[^\w-]/g, "-") : bare);
  const name = prefix ? `${prefix}:${bare}` : own;
  const candidate = {
    kind: "skill",
    origin: dir,
    key,
    name,
    alias: prefix ? bare : undefined,
  } as const;
  const origin = join(dir, SKILL_FILE);
  if (scope.subfolder && !collector.isInScope(dir))
    return collector.drop(candidate, "local_debris");
  if (!claim(candidate, origin, scope.subfolder) || !collector.admits(candidate)) return undefined;
  const unsupported = whyUnsupported(name, collector);
  if (unsupported) return collector.drop(candidate, unsupported);
  const inBundle = prefix ? `${key}@${prefix.replaceAll("/", "+")}` : key;
  const path = `${inBundle}/${SKILL_FILE}`;
  const file = collector.read({ ...candidate, origin, key: `${key}/${SKILL_FILE}` }, path);
  const prompt = file && keepPrompt(candidate, file, scope, context);
  if (!prompt) return undefined;

  const roots = sourceTreeOf(dir, scope, collector);
  collector.addTree({ kind: "file", origin: dir, key }, inBundle, roots);
  const written = textField(prompt.fields.name)?.normalize();
  const alias = written && qualify(scope, written.replace(`${scope.plugin?.name}:`, ""));
  const definition = { ...prompt.definition, alias: alias === own ? undefined : alias };
  return scope.subfolder
    ? limitedTo(portablePath(repository, scope.subfolder), definition)
    : definition;
}

/** Claude Code shows a subfolder's skill after any read there, whatever its own `paths`. */
function limitedTo(folder: string, skill: Definition): Definition {
  const description = `${skill.description} (for files under ${folder}/)`.trim();
  return { ...skill, description, paths: globsUnder(folder) };
}

/** The last word on a skill or command, from its text and the settings. */
export function keepPrompt(
  candidate: Candidate & { name: string },
  file: SourceFile,
  scope: Scope,
  { collector, overrides, dropInteractive }: PromptContext,
): { definition: Definition; fields: Fields } | undefined {
  const override = scope.plugin ? undefined : overrides[candidate.name];
  if (override === "off") return collector.drop(candidate, "not_loaded");
  if (dropInteractive && candidate.kind === "skill" && findQuestion(file.data)) {
    return collector.drop(candidate, "interaction_dependent");
  }
  if (!collector.keep(file)) return undefined;
  const frontmatter = frontmatterOf(file, collector);
  const definition = definePrompt({ candidate, file, frontmatter, scope }, collector);
  if (override === "name-only") definition.description = "";
  if (override === "user-invocable-only") definition.disableModelInvocation = true;
  return { definition, fields: frontmatter.fields };
}

/**
 * Where a folder's links may lead: the folder, its scope's skills, and the repository that it
 * really lives in, as with linked dotfiles. Never the home or the whole user scope.
 */
export function sourceTreeOf(dir: string, scope: Scope, { locations }: Collector): string[] {
  const real = realPathOf(dir);
  const realFolder = dirname(realPathOf(join(dir, SKILL_FILE)));
  const wider = [
    realPathOf(scope.plugin?.dir ?? join(scope.dir, "skills")),
    gitRootOf(realFolder),
    scope.source === "project" ? locations.repository : undefined,
  ];
  return [real, realFolder, ...wider].filter(
    (root): root is string =>
      root !== undefined && !isWithin(root, locations.home) && !isWithin(root, locations.configDir),
  );
}

/** Lists what lies among the skills, is not one, and did not travel as something that one names. */
export function reportStrays(scope: Scope, collector: Collector, accounted: Set<string>): void {
  // For Claude Code, a plugin travels whole.
  if (scope.plugin && (scope.plugin.listedSkillsOnly || collector.runtime === "claude")) return;
  const skills = join(scope.dir, "skills");
  for (const { name } of entriesOf(skills)) {
    const origin = join(skills, name);
    if (accounted.has(origin) || isDebris(name) || name === ".gitkeep") continue;
    const candidate = { kind: "file", origin, key: keyOf(scope, origin) } as const;
    const isBroken = !statOf(origin);
    const lookalike = entriesOf(origin).find((entry) => /^skill\.md/i.test(entry.name));
    if (isBroken) collector.drop(candidate, "unsafe_path", "is a broken link");
    else
      collector.drop(
        candidate,
        "not_loaded",
        lookalike && `has ${lookalike.name}, but no readable ${SKILL_FILE}`,
      );
  }
}
