import { basename, dirname, resolve } from "node:path";
import type { Definition } from "../../core/bundle/manifest.ts";
import { type Fields, textField } from "../../core/claude/frontmatter.ts";
import type { MemoryOff } from "./agent-memory.ts";
import { type Claim, createClaims } from "./classify.ts";
import type { Collector } from "./collector.ts";
import { defineAgent } from "./definition.ts";
import { isWithin, portablePath } from "./disk.ts";
import { frontmatterOf } from "./frontmatter.ts";
import { markdownFiles } from "./markdown-files.ts";
import { keyOf, placeInPlugin, qualify, type Scope } from "./scopes.ts";

export function collectAgents(
  scopes: Scope[],
  memoryOff: MemoryOff,
  collector: Collector,
): Definition[] {
  const claim = createClaims(collector);
  // Unlike with skills, the project beats the user. Within a scope, the last file wins.
  const ranked = scopes.toSorted(
    (a, b) => Number(a.source === "user") - Number(b.source === "user"),
  );
  return ranked.flatMap((scope) =>
    (scope.plugin?.agents ?? ["agents"])
      .map((path) => resolve(scope.dir, path))
      .filter((root) => isWithin(scope.dir, root))
      .flatMap((root) =>
        markdownFiles(root)
          .reverse()
          .flatMap(
            (origin) => collectAgent(origin, root, scope, { collector, claim, memoryOff }) ?? [],
          ),
      ),
  );
}

function collectAgent(
  origin: string,
  root: string,
  scope: Scope,
  { collector, claim, memoryOff }: { collector: Collector; claim: Claim; memoryOff: MemoryOff },
) {
  const unnamed = { kind: "agent", origin, key: keyOf(scope, origin) } as const;
  const path =
    placeInPlugin(scope, origin, collector) ??
    `agents/${scope.label}/${portablePath(scope.dir, origin).replace(/^agents\//, "")}`;
  const file = collector.read(unnamed, path);
  if (!file) return undefined;
  const frontmatter = frontmatterOf(file, collector);
  const name = scope.plugin
    ? qualify(scope, nameInPlugin(frontmatter.fields, origin, root))
    : ownName(frontmatter.fields);
  if (!name) return collector.drop(unnamed, "not_loaded");
  const candidate = { ...unnamed, name };
  if (!claim(candidate) || !collector.admits(candidate) || !collector.keep(file)) return undefined;
  return defineAgent({ candidate, file, frontmatter, scope }, memoryOff, collector);
}

/** Outside a plugin, an agent needs a description, and a name that is not a plugin's. */
function ownName({ name, description }: Fields): string | undefined {
  const isValid = typeof name === "string" && !/^-|:/.test(name) && typeof description === "string";
  return isValid && description ? name.trim() : undefined;
}

function nameInPlugin(fields: Fields, origin: string, root: string): string {
  const folders = origin === root ? [] : portablePath(root, dirname(origin)).split("/");
  return [...folders.filter(Boolean), textField(fields.name) ?? basename(origin, ".md")].join(":");
}
