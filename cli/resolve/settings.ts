import { join } from "node:path";
import * as z from "zod";
import { withoutBraces } from "../../core/claude/frontmatter.ts";
import type { Collector } from "./collector.ts";
import { readJson } from "./disk.ts";
import { displayPath } from "./locations.ts";
import { dropManaged } from "./managed.ts";

const record = z.record(z.string(), z.unknown());

export const marketSourceSchema = z.object({ source: z.string(), path: z.string().optional() });

const settingsSchema = z.object({
  enabledPlugins: record.optional(),
  extraKnownMarketplaces: z.record(z.string(), z.object({ source: marketSourceSchema })).optional(),
  skillOverrides: z.record(z.string(), z.string()).optional(),
  claudeMdExcludes: z.array(z.string()).optional(),
  autoMemoryEnabled: z.boolean().optional(),
  autoMemoryDirectory: z.string().optional(),
  permissions: z
    .object({ deny: z.array(z.unknown()).optional(), ask: z.array(z.unknown()).optional() })
    .optional(),
  hooks: record.optional(),
  outputStyle: z.unknown().optional(),
});

const mcpSchema = z.object({ mcpServers: record.optional() });

const stateSchema = mcpSchema.extend({
  projects: z
    .record(
      z.string(),
      mcpSchema.extend({ hasClaudeMdExternalIncludesApproved: z.boolean().optional() }),
    )
    .optional(),
});

export type Settings = ReturnType<typeof readSettings>;

/** Merges the settings that decide what loads, and reports those that a leaf goes without. */
export function readSettings(collector: Collector) {
  const { configDir, stateFile, workDir, repository } = collector.locations;
  const shared = join(workDir, ".claude", "settings.json");
  const local = [repository, workDir].map((dir) => join(dir, ".claude", "settings.local.json"));
  const paths = collector.repositoryOnly
    ? [shared]
    : [join(configDir, "settings.json"), shared, ...local];
  const layers = [...new Set(paths)].map((origin) => {
    const settings = readJson(origin, settingsSchema) ?? {};
    const owner = origin.startsWith(join(configDir, "settings")) ? "user" : "project";
    for (const event of Object.keys(settings.hooks ?? {})) {
      collector.drop({ kind: "file", origin, key: `hooks/${owner}/${event}` }, "hook");
    }
    return { ...settings, origin };
  });
  // A user cannot fix these files, so a bad one does not stop the build.
  for (const origin of dropManaged(collector)) {
    layers.push({ ...readOrWarn(collector, origin, settingsSchema), origin });
  }
  const styled = layers.findLast((layer) => layer.outputStyle);
  if (styled && !/^default$/i.test(String(styled.outputStyle))) {
    const key = `output-styles/${styled.outputStyle}`;
    collector.drop({ kind: "file", origin: styled.origin, key }, "output_style");
  }
  const state = collector.repositoryOnly
    ? {}
    : (readOrWarn(collector, stateFile, stateSchema) ?? {});
  const project = state.projects?.[repository] ?? state.projects?.[workDir];
  dropServers(collector, stateFile, { ...state.mcpServers, ...project?.mcpServers });
  for (const dir of collector.locations.projectDirs) {
    const origin = join(dir, ".mcp.json");
    dropServers(collector, origin, readOrWarn(collector, origin, mcpSchema)?.mcpServers);
  }

  const merged = <T>(maps: (Record<string, T> | undefined)[]): Record<string, T> =>
    Object.assign(Object.create(null), ...maps);
  return {
    enabledPlugins: merged(layers.map((layer) => layer.enabledPlugins)),
    marketplaces: merged(layers.map((layer) => layer.extraKnownMarketplaces)),
    skillOverrides: merged(layers.map((layer) => layer.skillOverrides)),
    excludes: layers.flatMap((layer) => layer.claudeMdExcludes ?? []).flatMap(withoutBraces),
    memoryEnabled: layers.findLast((layer) => "autoMemoryEnabled" in layer)?.autoMemoryEnabled,
    memoryDir: layers.findLast((layer) => layer.autoMemoryDirectory)?.autoMemoryDirectory,
    denyRules: layers.map(({ origin, permissions }) => ({
      origin,
      rules: (permissions?.deny ?? []).filter((rule) => typeof rule === "string"),
    })),
    askRules: layers.map(({ origin, permissions }) => ({
      origin,
      rules: (permissions?.ask ?? []).filter((rule) => typeof rule === "string"),
    })),
    externalImportsApproved: project?.hasClaudeMdExternalIncludesApproved ?? false,
  };
}

/** For files that Claude Code starts without. */
function readOrWarn<T>(collector: Collector, origin: string, schema: z.ZodType<T>): T | undefined {
  try {
    return readJson(origin, schema);
  } catch {
    const subject = displayPath(collector.locations, origin);
    collector.warnings.push({ code: "unreadable_file", subject, origin });
    return undefined;
  }
}

function dropServers(collector: Collector, origin: string, servers: object = {}): void {
  for (const name of Object.keys(servers)) {
    collector.drop({ kind: "file", origin, key: `mcp/${name}` }, "mcp_server");
  }
}
