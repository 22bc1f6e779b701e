import { join } from "node:path";
import {
  type BundleEnv,
  envFile,
  isReservedVariable,
  isVariableName,
  isVariableValue,
} from "../../core/bundle/env.ts";
import { findRow, whyBehind } from "../../core/claude/features/index.ts";
import type { Reason } from "../../core/reasons/index.ts";
import type { Collector } from "./collector.ts";
import type { Components } from "./components/components.ts";
import { couldBeCredential } from "./credentials.ts";
import { isDesktopPath, namesThisMachine } from "./laptop-paths.ts";
import type { Locations } from "./locations.ts";
import { isHonoured, keyIn } from "./parts.ts";
import type { Setting } from "./settings.ts";

/** While one of these is on, the variables of that cloud are Claude Code's way to its provider. */
const CLOUDS: [isOn: RegExp, variables: RegExp][] = [
  [/^CLAUDE_CODE_USE_(BEDROCK|MANTLE|ANTHROPIC_AWS)$/, /^AWS_/],
  [/^CLAUDE_CODE_USE_VERTEX$/, /^(GOOGLE|GCLOUD|CLOUDSDK)_/],
  [/^CLAUDE_CODE_USE_FOUNDRY$/, /^AZURE_/],
];

/**
 * Makes the bundle's file from the settings' `env` and the variables that servers and plugins need.
 * Gives its path if anything is in it, and what needs each variable that the pool must set.
 */
export function collectVariables({ settings, variables, collector }: Components) {
  const { env, origins } = ofSettings(settings.variables, collector);
  const ofPool = new Map<string, string[]>();
  for (const name of new Set([...Object.keys(env), ...variables.needed.keys()])) {
    if (typeof env[name] === "string") continue;
    const users = [...(name in env ? [`env/${name}`] : []), ...(variables.needed.get(name) ?? [])];
    ofPool.set(name, users);
    env[name] = null;
  }
  if (Object.keys(env).length === 0) return { ofPool };
  const shared = join(collector.locations.workDir, ".claude", "settings.json");
  const personal = origins.find((origin) => origin !== shared);
  const file = { ...envFile(env), origin: personal ?? shared, personal: personal !== undefined };
  return { path: collector.keep(file)?.path, ofPool };
}

function ofSettings(variables: Map<string, Setting>, collector: Collector) {
  const env: BundleEnv = {};
  const origins: string[] = [];
  const clouds = cloudsInUse(variables);
  for (const [name, setting] of variables) {
    // Claude Code turns a number or a boolean into text too.
    const value = String(setting.value);
    const candidate = keyIn(setting.origin, "env", name);
    const reason = whyLeft(name, setting, clouds, collector.locations);
    if (reason) collector.drop(candidate, reason);
    if (reason || findRow("variable", name)?.support.kind === "nothing_unattended") continue;
    if (!isHonoured({ area: "variable", key: name }, candidate, collector)) continue;
    if (!collector.admits(candidate)) continue;
    const isWithheld = couldBeCredential(name, value);
    if (isWithheld) collector.drop(candidate, "pool_variable");
    env[name] = isWithheld ? null : value;
    origins.push(setting.origin);
  }
  return { env, origins };
}

function cloudsInUse(variables: Map<string, Setting>): RegExp[] {
  const on = [...variables].filter(([, { value }]) => /^(1|true|yes|on)$/i.test(String(value)));
  return CLOUDS.filter(([isOn]) => on.some(([name]) => isOn.test(name))).map(([, names]) => names);
}

function whyLeft(
  name: string,
  { value }: Setting,
  clouds: RegExp[],
  locations: Locations,
): Reason | undefined {
  const text = String(value);
  if (!isVariableName(name) || name === "__proto__" || !isVariableValue(text)) return "bad_value";
  if (typeof value === "object") return "bad_value";
  if (isReservedVariable(name)) return "laptop_only";
  if (clouds.some((names) => names.test(name))) return "pool_decides";
  const isLocal = namesThisMachine(text, locations) || isDesktopPath(text);
  return whyBehind("claude", "variable", name) ?? (isLocal ? "laptop_only" : undefined);
}
