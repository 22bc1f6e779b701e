import { isDesktopPath, namesThisMachine } from "../laptop-paths.ts";
import { keyIn, printableKey } from "../parts.ts";
import { manifestPath } from "../plugin-manifest.ts";
import { type Component, type Components, objectOf } from "./components.ts";
import { isCredential } from "./literals.ts";
import type { PluginEdits } from "./plugin-declarations.ts";
import { reference } from "./pool-variables.ts";

/**
 * Gives the values of a plugin's options as they travel. Claude Code keeps a sensitive one with its
 * logins, which are never read, so the pool has to set it.
 */
export function collectOptions({ plugin, manifest }: PluginEdits, components: Components) {
  const { collector, settings } = components;
  const setting = settings.pluginConfigs.get(plugin.id);
  const chosen = objectOf(objectOf(setting?.value).options);
  const origin = setting?.origin ?? manifestPath(plugin.dir);
  const options: Record<string, unknown> = {};
  for (const [key, declared] of Object.entries(objectOf(manifest.userConfig))) {
    const { sensitive, default: fallback } = objectOf(declared);
    const value = chosen[key];
    const name = `options/${plugin.name}:${printableKey(key)}`;
    const owner = { name, origin, personal: setting !== undefined };
    if (value === undefined && (!sensitive || fallback !== undefined)) continue;
    const candidate = { kind: "file", origin, key: name, part: "options" } as const;
    if (!collector.carries(candidate, "needs_claude_code")) continue;
    options[key] = travellingValue(
      { plugin: plugin.name, key, value, sensitive },
      owner,
      components,
    );
    components.record(owner, options[key]);
  }
  return options;
}

/** The entries of the setting pluginConfigs for the plugins that are part of Claude Code. */
export function builtInOptions({ settings, collector }: Components): [string, unknown][] {
  return [...settings.pluginConfigs].flatMap(([id, { origin, value }]): [string, unknown][] => {
    const candidate = keyIn(origin, "settings", "pluginConfigs");
    const travels =
      id.endsWith("@builtin") && collector.carries(candidate, "needs_claude_code", false);
    return travels ? [[id, value]] : [];
  });
}

function travellingValue(
  {
    plugin,
    key,
    value,
    sensitive,
  }: { plugin: string; key: string; value: unknown; sensitive: unknown },
  owner: Component,
  components: Components,
): unknown {
  const { collector, variables } = components;
  const texts = [value].flat().filter((each) => typeof each === "string");
  if (sensitive || texts.some((text) => isCredential(key, text))) {
    const variable = variables.nameFor(plugin, key.toLowerCase(), String(value ?? owner.name));
    variables.require(variable, owner.name);
    return reference(variable);
  }
  if (texts.some((text) => namesThisMachine(text, collector.locations) || isDesktopPath(text))) {
    const remedy = "Give the option a path relative to the project.";
    components.refuse(owner, { problem: "is a path of this machine", remedy });
  }
  return value;
}
