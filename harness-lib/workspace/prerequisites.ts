import { type BundleEnv, isReservedVariable, parseEnv } from "../../core/bundle/env.ts";
import { PromoteError } from "../../core/error.ts";
import type { BundleConfig } from "../leaf/bundle-config.ts";
import type { Workspace } from "./workspace.ts";

/** Throws unless the pod has every variable and program that the bundle needs of its pool. */
export async function requirePrerequisites(
  workspace: Workspace,
  config: BundleConfig,
): Promise<void> {
  const { env: path, programs = [] } = config.manifest;
  const env = path ? parseEnv(Buffer.from(await config.text({ path }))) : {};
  requireVariables(workspace, env);
  if (programs.length > 0) await requirePrograms(workspace, programs, env.PATH ?? "");
}

function requireVariables({ poolVariables }: Workspace, env: BundleEnv): void {
  const missing = Object.keys(env).filter(
    (name) => env[name] === null && !isReservedVariable(name) && !poolVariables.has(name),
  );
  if (missing.length === 0) return;
  const flags = missing.map((name) => `--deny env/${name}`).join(" ");
  throw new PromoteError(
    "variable_missing",
    `The pool does not set ${missing.join(", ")}, which the bundle needs. A value that could be a credential never travels. Give it to the pool, with \`env\` or \`envFrom\` under \`pools\` in the chart's values, or push with \`${flags}\`.`,
  );
}

/** `bundlePath` is the settings' PATH, which a leaf has in front of the pod's. */
async function requirePrograms(workspace: Workspace, programs: string[], bundlePath: string) {
  const argv = ["leaf_missing_programs", bundlePath, ...programs];
  const { exitCode, output } = await workspace.call(argv);
  if (exitCode !== 0) throw new PromoteError("sandbox_lost", `Cannot look for programs: ${output}`);
  const missing = output.toString().split("\n").filter(Boolean);
  if (missing.length === 0) return;
  throw new PromoteError(
    "program_missing",
    `The pool's image lacks ${missing.join(", ")}, which the bundle requires.`,
  );
}
