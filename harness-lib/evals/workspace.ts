import { posix } from "node:path";
import { MiB } from "../../core/bundle/limits.ts";
import { encodeEntries, TAR_END } from "../../core/bundle/tar.ts";
import { PromoteError } from "../../core/error.ts";
import type { LeafCallOptions } from "../../core/sandbox/leaf-shell.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { LoadedCase } from "./load-case.ts";

const SCAFFOLD_SECONDS = 120;
const MAX_LISTING_BYTES = 32 * MiB;

/** Runs the case's script in the empty working directory. Its fixtures are there only meanwhile. */
export async function runScaffold(workspace: Workspace, evalCase: LoadedCase): Promise<void> {
  if (!evalCase.scaffoldScript) return;
  const input = [encodeEntries(await evalCase.fixtures()), TAR_END];
  await call(workspace, ["evals_unpack"], { input });
  const script = `${workspace.dir}/fixtures/${evalCase.path}/${evalCase.scaffoldScript}`;
  const { exitCode, output } = await workspace.run('exec bash "$1"', {
    args: [script],
    timeoutSeconds: SCAFFOLD_SECONDS,
  });
  if (exitCode !== 0) {
    const message = `${evalCase.scaffoldScript} exited with ${exitCode}: ${output.trim().slice(-500)}`;
    throw new PromoteError("scaffold_failed", message);
  }
  await call(workspace, ["evals_remove_fixtures"]);
  await refuseCopyOfCase(workspace, evalCase);
}

/** A scaffold that clones the project would hand the leaf its graders. */
async function refuseCopyOfCase(workspace: Workspace, { path, scaffoldScript }: LoadedCase) {
  const [top] = (await call(workspace, ["evals_find_copy", `.claude/${path}`])).split("\n");
  if (!top) return;
  throw new PromoteError(
    "scaffold_failed",
    `${scaffoldScript} left .claude/${path} in ${top} or its git history, where the leaf could read its graders. Have it run \`rm -rf .git .claude/evals\` there, and then \`git init\` if the case needs git.`,
  );
}

/** The files of the working directory, without git's own. */
export async function listFiles(workspace: Workspace): Promise<string[]> {
  const output = await call(workspace, ["evals_list"], { maxOutputBytes: MAX_LISTING_BYTES });
  return output
    .split("\0")
    .slice(0, -1)
    .map((path) => path.slice("./".length));
}

/** The bundle's own files in `.claude` come after the scaffold, and are not the run's. */
export async function filesCreatedSince(workspace: Workspace, before: Set<string>) {
  const given = [...workspace.overlaid].map((path) => `${path}/`);
  const isGiven = (path: string) => given.some((folder) => `${path}/`.startsWith(folder));
  return (await listFiles(workspace)).filter((path) => !before.has(path) && !isGiven(path)).sort();
}

export async function stopProcesses(workspace: Workspace): Promise<void> {
  await workspace.call(["leaf_kill", `${posix.basename(workspace.dir)}.`]);
}

async function call(
  workspace: Workspace,
  [name = "", ...args]: string[],
  options?: LeafCallOptions,
) {
  const { exitCode, output } = await workspace.call([name, workspace.dir, ...args], options);
  if (exitCode === 0) return output.toString();
  throw new PromoteError("sandbox_lost", `${name} failed: ${output.subarray(0, 300)}`);
}
