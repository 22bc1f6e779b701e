import { isDeepStrictEqual } from "node:util";
import { stringify } from "yaml";
import type { Contents, Definition } from "../../../core/bundle/manifest.ts";
import type { Fields } from "../../../core/claude/frontmatter.ts";
import type { SourceFile } from "../collector.ts";
import { cachedFrontmatter } from "../frontmatter.ts";
import type { Plugin } from "../plugins.ts";
import { type Components, isObject, objectOf } from "./components.ts";
import { entriesOfHooks } from "./hook-schema.ts";
import { collectHooks } from "./hooks.ts";
import { collectServer } from "./servers.ts";

/**
 * Sorts the hooks and servers in frontmatter. Claude Code reads the file itself, so what stays
 * behind is cut out of its frontmatter. The text below that is never changed.
 */
export function collectFrontmatter(contents: Contents, plugins: Plugin[], components: Components) {
  const { collector } = components;
  const agents = new Set(contents.agents);
  const denied = new Set(
    collector.dropped.flatMap(({ reason, origin, name }) =>
      reason === "user_denied" ? `${origin} ${name}` : [],
    ),
  );
  for (const definition of [...contents.skills, ...contents.commands, ...contents.agents]) {
    const file = collector.files.get(definition.path);
    if (!file) continue;
    const { fields } = cachedFrontmatter(file.data);
    const plugin = plugins.find(({ name }) => name === definition.plugin);
    const source = { origin: file.origin, personal: file.personal, owner: definition.name, plugin };
    const kept = {
      ...fields,
      ...travellingComponents(fields, source, agents.has(definition), components),
    };
    if (collector.runtime !== "claude") continue;
    const entries = Object.entries(kept).filter(
      ([key, value]) =>
        value !== undefined && !denied.has(`${file.origin} ${definition.name}#${key}`),
    );
    const after = Object.fromEntries(entries);
    if (!isDeepStrictEqual(after, fields))
      collector.files.set(file.path, withFields(file, after, definition));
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

function withFields(file: SourceFile, fields: Fields, definition: Definition): SourceFile {
  const head = Buffer.from(`---\n${stringify(fields, { lineWidth: 0 })}---\n`);
  const body = file.data.subarray(definition.bodyOffset);
  definition.bodyOffset = head.length;
  return { ...file, data: Buffer.concat([head, body]) };
}
