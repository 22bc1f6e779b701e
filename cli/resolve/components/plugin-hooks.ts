import { join } from "node:path";
import { entriesOf, portablePath } from "../disk.ts";
import { manifestPath } from "../plugin-manifest.ts";
import type { Plugin } from "../plugins.ts";
import { type Components, isObject, objectOf } from "./components.ts";
import { entriesOfHooks } from "./hook-schema.ts";
import { collectHooks } from "./hooks.ts";

import {
  type Declaration,
  declarationsOf,
  type Json,
  type PluginEdits,
  sourceOf,
} from "./plugin-declarations.ts";

export function sortPluginHooks(edits: PluginEdits, components: Components): void {
  const declarations = declarationsOf("hooks", edits, components);
  const written = declarations.map(
    ({ origin, value }) =>
      value.hooks ?? (origin === manifestPath(edits.plugin.dir) ? value : undefined),
  );
  // The marketplace's hooks come last, and replace all others of their events.
  const replaced = Object.keys(objectOf(edits.plugin.entry?.hooks));
  const sources = declarations.map(({ origin }, index) => {
    const events = Object.entries(objectOf(written[index])).filter(
      ([event]) => index === declarations.length - 1 || !replaced.includes(event),
    );
    return { ...sourceOf(edits, origin, components), hooks: Object.fromEntries(events) };
  });
  const kept = collectHooks(sources, `${edits.plugin.name}:`, components);
  if (kept.some((hooks) => Object.keys(hooks).length > 0))
    collectOwnFiles(edits.plugin, components);
  for (const [index, declaration] of declarations.entries())
    rewrite(
      declaration,
      { written: written[index], kept: kept[index] ?? {} },
      edits.plugin,
      components,
    );
}

function rewrite(
  { origin, value, replace }: Declaration,
  { written, kept }: { written: unknown; kept: Json },
  { name, dir }: Plugin,
  { collector }: Components,
): void {
  if (value.modules) {
    // Hooks that are written as a module, which Claude Code loads itself.
    const modules = { kind: "file", origin, key: `hooks/${name}:modules`, part: "hooks" } as const;
    replace({ ...(collector.carries(modules, "hook") ? value : {}), hooks: kept });
  } else if (!isObject(written)) {
    // Claude Code goes on without such a file, where a leaf would fail.
    replace({ hooks: {} });
    const key = `plugins/${name}/${portablePath(dir, origin)}`;
    if (Object.keys(value).length > 0) collector.drop({ kind: "file", origin, key }, "not_loaded");
  } else if (entriesOfHooks(kept).length !== entriesOfHooks(written).length) {
    replace(value.hooks ? { ...value, hooks: kept } : kept);
  }
}

/** By custom, a plugin's hooks read their rules from `.claude/NAME.local.md` or `NAME.*.local.md`. */
function collectOwnFiles({ name }: Plugin, { collector, scripts }: Components): void {
  for (const entry of entriesOf(join(collector.locations.workDir, ".claude"))) {
    if (!entry.name.startsWith(`${name}.`) || !/\.local\.(md|json|ya?ml)$/.test(entry.name))
      continue;
    const place = scripts.locate(
      { root: "project", rest: `.claude/${entry.name}`, use: "named" },
      {},
    );
    if (place) scripts.carry(place);
  }
}
