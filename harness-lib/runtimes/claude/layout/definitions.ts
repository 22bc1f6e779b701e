import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { stringify } from "yaml";
import type { Definition, Manifest } from "../../../../core/bundle/manifest.ts";
import { type Fields, readFrontmatter } from "../../../../core/claude/frontmatter.ts";
import type { BundleConfig } from "../../../leaf/bundle-config.ts";
import { adaptHooks, PROJECT_DIR } from "./hooks.ts";
import { MANIFEST, placePluginAmongSkills } from "./plugins.ts";
import { SCOPES, type Site, STAND_IN } from "./site.ts";

const MAX_READS = 8;
const MAY_DIFFER = /\bhooks["']?\s*:|\$\{CLAUDE_PROJECT_DIR\}/;

/** A definition's file, which may have to differ in a leaf. */
interface Source {
  fields: Fields;
  head: string;
  body: string;
  /** For a skill whose folder is also a plugin. */
  isPlugin: boolean;
}

const sourcesByManifest = new WeakMap<Manifest, Map<string, Source>>();

/**
 * Puts the user's and the project's skills, commands and agents in their scopes. Gives the text, by
 * its path in the bundle, of each definition of a plugin that must differ in a leaf.
 */
export async function placeDefinitions(site: Site): Promise<Map<string, string>> {
  const { workspace, config, tree } = site;
  const { skills, commands, agents } = config.manifest;
  const sources = await sourcesOf(config);
  const inPlugins = new Map<string, string>();
  const place = (definition: Definition, target: string, { expandsBody = true } = {}) => {
    const source = sources.get(definition.path);
    const text = source && adapted(source, definition, expandsBody, site);
    if (text && definition.plugin) inPlugins.set(definition.path, text);
    else if (text) tree.write(target, text);
    return text;
  };
  const linkFile = (definition: Definition, rest: string, options = {}) => {
    const target = `${scopeOf(definition)}/${rest}`;
    if (!place(definition, target, options) && !definition.plugin)
      tree.link(workspace.locate(definition.path), target);
  };

  for (const skill of skills) {
    const folder = folderOfSkill(skill);
    if (!skill.plugin) tree.link(workspace.locate(posix.dirname(skill.path)), folder);
    place(skill, `${folder}/SKILL.md`);
    if (sources.get(skill.path)?.isPlugin) await placePluginAmongSkills(skill, folder, site);
  }
  for (const command of commands)
    linkFile(command, command.path.replace(/^prompts\//, "commands/"));
  for (const agent of agents) {
    linkFile(agent, agent.path.replace(/^agents\/(user|project)\//, "agents/"), {
      expandsBody: false,
    });
    placeAgentMemory(agent, sources.get(agent.path)?.fields.memory, site);
  }
  linkSharedFolders(site);
  return inPlugins;
}

function scopeOf({ source }: Definition): string {
  return source === "user" ? SCOPES.user : SCOPES.project;
}

/** The manifest tells a subfolder's skill by the end of its description. */
function subfolderOf({ description, paths, source }: Definition): string | undefined {
  const [, folder] = /^.*\(for files under (.+)\/\)$/s.exec(description) ?? [];
  return paths && source === "project" && !folder?.split("/").includes("..") ? folder : undefined;
}

/**
 * In a stand-in, Claude Code passes over a subfolder's skill whose name is taken, and a folder with a
 * colon in its name. So `api:deploy` keeps the name of its folder in the bundle, `deploy@api`.
 */
function folderOfSkill(skill: Definition): string {
  const subfolder = subfolderOf(skill);
  const scope = subfolder ? `${STAND_IN}/${subfolder}/.claude` : scopeOf(skill);
  return `${scope}/skills/${posix.basename(posix.dirname(skill.path))}`;
}

/** What lies among the skills without being one, and which a skill of either scope names with `../`. */
function linkSharedFolders({ workspace, config: { manifest }, tree }: Site): void {
  const skills = new Set(manifest.skills.map(({ path }) => posix.dirname(path)));
  for (const { name } of manifest.parts) {
    if (!name.startsWith("skills/") || skills.has(name)) continue;
    for (const scope of Object.values(SCOPES))
      tree.link(workspace.locate(name), `${scope}/${name}`);
  }
}

/** The notes are copied, since Claude Code does not load them through a link. */
function placeAgentMemory({ memory }: Definition, scope: unknown, site: Site): void {
  if (!memory) return;
  const { workspace, config, tree } = site;
  const parent = scope === "local" ? "agent-memory-local" : "agent-memory";
  const root = scope === "user" ? SCOPES.user : SCOPES.project;
  const folder = `${root}/${parent}/${posix.basename(memory)}`;
  const isNote = (path: string) => path.startsWith(`${memory}/`);
  const streamed = config.streamedParts?.flatMap(({ paths }) => paths.filter(isNote)) ?? [];
  if (streamed.length > 0) {
    const contents = streamed.map((path) => posix.relative(memory, path));
    tree.copy(workspace.locate(memory), folder, contents);
  }
  for (const { path, data } of config.privateFiles)
    if (isNote(path)) tree.write(folder + path.slice(memory.length), data);
}

/** Gives nothing for a file that can stay as it is. */
function adapted(source: Source, definition: Definition, expandsBody: boolean, site: Site) {
  const { fields } = source;
  const changed = { ...fields };
  const inStandIn = definition.source === "project";
  if (fields.hooks) changed.hooks = adaptHooks(fields.hooks, site, { inStandIn });
  // In a stand-in, Claude Code does not say which files a subfolder's skill is for.
  if (subfolderOf(definition)) changed.description = definition.description;
  if (definition.path === site.overruled?.path) delete changed.model;
  const head = isDeepStrictEqual(changed, fields)
    ? source.head
    : `---\n${stringify(changed, { lineWidth: 0 })}---\n`;
  // Outside a plugin, Claude Code would fill in the stand-in, where the model's work would be lost.
  const body =
    expandsBody && !definition.plugin
      ? source.body.replace(PROJECT_DIR, () => site.workspace.cwd)
      : source.body;
  return head === source.head && body === source.body ? undefined : head + body;
}

/** Reads each definition once for a bundle, and keeps the few whose text matters to a layout. */
async function sourcesOf(config: BundleConfig): Promise<Map<string, Source>> {
  const { manifest } = config;
  const known = sourcesByManifest.get(manifest);
  if (known) return known;
  const sources = new Map<string, Source>();
  const definitions = [...manifest.skills, ...manifest.commands, ...manifest.agents];
  await pLimit(MAX_READS).map(definitions, async (definition) => {
    const { path, memory, model } = definition;
    const text = await config.text({ path });
    const isPlugin =
      path.startsWith("skills/") &&
      (await config.find(`${posix.dirname(path)}/${MANIFEST}`)) !== undefined;
    if (!memory && !model && !isPlugin && !subfolderOf(definition) && !MAY_DIFFER.test(text))
      return;
    const data = Buffer.from(text);
    const { fields, bodyOffset } = readFrontmatter(data);
    const head = data.toString("utf8", 0, bodyOffset);
    sources.set(path, { fields, head, body: text.slice(head.length), isPlugin });
  });
  sourcesByManifest.set(manifest, sources);
  return sources;
}
