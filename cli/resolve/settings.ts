import { dirname, join } from "node:path";
import * as z from "zod";
import { withoutBraces } from "../../core/claude/frontmatter.ts";
import type { Collector } from "./collector.ts";
import { readJson, statOf } from "./disk.ts";
import { displayPath, type Locations } from "./locations.ts";
import { dropManaged } from "./managed.ts";
import { isHonoured, keyIn } from "./parts.ts";
import { marketSourceSchema } from "./plugin-registry.ts";

const record = z.record(z.string(), z.unknown());

const marketplaces = z.record(z.string(), z.object({ source: marketSourceSchema }));
const rules = z.array(z.unknown());

/**
 * Checks the settings that decide what loads or is refused. No other can stop a build. Claude Code
 * starts without a file that has a wrong type in it, and so without its deny rules, which a leaf must not.
 */
const settingsSchema = z.looseObject({
  enabledPlugins: record.optional(),
  extraKnownMarketplaces: marketplaces.optional(),
  additionalMarketplaces: marketplaces.optional().catch(undefined),
  skillOverrides: z.record(z.string(), z.string()).optional(),
  claudeMdExcludes: z.array(z.string()).optional(),
  autoMemoryEnabled: z.boolean().optional(),
  autoMemoryDirectory: z.string().optional(),
  permissions: z.looseObject({ deny: rules.optional(), ask: rules.optional() }).optional(),
});

const mcpSchema = z.object({ mcpServers: record.optional() });
const serverNames = z.array(z.unknown()).optional().catch(undefined);

const stateSchema = mcpSchema.extend({
  env: z.unknown().optional(),
  projects: z
    .record(
      z.string(),
      mcpSchema.extend({
        hasClaudeMdExternalIncludesApproved: z.boolean().optional(),
        disabledMcpjsonServers: serverNames,
        disabledMcpServers: serverNames,
      }),
    )
    .optional(),
});

/** One settings file. */
interface Layer {
  origin: string;
  values: z.infer<typeof settingsSchema>;
}

/** The value of a setting, and the file that has the last word on it. */
export interface Setting {
  origin: string;
  value: unknown;
}

/** One settings file, by the feature table's spelling of its keys. */
export interface SettingsFile {
  scope: "user" | "project" | "local" | "managed";
  origin: string;
  keys: Map<string, Setting>;
}

export type Settings = ReturnType<typeof readSettings>;

/** Merges the settings files, and lists what a leaf goes without. */
export function readSettings(collector: Collector) {
  const own = readOwnLayers(collector);
  const managed = dropManaged(collector).map((origin) => readManagedLayer(origin, collector));
  const layers = [...own, ...managed];
  const { state, project } = readState(collector);
  const byKey = lastOfEach(own.map(flatten));
  dropKeys(byKey, collector);

  const all = layers.map(({ values }) => values);
  const merged = <T>(maps: (Record<string, T> | undefined)[]): Record<string, T> =>
    Object.assign(Object.create(null), ...maps);
  const rulesOf = (list: "deny" | "ask") =>
    layers.map(({ origin, values }) => ({
      origin,
      rules: (values.permissions?.[list] ?? []).filter((rule) => typeof rule === "string"),
    }));
  const files = layers.map((layer): SettingsFile => {
    const scope = managed.includes(layer) ? "managed" : scopeOf(layer.origin, collector.locations);
    return { scope, origin: layer.origin, keys: lastOfEach([flatten(layer)]) };
  });
  const last = (key: string) => files.findLast(({ keys }) => keys.has(key))?.keys.get(key);
  const listed = (key: string) => all.flatMap((values) => values[key] ?? []);
  return {
    files,
    hooksAreOff:
      last("disableAllHooks")?.value === true ||
      managed.some(({ values }) => values.allowManagedHooksOnly === true),
    outputStyle: byKey.get("outputStyle"),
    permissionMode: last("permissions.defaultMode")?.value,
    pluginConfigs: lastOfEach(
      own.map(({ origin, values }) => ({ origin, value: values.pluginConfigs })),
    ),
    userServers: state.mcpServers ?? {},
    localServers: project?.mcpServers ?? {},
    serverSwitches: {
      /** Servers of a .mcp.json that the user did not approve. */
      refused: [...listed("disabledMcpjsonServers"), ...(project?.disabledMcpjsonServers ?? [])],
      turnedOff: project?.disabledMcpServers ?? [],
      allowed: last("allowedMcpServers") && listed("allowedMcpServers"),
      denied: listed("deniedMcpServers"),
      areManaged:
        !collector.repositoryOnly &&
        Boolean(statOf(join(collector.locations.managedDir, "managed-mcp.json"))),
    },
    enabledPlugins: merged(all.map((values) => values.enabledPlugins)),
    marketplaces: merged(
      all.map((values) => values.extraKnownMarketplaces ?? values.additionalMarketplaces),
    ),
    skillOverrides: merged(all.map((values) => values.skillOverrides)),
    excludes: all.flatMap((values) => values.claudeMdExcludes ?? []).flatMap(withoutBraces),
    memoryEnabled: all.findLast((values) => "autoMemoryEnabled" in values)?.autoMemoryEnabled,
    memoryDir: all.findLast((values) => values.autoMemoryDirectory)?.autoMemoryDirectory,
    denyRules: rulesOf("deny"),
    askRules: rulesOf("ask"),
    effortLevel: byKey.get("effortLevel"),
    variables: lastOfEach([
      { origin: collector.locations.stateFile, value: state.env },
      ...own.map(({ origin, values }) => ({ origin, value: values.env })),
    ]),
    externalImportsApproved: project?.hasClaudeMdExternalIncludesApproved ?? false,
  };
}

