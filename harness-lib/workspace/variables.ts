import { isReservedVariable, parseEnv } from "../../core/bundle/env.ts";
import { PromoteError } from "../../core/error.ts";
import type { EventBody } from "../../core/leaf/result.ts";
import { shellQuote } from "../../core/shell-quote.ts";
import type { BundleConfig } from "../leaf/bundle-config.ts";
import type { Workspace } from "./workspace.ts";

/** In a leaf's directory. Whatever starts a command reads it, with that command as "$@". */
export const VARIABLES_FILE = "run/variables";

type Emit = (event: EventBody) => void;

/** Sets the settings' `env` for every script that the workspace runs, and gives what it has set. */
export async function setVariables(
  workspace: Workspace,
  config: BundleConfig,
  emit: Emit,
): Promise<Record<string, string>> {
  if (!config.manifest.env) return {};
  const { values, script } = await variablesOf(config, emit);
  const argv = ["leaf_write", `${workspace.dir}/${VARIABLES_FILE}`];
  const written = await workspace.call(argv, { input: [Buffer.from(script)] });
  if (written.exitCode !== 0) {
    throw new PromoteError("sandbox_lost", `Cannot set the variables: ${written.output}`);
  }
  return values;
}

/** The settings' `env` that a leaf is given, and the text of VARIABLES_FILE that gives it. */
export async function variablesOf(config: BundleConfig, emit: Emit) {
  const { env: path } = config.manifest;
  if (!path) return { values: {}, script: "" };
  const all = Object.entries(parseEnv(Buffer.from(await config.text({ path }))));
  for (const [name] of all.filter(([name]) => isReservedVariable(name))) {
    emit({ type: "notice", message: `The settings' ${name} is ignored: a leaf has its own.` });
  }
  const variables = all.filter(([name]) => !isReservedVariable(name));
  const given = variables.filter((pair): pair is [string, string] => pair[1] !== null);
  const words = given.map(([name, value]) => assign(name, value));
  return { values: Object.fromEntries(given), script: `set -- env ${words.join(" ")} "$@"\n` };
}

/** A laptop's PATH need not lead to the pod's programs, so the pod's stays behind it. */
function assign(name: string, value: string): string {
  return shellQuote(`${name}=${value}`) + (name === "PATH" ? ':"$PATH"' : "");
}
