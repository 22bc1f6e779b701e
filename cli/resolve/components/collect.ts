import type { ClaudeContents, Contents } from "../../../core/bundle/manifest.ts";
import { comparePaths } from "../../../core/bundle/paths.ts";
import { realPathOf } from "../disk.ts";
import { digestOfAll } from "../file-source.ts";
import type { NamedFile } from "../named-files.ts";
import type { Scope } from "../scopes.ts";
import type { Components } from "./components.ts";
import { applyRewrites, sortFrontmatter } from "./frontmatter.ts";
import { credentialsInFiles, refuseCredentials } from "./hook-credentials.ts";
import { collectOwnServers } from "./own-servers.ts";
import { sortPluginComponents } from "./plugin-components.ts";
import { collectWholePlugin } from "./plugin-files.ts";
import { builtInOptions, collectOptions } from "./plugin-options.ts";
import { collectSettingsFiles, collectSettingsHooks } from "./settings-files.ts";
import { collectOutputStyle, collectSavedWorkflows } from "./workflows-and-styles.ts";

type Sorted = ReturnType<typeof sortComponents>;

/** Goes through all that only Claude Code can use. For Pi, this lists each as staying behind. */
export function sortComponents(contents: Contents, scopes: Scope[], components: Components) {
  const plugins = scopes.flatMap(({ plugin }) => plugin ?? []);
  const own = scopes.filter(({ plugin, subfolder }) => !plugin && !subfolder);
  const hooks = collectSettingsHooks(components);
  const mcpServers = collectOwnServers(components);
  const rewrites = sortFrontmatter(contents, plugins, components);
  collectSavedWorkflows(own, components);
  if (!collectOutputStyle(own, components))
    for (const { keys } of components.settings.files) keys.delete("outputStyle");
  const edits = plugins.map((plugin) => sortPluginComponents(plugin, components));
  const options = edits.flatMap((each) => {
    const values = collectOptions(each, components);
    return Object.keys(values).length > 0 ? [[each.plugin.id, { options: values }]] : [];
  });
  return {
    contents,
    hooks,
    mcpServers,
    rewrites,
    edits,
    pluginConfigs: Object.fromEntries([...builtInOptions(components), ...options]),
  };
}

/** What a hook's or a server's script names is part of it: a credential there stops the build too. */
export function adoptNamedFiles(named: NamedFile[], components: Components): void {
  for (const { file, namedBy } of named) {
    const owner = components.ownersByPath.get(namedBy.path);
    if (!owner) continue;
    refuseCredentials(credentialsInFiles([file]), [], owner, components);
    components.carried.get(owner.name)?.contents.push(file);
  }
}

/** Pi ignores hooks and servers, but a file that defines some may travel for another reason. */
export function completeForPi(
  { contents, rewrites, edits }: Sorted,
  { collector }: Components,
): void {
  applyRewrites(rewrites, contents, collector);
  const unsafe = new Set(edits.flatMap(({ withCredentials }) => [...withCredentials]));
  for (const { origin, path } of collector.files.values()) {
    if (unsafe.size === 0 || !unsafe.has(realPathOf(origin))) continue;
    collector.files.delete(path);
    collector.drop({ kind: "file", origin, key: path }, "local_debris");
  }
}

/** Adds the settings and the rest of each plugin. `unnamed` are the files that travel only as that rest. */
export function completeForClaude(sorted: Sorted, components: Components) {
  const { collector, carried } = components;
  const unnamed = sorted.edits.flatMap((edits) => collectWholePlugin(edits, components));
  applyRewrites(sorted.rewrites, sorted.contents, collector);
  const settings = collectSettingsFiles(sorted.hooks, sorted.pluginConfigs, components);
  const claude: ClaudeContents = {
    neededBy: [...collector.neededBy].sort(comparePaths),
    settings,
    mcpServers: sorted.mcpServers,
    plugins: sorted.edits.map(({ plugin: { name, id } }) => ({ name, id })),
    files: [...collector.files.keys()]
      .filter((path) => path.startsWith("files/"))
      .sort(comparePaths),
    components: [...carried]
      .map(([name, { contents }]) => ({ name, hash: digestOfAll(contents) }))
      .sort((a, b) => comparePaths(a.name, b.name)),
  };
  return { claude, unnamed };
}

/** The programs that the pool must have, each with what runs it. A plugin brings those in its bin/. */
export function programsOfPool({ programs, collector }: Components, required: string[] = []) {
  const brought = new Set(broughtPrograms([...collector.files.keys()]));
  const needed = [...programs].filter(([name]) => !brought.has(name));
  return new Map<string, string[]>([
    ...needed.map(([name, users]): [string, string[]] => [name, [...users].sort()]),
    // No --deny lifts what the author asked for.
    ...required.map((name): [string, string[]] => [name, []]),
  ]);
}

export function broughtPrograms(paths: string[]): string[] {
  return paths.flatMap((path) => /^plugins\/[^/]+\/bin\/([^/]+)$/.exec(path)?.[1] ?? []);
}
