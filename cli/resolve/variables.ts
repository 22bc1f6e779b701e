import { join } from "node:path";
import {
  type BundleEnv,
  envFile,
  isReservedVariable,
  isVariableName,
  isVariableValue,
} from "../../core/bundle/env.ts";
import { findRow } from "../../core/claude/features/index.ts";
import type { Reason } from "../../core/reasons/index.ts";
import type { Collector } from "./collector.ts";
import { couldBeCredential } from "./credentials.ts";
import type { Locations } from "./locations.ts";
import { keyIn, whyBehind } from "./parts.ts";
import type { Setting } from "./settings.ts";

/** While one of these is on, the variables of that cloud are Claude Code's way to its provider. */
const CLOUDS: [isOn: RegExp, variables: RegExp][] = [
  [/^CLAUDE_CODE_USE_(BEDROCK|MANTLE|ANTHROPIC_AWS)$/, /^AWS_/],
  [/^CLAUDE_CODE_USE_VERTEX$/, /^(GOOGLE|GCLOUD|CLOUDSDK)_/],
  [/^CLAUDE_CODE_USE_FOUNDRY$/, /^AZURE_/],
];

/** A path that only a desktop has, alone or among others as in `-Djava.home=/Users/a/jdk`. */
const DESKTOP_PATH =
  /(^|[\s=:,;"']|:\/\/(?=\/))(~\/|\$\{?HOME\b|[A-Za-z]:\\|\/(Users|home|Applications|Library|Volumes|opt\/homebrew|mnt\/[a-z])\/)/;

/** Makes the bundle's file from the settings' `env`, and gives its path if anything is in it. */
export function collectVariables(
  variables: Map<string, Setting>,
  collector: Collector,
): string | undefined {
  const env: BundleEnv = {};
  const origins: string[] = [];
  const clouds = cloudsInUse(variables);
  for (const [name, setting] of variables) {
    // Claude Code turns a number or a boolean into text too.
    const value = String(setting.value);
    const candidate = keyIn(setting.origin, "env", name);
    const reason = whyLeft(name, setting, clouds, collector.locations);
    if (reason) collector.drop(candidate, reason);
    if (reason || findRow("variable", name)?.support.kind !== "every_runtime") continue;
    if (!collector.admits(candidate)) continue;
    const isWithheld = couldBeCredential(name, value);
    if (isWithheld) collector.drop(candidate, "pool_variable");
    env[name] = isWithheld ? null : value;
    origins.push(setting.origin);
  }
  const [first] = origins;
  if (!first) return undefined;
  const shared = join(collector.locations.workDir, ".claude", "settings.json");
  const personal = origins.find((origin) => origin !== shared);
  const file = { ...envFile(env), origin: personal ?? first, personal: personal !== undefined };
  return collector.keep(file)?.path;
}

function cloudsInUse(variables: Map<string, Setting>): RegExp[] {
  const on = [...variables].filter(([, { value }]) => /^(1|true|yes|on)$/i.test(String(value)));
  return CLOUDS.filter(([isOn]) => on.some(([name]) => isOn.test(name))).map(([, names]) => names);
}

function whyLeft(
  name: string,
  { value }: Setting,
  clouds: RegExp[],
  { home, repository, configDir }: Locations,
): Reason | undefined {
  const text = String(value);
  if (!isVariableName(name) || name === "__proto__" || !isVariableValue(text)) return "bad_value";
  if (typeof value === "object") return "bad_value";
  if (isReservedVariable(name)) return "laptop_only";
  if (clouds.some((names) => names.test(name))) return "pool_decides";
  const isLocal = [home, repository, configDir].some((dir) => namesFolder(text, dir));
  const byName = whyBehind("variable", name);
  return byName ?? (isLocal || DESKTOP_PATH.test(text) ? "laptop_only" : undefined);
}

function namesFolder(text: string, dir: string): boolean {
  const words = text.replaceAll("file://", "").split(/[=:,;"']|\s(?=\/)/);
  return words.some((word) => word === dir || word.startsWith(`${dir}/`));
}
