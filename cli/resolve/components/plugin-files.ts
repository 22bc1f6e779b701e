import { basename, join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { FEATURES } from "../../../core/claude/features/index.ts";
import type { Collector, SourceFile } from "../collector.ts";
import {
  entriesOf,
  isWithin,
  portablePath,
  readJson,
  readText,
  realPathOf,
  statOf,
} from "../disk.ts";
import { manifestPath } from "../plugin-manifest.ts";
import { type Components, isObject, jsonFile, objectOf } from "./components.ts";
import type { PluginEdits } from "./plugin-declarations.ts";

const COMPONENT_FOLDERS = [
  ...FEATURES.plugin.flatMap(({ keys }) => keys).filter((key) => /[./]/.test(key)),
  "scripts/",
].map((key) => key.replace(/\/.*/, ""));
const LISTS_OF_PATHS = "skills commands agents hooks mcpServers lspServers outputStyles workflows";

/** Adds all of a plugin that does not stay behind. Gives the files that nothing had named. */
export function collectWholePlugin(edits: PluginEdits, components: Components): SourceFile[] {
  const { collector } = components;
  const { plugin, definitions } = edits;
  const { name, dir } = plugin;
  const personal = !collector.isShared(dir);
  const pathOf = (origin: string) => `plugins/${name}/${portablePath(dir, origin)}`;
  // It may define the servers of other plugins.
  const catalog = join(dir, ".claude-plugin", "marketplace.json");
  const left = [...edits.left, ...leftOnTheirOwn(edits, components), manifestPath(dir), catalog];
  const add = (origin: string) => {
    if (left.includes(origin)) return;
    if (left.some((path) => isWithin(origin, path))) {
      for (const entry of entriesOf(origin)) add(join(origin, entry.name));
    } else {
      collector.addTree({ kind: "file", origin, key: pathOf(origin) }, pathOf(origin), [dir]);
    }
  };
  const added = collector.tracking(() => {
    for (const origin of topEntries(edits, components)) add(origin);
  });

  // A skill may have brought these along as they were written.
  for (const origin of edits.left) collector.files.delete(pathOf(origin));
  if (plugin.id.endsWith("@skills-dir"))
    removeFromSkills([...edits.left, manifestPath(dir)], collector);
  const write = (origin: string, value: object) => {
    const file = jsonFile(pathOf(origin), value, origin, personal);
    const isAsWritten = isDeepStrictEqual(readJson(origin, z.unknown()), value);
    collector.files.set(
      file.path,
      isAsWritten ? { ...file, data: Buffer.from(readText(origin)) } : file,
    );
  };
  for (const [origin, value] of definitions) write(origin, value);
  const paths = [...collector.files.keys()].filter((path) => path.startsWith(`plugins/${name}/`));
  const travels = (written: string) =>
    resolve(dir, written) === dir ||
    paths.some((path) => `${path}/`.startsWith(`${pathOf(resolve(dir, written))}/`));
  write(manifestPath(dir), withoutMissingPaths(edits.manifest, travels));

  const files = [...new Set([pathOf(manifestPath(dir)), ...paths])].sort();
  const owner = { name: `plugins/${name}`, origin: dir, personal };
  components.record(
    owner,
    files,
    files.flatMap((path) => collector.files.get(path) ?? []),
  );
  return added;
}

/** A plugin that lies among the skills also travels as one, which must not load as a second plugin. */
function removeFromSkills(origins: string[], { files }: Collector): void {
  const names = new Set(origins.map((origin) => basename(origin)));
  for (const { path, origin } of files.values()) {
    const mayBeOne = path.startsWith("skills/") && names.has(basename(origin));
    if (mayBeOne && origins.includes(realPathOf(origin))) files.delete(path);
  }
}

/** Skills, commands and agents that were denied, or that belong to another plugin of the same folder. */
function leftOnTheirOwn({ plugin }: PluginEdits, { collector }: Components): string[] {
  const dropped = collector.dropped.filter(
    ({ kind, reason, origin }) =>
      kind !== "file" &&
      (reason === "user_denied" || reason === "interaction_dependent") &&
      isWithin(plugin.dir, origin),
  );
  const others = plugin.listedSkillsOnly ? [join(plugin.dir, "skills")] : [];
  return [...dropped.map(({ origin }) => origin), ...others];
}

/** A plugin whose folder is the project, or a whole marketplace, is only its components. */
function topEntries({ plugin, manifest }: PluginEdits, { collector }: Components): string[] {
  const { dir } = plugin;
  if (!plugin.listedSkillsOnly && !isWithin(dir, collector.locations.workDir))
    return entriesOf(dir).map(({ name }) => join(dir, name));
  const declared = [manifest.outputStyles, manifest.workflows].flat();
  return [...COMPONENT_FOLDERS, ...declared]
    .flatMap((path) => (typeof path === "string" ? resolve(dir, path) : []))
    .filter((origin) => origin !== dir && isWithin(dir, origin) && statOf(origin));
}

/** Claude Code reports a plugin as broken if its manifest names a path that is not there. */
function withoutMissingPaths(
  manifest: Record<string, unknown>,
  travels: (path: string) => boolean,
) {
  const isKept = (item: unknown) => typeof item !== "string" || travels(item);
  const entries = Object.entries(manifest).flatMap(([key, value]) => {
    // The build has checked them, and a leaf has no marketplace in which to look them up.
    if (key === "dependencies") return [];
    if (!LISTS_OF_PATHS.split(" ").includes(key)) return [[key, value]];
    if (Array.isArray(value)) return [[key, value.filter(isKept)]];
    if (key !== "commands" || !isObject(value)) return isKept(value) ? [[key, value]] : [];
    const commands = Object.entries(value).filter(([, each]) => isKept(objectOf(each).source));
    return [[key, Object.fromEntries(commands)]];
  });
  return Object.fromEntries(entries);
}
