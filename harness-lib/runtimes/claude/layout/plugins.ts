import { posix } from "node:path";
import type { Definition } from "../../../../core/bundle/manifest.ts";
import { adaptHooks } from "./hooks.ts";
import { isObject, type Json, type Site } from "./site.ts";

export const MANIFEST = ".claude-plugin/plugin.json";
const STANDARD_HOOKS = "hooks/hooks.json";

/**
 * Gives the folder of each plugin. One with hooks or servers is copied to the leaf, since its guards
 * must differ there, and many install their dependencies in their own folder. `definitions` has the
 * texts that must differ too, by their paths in the bundle.
 */
export function placePlugins(site: Site, definitions: Map<string, string>): Promise<string[]> {
  const { workspace, config, tree } = site;
  const folders = (config.manifest.claude?.plugins ?? []).map(async ({ name, id }) => {
    const root = `plugins/${name}`;
    const manifest = await readObject(`${root}/${MANIFEST}`, site);
    const own = [...definitions].filter(([path]) => path.startsWith(`${root}/`));
    const changed = [...own, ...(await hookFiles(root, manifest, site))];
    const hasServers = manifest?.mcpServers || (await config.find(`${root}/.mcp.json`));
    const isAlsoSkill = id.endsWith("@skills-dir");
    if (changed.length === 0 && !hasServers && !isAlsoSkill) return workspace.locate(root);
    tree.copy(workspace.locate(root), root);
    if (isAlsoSkill) tree.remove(`${root}/SKILL.md`);
    for (const [path, text] of changed) tree.write(path, text);
    return `${workspace.dir}/${root}`;
  });
  return Promise.all(folders);
}

/**
 * Claude Code loads a skill's folder as a plugin too, if it has a manifest. The bundle has the user's
 * apart, less what was denied, so that one must not load from here. The project's does.
 */
export async function placePluginAmongSkills(skill: Definition, target: string, site: Site) {
  if (skill.source === "user") return site.tree.remove(`${target}/${MANIFEST}`);
  const root = posix.dirname(skill.path);
  const manifest = await readObject(`${root}/${MANIFEST}`, site);
  for (const [path, text] of await hookFiles(root, manifest, site))
    site.tree.write(target + path.slice(root.length), text);
}

/** A plugin has hooks in a standard file, in the files that its manifest names, or in that itself. */
async function hookFiles(root: string, manifest: Json | undefined, site: Site) {
  const named = [manifest?.hooks].flat().filter((each) => typeof each === "string");
  const paths = new Set([MANIFEST, STANDARD_HOOKS, ...named].map((path) => posix.join(root, path)));
  const files: [path: string, text: string][] = [];
  for (const path of paths) {
    const file = path.startsWith(`${root}/`) ? await readObject(path, site) : undefined;
    if (!file?.hooks) continue;
    files.push([path, JSON.stringify({ ...file, hooks: adaptDeclared(file.hooks, site) })]);
  }
  return files;
}

function adaptDeclared(declared: unknown, site: Site): unknown {
  if (Array.isArray(declared)) return declared.map((each) => adaptDeclared(each, site));
  return isObject(declared) && isObject(declared.hooks)
    ? { ...declared, hooks: adaptHooks(declared.hooks, site) }
    : adaptHooks(declared, site);
}

/** Gives nothing for a file that is not JSON: Claude Code reports that, which fails the leaf. */
async function readObject(path: string, { config }: Site) {
  const data = await config.find(path);
  try {
    const value: unknown = data && JSON.parse(new TextDecoder().decode(data));
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