function scopeOf(origin: string, locations: Locations): SettingsFile["scope"] {
  if (dirname(origin) === locations.configDir) return "user";
  return origin === sharedFile(locations) ? "project" : "local";
}

function sharedFile({ workDir }: Locations): string {
  return join(workDir, ".claude", "settings.json");
}

function readOwnLayers({ locations, repositoryOnly }: Collector): Layer[] {
  const { configDir, workDir, repository } = locations;
  const shared = sharedFile(locations);
  const local = [repository, workDir].map((dir) => join(dir, ".claude", "settings.local.json"));
  const paths = repositoryOnly ? [shared] : [join(configDir, "settings.json"), shared, ...local];
  return [...new Set(paths)].map((origin) => ({
    origin,
    values: readJson(origin, settingsSchema) ?? {},
  }));
}

/** A user cannot fix this file, so a bad value is a warning, and the others still hold. */
function readManagedLayer(origin: string, collector: Collector): Layer {
  const values = readOrWarn(collector, origin, record) ?? {};
  const { data, error } = settingsSchema.safeParse(values);
  if (data) return { origin, values: data };
  const badKeys = error.issues.map(({ path: [key, inner] }) =>
    key === "permissions" && inner ? `permissions.${String(inner)}` : String(key),
  );
  const subject = displayPath(collector.locations, origin);
  const detail = `wrong type for ${[...new Set(badKeys)].join(", ")}`;
  collector.warnings.push({ code: "unreadable_file", subject, origin, detail });
  const without = (object: object, prefix = "") =>
    Object.fromEntries(Object.entries(object).filter(([key]) => !badKeys.includes(prefix + key)));
  const permissions = without(record.safeParse(values.permissions).data ?? {}, "permissions.");
  return { origin, values: settingsSchema.parse({ ...without(values), permissions }) };
}

function readState(collector: Collector) {
  const { stateFile, repository, workDir } = collector.locations;
  const state = (!collector.repositoryOnly && readOrWarn(collector, stateFile, stateSchema)) || {};
  return { state, project: state.projects?.[repository] ?? state.projects?.[workDir] };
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

/** Spells keys as the feature table does. */
function flatten({ origin, values: { permissions = {}, ...others } }: Layer): Setting {
  const nested = Object.entries(permissions).map(([key, value]) => [`permissions.${key}`, value]);
  return { origin, value: { ...others, ...Object.fromEntries(nested) } };
}

/** Merges objects key by key. Anything that is not an object has no keys. */
function lastOfEach(objects: Setting[]): Map<string, Setting> {
  return new Map(
    objects.flatMap(({ origin, value: object }) =>
      Object.entries(record.safeParse(object).data ?? {}).map(([key, value]) => [
        key,
        { origin, value },
      ]),
    ),
  );
}

function dropKeys(byKey: Map<string, Setting>, collector: Collector): void {
  for (const [key, { origin, value }] of byKey) {
    // Each of these is listed by what it holds.
    if (key === "hooks" || key === "outputStyle" || key === "pluginConfigs") continue;
    if (key === "sandbox" && record.safeParse(value).data?.enabled === false) continue;
    const isMisshapen = key === "env" && value !== null && !record.safeParse(value).success;
    const candidate = keyIn(origin, "settings", key);
    const isShared = origin === sharedFile(collector.locations);
    if (isMisshapen) collector.drop(candidate, "not_loaded");
    else isHonoured({ area: "setting", key, value, isShared }, candidate, collector);
  }
}
