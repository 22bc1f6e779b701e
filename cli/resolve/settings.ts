import { dirname, join } from "node:path";
import * as z from "zod";
import { withoutBraces } from "../../core/claude/frontmatter.ts";
import type { Collector } from "./collector.ts";
import { readJson } from "./disk.ts";
import { displayPath } from "./locations.ts";
import { dropManaged } from "./managed.ts";
import { keyIn, whyBehind } from "./parts.ts";

const record = z.record(z.string(), z.unknown());

export const marketSourceSchema = z.object({ source: z.string(), path: z.string().optional() });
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

const stateSchema = mcpSchema.extend({
  env: z.unknown().optional(),
  projects: z
    .record(
      z.string(),
      mcpSchema.extend({ hasClaudeMdExternalIncludesApproved: z.boolean().optional() }),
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

export type Settings = ReturnType<typeof readSettings>;

/** Merges the settings files, and lists what a leaf goes without. */
export function readSettings(collector: Collector) {
  const own = readOwnLayers(collector);
  const managed = dropManaged(collector).map((origin) => readManagedLayer(origin, collector));
  const layers = [...own, ...managed];
  const { state, project } = readState(collector);
  const byKey = lastOfEach(own.map(flatten));
  dropKeys(byKey, collector);
  for (const layer of own) dropHooks(layer, collector);
  dropOutputStyle(layers, collector);
  dropServers({ ...state.mcpServers, ...project?.mcpServers }, collector);

  const all = layers.map(({ values }) => values);
  const merged = <T>(maps: (Record<string, T> | undefined)[]): Record<string, T> =>
    Object.assign(Object.create(null), ...maps);
  const rulesOf = (list: "deny" | "ask") =>
    layers.map(({ origin, values }) => ({
      origin,
      rules: (values.permissions?.[list] ?? []).filter((rule) => typeof rule === "string"),
    }));
  return {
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
    byFile: layers.map((layer) => lastOfEach([flatten(layer)])),
    effortLevel: byKey.get("effortLevel"),
    variables: lastOfEach([
      { origin: collector.locations.stateFile, value: state.env },
      ...own.map(({ origin, values }) => ({ origin, value: values.env })),
    ]),
    externalImportsApproved: project?.hasClaudeMdExternalIncludesApproved ?? false,
  };
}

function readOwnLayers({ locations, repositoryOnly }: Collector): Layer[] {
  const { configDir, workDir, repository } = locations;
  const shared = join(workDir, ".claude", "settings.json");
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
    if (key === "hooks" || key === "outputStyle") continue;
    if (key === "sandbox" && record.safeParse(value).data?.enabled === false) continue;
    const isMisshapen = key === "env" && value !== null && !record.safeParse(value).success;
    const reason = isMisshapen ? "not_loaded" : whyBehind("setting", key, value);
    if (reason) collector.drop(keyIn(origin, "settings", key), reason);
  }
}

function dropHooks({ origin, values: { hooks } }: Layer, collector: Collector): void {
  const owner = dirname(origin) === collector.locations.configDir ? "user" : "project";
  const events = record.safeParse(hooks).data;
  if (!events && whyBehind("setting", "hooks", hooks ?? null))
    collector.drop({ ...keyIn(origin, "hooks", owner), part: "" }, "not_loaded");
  for (const event of Object.keys(events ?? {})) {
    const reason = whyBehind("hook", event);
    if (reason) collector.drop({ ...keyIn(origin, `hooks/${owner}`, event), part: "" }, reason);
  }
}

function dropOutputStyle(layers: Layer[], collector: Collector): void {
  const styled = layers.findLast(({ values }) => values.outputStyle);
  const style = styled?.values.outputStyle;
  const reason = styled && whyBehind("setting", "outputStyle", style);
  if (!reason) return;
  const key = `output-styles/${style}`;
  collector.drop({ kind: "file", origin: styled.origin, key, part: "" }, reason);
}

function dropServers(usersServers: object, collector: Collector): void {
  const drop = (place: string, origin: string, servers: object = {}) => {
    const reason = whyBehind("place", place);
    for (const name of Object.keys(servers))
      if (reason) collector.drop({ kind: "file", origin, key: `mcp/${name}`, part: "" }, reason);
  };
  drop("~/.claude.json", collector.locations.stateFile, usersServers);
  for (const dir of collector.locations.projectDirs) {
    const origin = join(dir, ".mcp.json");
    drop(".mcp.json", origin, readOrWarn(collector, origin, mcpSchema)?.mcpServers);
  }
}
