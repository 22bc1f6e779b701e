import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Contents, Definition } from "../../core/bundle/manifest.ts";
import { Collector, reading, type SourceFile } from "./collector.ts";
import { readFrontmatter } from "./frontmatter.ts";
import type { Locations } from "./locations.ts";
import { enabledPlugins } from "./plugins.ts";

export interface Configuration {
  contents: Contents;
  files: SourceFile[];
  dropped: Collector["dropped"];
}

interface Scope extends Pick<Definition, "source" | "plugin"> {
  dir: string;
}

/** Finds what Claude Code would load for a project. */
export function resolveConfiguration(locations: Locations): Configuration {
  const { configDir, projectRoot, memoryDir } = locations;
  const collector = new Collector();
  const projectDir = join(projectRoot, ".claude");
  // In order of precedence.
  const scopes: Scope[] = [
    { source: "user", dir: configDir },
    ...(projectDir === configDir ? [] : [{ source: "project" as const, dir: projectDir }]),
    ...enabledPlugins(locations).map(({ name, dir }) => ({
      source: "plugin" as const,
      plugin: name,
      dir,
    })),
  ];
  const taken = new Set<string>();
  const claim = (name: string) => {
    if (taken.has(name)) collector.dropped.push({ name, reason: "shadowed" });
    return !taken.has(name) && Boolean(taken.add(name));
  };
  const instructions = [
    [join(configDir, "CLAUDE.md"), "context/user/CLAUDE.md"],
    [join(projectRoot, "CLAUDE.md"), "context/project/CLAUDE.md"],
    [join(projectDir, "CLAUDE.md"), "context/project/.claude/CLAUDE.md"],
    [join(projectRoot, "CLAUDE.local.md"), "context/project/CLAUDE.local.md"],
  ] as const;
  const contents: Contents = {
    skills: scopes.flatMap((scope) => skillsOf(scope, collector, claim)),
    commands: scopes.flatMap((scope) => commandsOf(scope, collector, claim)),
    agents: [],
    context: instructions
      .filter(([origin]) => existsSync(origin))
      .map(([origin, path]) => ({ path: collector.addFile(origin, path).path, bodyOffset: 0 })),
    appendSystemPrompt: [],
    memory: [...collector.walk(memoryDir, "memory")].map((pair) => collector.addFile(...pair).path),
  };
  return { contents, files: collector.files, dropped: collector.dropped };
}

function skillsOf(
  scope: Scope,
  collector: Collector,
  claim: (name: string) => boolean,
): Definition[] {
  const dir = join(scope.dir, "skills");
  const folders = existsSync(dir) ? reading(dir, () => readdirSync(dir)) : [];
  return folders.sort().flatMap((folder) => {
    const name = qualify(scope, folder.normalize("NFC"));
    if (!existsSync(join(dir, folder, "SKILL.md")) || !claim(name)) return [];
    const prefix = `${scope.plugin ? `plugins/${scope.plugin}/` : ""}skills/${folder.normalize("NFC")}`;
    const files = [...collector.walk(join(dir, folder), prefix)].map((pair) =>
      collector.addFile(...pair),
    );
    return files
      .filter(({ path }) => path === `${prefix}/SKILL.md`)
      .map((file) => define(name, file, scope));
  });
}

function commandsOf(
  scope: Scope,
  collector: Collector,
  claim: (name: string) => boolean,
): Definition[] {
  const prefix = scope.plugin ? `prompts/${scope.plugin}` : "prompts";
  return [...collector.walk(join(scope.dir, "commands"), prefix)].flatMap(([origin, path]) => {
    const name = path.slice("prompts/".length, -".md".length).replaceAll("/", ":");
    return path.endsWith(".md") && claim(name)
      ? [define(name, collector.addFile(origin, path), scope)]
      : [];
  });
}

function define(name: string, { path, data }: SourceFile, { source, plugin }: Scope): Definition {
  const { fields, body, bodyOffset } = readFrontmatter(data);
  const firstLine =
    /\S.*/
      .exec(body)?.[0]
      .replace(/^#+\s*/, "")
      .slice(0, 100) ?? "";
  const description = typeof fields.description === "string" ? fields.description : firstLine;
  return { name, path, source, plugin, description, bodyOffset };
}

function qualify({ plugin }: Scope, name: string): string {
  return plugin ? `${plugin}:${name}` : name;
}
