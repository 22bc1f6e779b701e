import type { ClaudeContents } from "../../../core/bundle/manifest.ts";
import { words } from "../../../core/claude/features/define.ts";
import { findRow } from "../../../core/claude/features/index.ts";
import { effortOfSettings } from "../effort.ts";
import { isDesktopPath, namesThisMachine } from "../laptop-paths.ts";
import { keyIn } from "../parts.ts";
import { travellingRules } from "../permissions.ts";
import { RESTRICTION_KEYS } from "../restrictions.ts";
import type { SettingsFile } from "../settings.ts";
import { type Components, jsonFile, objectOf } from "./components.ts";
import { collectHooks } from "./hooks.ts";

type Scope = keyof ClaudeContents["settings"];
type Values = Record<string, unknown>;

/** The build has acted on these, or they travel in another form. */
const APPLIED = new Set(
  words(`env hooks pluginConfigs enabledPlugins extraKnownMarketplaces additionalMarketplaces
    claudeMdExcludes autoMemoryDirectory disableAllHooks enableAllProjectMcpServers
    enabledMcpjsonServers disabledMcpjsonServers allowedMcpServers deniedMcpServers
    permissions.deny permissions.ask`),
);
/** Of an organization's settings, these travel besides its rules. */
const FORBIDDING = new Set([...Object.values(RESTRICTION_KEYS), "skillOverrides"]);
const BLOCK = /^permissions\.block/;

/** Sorts the hooks of the settings. Gives those that travel, for each of `settings.files`. */
export function collectSettingsHooks(components: Components): Values[] {
  const sources = components.settings.files.map(({ scope, origin, keys }) => ({
    hooks: scope === "managed" ? undefined : keys.get("hooks")?.value,
    owner: scope === "user" ? "user" : "project",
    origin,
    personal: scope !== "project",
  }));
  return collectHooks(sources, "", components);
}

/**
 * Makes one file for each scope, with the keys that travel. An organization's go into the local
 * one, which has the last word in a leaf. `pluginConfigs` goes into the user's.
 */
export function collectSettingsFiles(
  hooks: Values[],
  pluginConfigs: Values,
  components: Components,
): ClaudeContents["settings"] {
  const { collector, settings } = components;
  const byScope = new Map<Scope, { origin: string; values: Values }>();
  for (const [index, file] of settings.files.entries()) {
    const scope = file.scope === "managed" ? "local" : file.scope;
    const options = scope === "user" ? pluginConfigs : {};
    const own = { ...valuesOf(file, components), hooks: hooks[index], pluginConfigs: options };
    const values = Object.fromEntries(Object.entries(own).filter(([, value]) => !isEmpty(value)));
    if (isEmpty(values)) continue;
    const earlier = byScope.get(scope);
    const { origin } = earlier ?? file;
    byScope.set(scope, { origin, values: merged(earlier?.values ?? {}, values) });
  }
  const paths = [...byScope].map(([scope, { origin, values }]) => {
    const path = `prompt/settings-${scope}.json`;
    collector.keep(jsonFile(path, nested(values), origin, scope !== "project"));
    return [scope, path];
  });
  return Object.fromEntries(paths);
}

/** By the feature table's spelling, such as `permissions.deny`. */
function valuesOf(file: SettingsFile, components: Components): Values {
  const { origin, scope, keys } = file;
  const values: Values = {};
  for (const [key, { value }] of keys) {
    if (!isCarried(key, file, components) || !admits(key, value, origin, components)) continue;
    values[key] = value;
  }
  for (const kind of ["deny", "ask"] as const) {
    const rules = [keys.get(`permissions.${kind}`)?.value].flat();
    const list = { origin, rules: rules.filter((rule) => typeof rule === "string") };
    values[`permissions.${kind}`] = travellingRules(kind, list, components.collector);
  }
  for (const [key, value] of Object.entries(values)) {
    const component = { name: `settings/${key}`, origin, personal: scope !== "project" };
    if (!isEmpty(value)) components.record(component, [scope, value]);
  }
  const plugins = Object.entries(objectOf(keys.get("enabledPlugins")?.value));
  values.enabledPlugins = Object.fromEntries(plugins.filter(([id]) => id.endsWith("@builtin")));
  return values;
}

function isCarried(key: string, { scope }: SettingsFile, { settings }: Components): boolean {
  // In this mode they are all that a leaf may do. In any other, it does not wait for approvals.
  if (key === "permissions.allow") return settings.permissionMode === "dontAsk";
  if (scope === "managed") return FORBIDDING.has(key);
  const kind = findRow("setting", key)?.support.kind;
  return !APPLIED.has(key) && (kind === "every_runtime" || kind === "claude_only");
}

function admits(key: string, value: unknown, origin: string, { collector }: Components): boolean {
  const candidate = keyIn(origin, "settings", key);
  if (key === "effortLevel") return effortOfSettings({ origin, value }, collector) !== undefined;
  const text = JSON.stringify(value);
  const isLocal =
    key !== "permissions.allow" &&
    (namesThisMachine(text, collector.locations) || (isDesktopPath(text) && !text.includes("~/")));
  if (!isLocal && !collector.isDenied(candidate)) return true;
  if (!collector.dropped.some(({ name }) => name === candidate.key))
    collector.drop(candidate, "laptop_only");
  return false;
}

/** As Claude Code merges files: lists add up, and no later file lifts a block. */
function merged(earlier: Values, later: Values): Values {
  const values = { ...earlier };
  for (const [key, value] of Object.entries(later)) {
    const before = earlier[key];
    if (Array.isArray(before) && Array.isArray(value)) values[key] = [...before, ...value];
    else if (before === objectOf(before)) values[key] = merged(objectOf(before), objectOf(value));
    else values[key] = (BLOCK.test(key) && before) || value;
  }
  return values;
}

function nested(values: Values): Values {
  const entries = Object.entries(values).sort(([a], [b]) => (a < b ? -1 : 1));
  const isPermission = ([key]: [string, unknown]) => key.startsWith("permissions.");
  const permissions = entries
    .filter(isPermission)
    .map(([key, value]) => [key.slice("permissions.".length), value]);
  return {
    ...Object.fromEntries(entries.filter((entry) => !isPermission(entry))),
    permissions: permissions.length > 0 ? Object.fromEntries(permissions) : undefined,
  };
}

function isEmpty(value: unknown): boolean {
  return typeof value === "object" ? Object.keys(value ?? {}).length === 0 : value === undefined;
}
