import { join } from "node:path";
import type { Collector } from "./collector.ts";
import { isDebris } from "./debris.ts";
import { entriesOf } from "./disk.ts";
import { whyBehind } from "./parts.ts";
import type { Scope } from "./scopes.ts";

/** Lists the scripts that Claude Code's Workflow tool runs. A plugin's are listed with its components. */
export function dropSavedWorkflows({ source, dir }: Scope, collector: Collector): void {
  const reason = whyBehind("place", `${source === "user" ? "~/" : ""}.claude/workflows/`);
  if (!reason || source === "plugin") return;
  for (const { name } of entriesOf(join(dir, "workflows"))) {
    if (!name.endsWith(".js") || isDebris(name)) continue;
    const origin = join(dir, "workflows", name);
    const candidate = { kind: "file", origin, key: `workflows/${name.normalize()}` } as const;
    if (collector.admits(candidate)) collector.drop(candidate, reason);
  }
}
