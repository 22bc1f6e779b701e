import { isDeepStrictEqual } from "node:util";
import { stringify } from "yaml";
import type { Contents, Definition } from "../../../core/bundle/manifest.ts";
import type { Fields } from "../../../core/claude/frontmatter.ts";
import type { Collector, SourceFile } from "../collector.ts";
import { sizeOf } from "../file-source.ts";
import { cachedFrontmatter } from "../frontmatter.ts";
import type { Plugin } from "../plugins.ts";
import { type Components, isObject, objectOf } from "./components.ts";
import { holdsCredential } from "./hook-credentials.ts";
import { entriesOfHooks } from "./hook-schema.ts";
import { collectHooks } from "./hooks.ts";
import { collectServer } from "./servers.ts";

/** A file whose frontmatter must differ in the bundle. */
export interface Rewritten {
  before: Buffer;
  data: Buffer;
  bodyOffset: number;
}

/**
 * Sorts the hooks and servers in frontmatter. Claude Code reads the file itself, so what stays
 * behind is cut out of its frontmatter. For Pi only a credential is. The text below never changes.
 */
export function sortFrontmatter(contents: Contents, plugins: Plugin[], components: Components) {
  const { collector } = components;
  const agents = new Set(contents.agents);
  const denied = new Set(
    collector.dropped.flatMap(({ reason, origin, name }) =>
      reason === "user_denied" ? `${origin} ${name}` : [],
    ),
  );
  return [...contents.skills, ...contents.commands, ...contents.agents].flatMap((definition) => {
    const file = collector.files.get(definition.path);
    if (!file) return [];
    const { fields } = cachedFrontmatter(file);
    const plugin = plugins.find(({ name }) => name === definition.plugin);
    const source = { origin: file.origin, personal: file.personal, owner: definition.name, plugin };
    const changed = travellingComponents(fields, source, agents.has(definition), components);
    const entries =
      collector.runtime === "claude"
        ? Object.entries({ ...fields, ...changed }).filter(
            ([key, value]) =>
              value !== undefined && !denied.has(`${file.origin} ${definition.name}#${key}`),
          )
        : Object.entries(fields).filter(
            ([key, value]) => !/^(hooks|mcpServers)$/.test(key) || !holdsCredential(value),
          );
    const isSame = isDeepStrictEqual(entries, Object.entries(fields));
    return isSame ? [] : withFields(file, Object.fromEntries(entries), definition);
  });
}

/** Also replaces the copies that a mention, a link or an import has brought along. */
export function applyRewrites(
  rewrites: Rewritten[],
  contents: Contents,
  { files }: Collector,
): void {
  const { skills, commands, agents, context } = contents;
  for (const { before, data, bodyOffset } of rewrites) {
    const copies = [...files.values()].filter(
      (file) => sizeOf(file) === before.length && file.data.equals(before),
    );
    for (const file of copies) files.set(file.path, { ...file, data });
    for (const entry of [...skills, ...commands, ...agents, ...context])
      if (copies.some(({ path }) => path === entry.path)) entry.bodyOffset = bodyOffset;
  }
}

type Source = Pick<SourceFile, "origin" | "personal"> & { owner: string; plugin?: Plugin };

/** Gives the fields that differ from what was written. */
function travellingComponents(fields: Fields, source: Source, isAgent: boolean, all: Components) {
  const changed: Fields = {};
  const present = ["hooks", ...(isAgent ? ["mcpServers"] : [])].filter((key) => fields[key]);
  for (const key of present) {
    if (isAgent && source.plugin) {
      // Claude Code ignores these in a plugin's agents.
      const name = `${source.owner}#${key}`;
      all.collector.drop(
        { kind: "file", origin: source.origin, key: name, part: "#" },
        "not_loaded",
      );
      changed[key] = undefined;
    } else if (key === "hooks") {
      const [kept] = collectHooks([{ ...source, hooks: fields.hooks }], `${source.owner}:`, all);
      if (entriesOfHooks(kept).length !== entriesOfHooks(fields.hooks).length) changed.hooks = kept;
    } else {
      changed.mcpServers = agentsServers(fields.mcpServers, source, all);
    }
  }
  return changed;
}

/** A list of names of other servers, and of objects that define some. */
function agentsServers(written: unknown, source: Source, components: Components): unknown {
  const items = [written].flat().flatMap((item) => {
    if (!isObject(item)) return [item];
    const servers = Object.entries(objectOf(item)).flatMap(([key, definition]) => {
      const server = collectServer({ ...source, key, definition }, components);
      return server ? [[key, JSON.parse(JSON.stringify(server))]] : [];
    });
    return servers.length > 0 ? [Object.fromEntries(servers)] : [];
  });
  return Array.isArray(written) ? items : items[0];
}

function withFields({ data }: SourceFile, fields: Fields, { bodyOffset }: Definition): Rewritten {
  const head = Buffer.from(`---\n${stringify(fields, { lineWidth: 0 })}---\n`);
  return {
    before: data,
    data: Buffer.concat([head, data.subarray(bodyOffset)]),
    bodyOffset: head.length,
  };
}
