import { basename, join } from "node:path";
import { textField } from "../../../core/claude/frontmatter.ts";
import type { Candidate } from "../collector.ts";
import { isDebris } from "../debris.ts";
import { entriesOf, readText, statOf } from "../disk.ts";
import { cachedFrontmatter } from "../frontmatter.ts";
import { markdownFiles } from "../markdown-files.ts";
import type { Scope } from "../scopes.ts";
import type { Components } from "./components.ts";

const BUILT_IN_STYLES = /^(Explanatory|Learning|Proactive|Concise)$/i;

/** The scripts that Claude Code's Workflow tool runs. A plugin's travel with it. */
export function collectSavedWorkflows(scopes: Scope[], components: Components): void {
  const { collector } = components;
  for (const scope of scopes) {
    for (const { name } of entriesOf(join(scope.dir, "workflows"))) {
      if (!name.endsWith(".js") || isDebris(name)) continue;
      const origin = join(scope.dir, "workflows", name);
      const key = `workflows/${name.normalize()}`;
      const candidate = { kind: "file", origin, key, alias: key.replace(/\.js$/, "") } as const;
      if (collector.files.has(pathIn(scope, key))) collector.drop(candidate, "shadowed");
      else if (collector.carries(candidate, "needs_claude_code"))
        carryFile(candidate, pathIn(scope, key), components);
    }
  }
}

/** Carries the style that the settings choose. Says whether that setting travels. */
export function collectOutputStyle(scopes: Scope[], components: Components): boolean {
  const { collector, settings } = components;
  const { origin, value } = settings.outputStyle ?? {};
  const style = textField(value);
  if (!origin || !style || /^default$/i.test(style)) return true;
  const key = `output-styles/${style}`;
  const found = scopes
    .toSorted((a, b) => Number(a.source === "user") - Number(b.source === "user"))
    .flatMap((scope) =>
      stylesIn(join(scope.dir, "output-styles")).map((each) => ({ ...each, scope })),
    )
    .find(({ name }) => name === style);
  const setting = {
    kind: "file",
    origin,
    key,
    part: "",
    aliases: ["settings/outputStyle"],
  } as const;
  // One with a colon is a plugin's.
  if (!found && !BUILT_IN_STYLES.test(style) && !style.includes(":"))
    return collector.drop(setting, "not_loaded") ?? false;
  const file = found && {
    kind: "file" as const,
    origin: found.origin,
    key: `output-styles/${basename(found.origin)}`,
  };
  if ((file && !collector.admits(file)) || !collector.carries(setting, "output_style"))
    return false;
  if (file) carryFile({ ...file, name: key }, pathIn(found.scope, file.key), components);
  else components.record({ name: key, origin, personal: false }, style);
  return true;
}

export function stylesIn(path: string) {
  return markdownFiles(path)
    .filter((origin) => statOf(origin))
    .map((origin) => {
      const { fields } = cachedFrontmatter({ data: Buffer.from(readText(origin)) });
      return { origin, fields, name: textField(fields.name) ?? basename(origin, ".md") };
    });
}

function carryFile(candidate: Candidate, path: string, components: Components): void {
  const file = components.collector.addFile(candidate, path);
  const { key, name = key } = candidate;
  if (file) components.record({ ...file, name }, path, [file]);
}

function pathIn({ source }: Scope, key: string): string {
  return source === "user" ? `files/user/${key}` : `files/project/.claude/${key}`;
}
