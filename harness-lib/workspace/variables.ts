import { isReservedVariable, parseEnv } from "../../core/bundle/env.ts";
import { PromoteError } from "../../core/error.ts";
import type { EventBody } from "../../core/leaf/result.ts";
import { shellQuote } from "../../core/shell-quote.ts";
import type { BundleConfig } from "../leaf/bundle-config.ts";
import type { Workspace } from "./workspace.ts";

/** Sets the settings' `env` for every script that the workspace runs, and gives what it has set. */
export async function setVariables(
  workspace: Workspace,
  config: BundleConfig,
  emit: (event: EventBody) => void,
): Promise<Record<string, string>> {
  const { env: path } = config.manifest;
  if (!path) return {};
  const all = Object.entries(parseEnv(Buffer.from(await config.text({ path }))));
  for (const [name] of all.filter(([name]) => isReservedVariable(name))) {
    emit({ type: "notice", message: `The settings' ${name} is ignored: a leaf has its own.` });
  }
  const variables = all.filter(([name]) => !isReservedVariable(name));
  const given = variables.filter((pair): pair is [string, string] => pair[1] !== null);
  const words = given.map(([name, value]) => assign(name, value));
  // leaf_run reads this file, with its command as "$@".
  const input = [Buffer.from(`set -- env ${words.join(" ")} "$@"\n`)];
  const written = await workspace.call(["leaf_write", `${workspace.dir}/run/variables`], { input });
  if (written.exitCode !== 0) {
    throw new PromoteError("sandbox_lost", `Cannot set the variables: ${written.output}`);
  }
  return Object.fromEntries(given);
}

/** A laptop's PATH need not lead to the pod's programs, so the pod's stays behind it. */
function assign(name: string, value: string): string {
  return shellQuote(`${name}=${value}`) + (name === "PATH" ? ':"$PATH"' : "");
}
