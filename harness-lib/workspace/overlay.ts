import { posix } from "node:path";
import type { GivenFiles } from "../../core/changes/collect.ts";
import { PromoteError } from "../../core/error.ts";
import type { BundleConfig } from "../leaf/bundle-config.ts";
import type { Workspace } from "./workspace.ts";

const USER = "context/user/";
const PROJECT = "context/project/";

/** A path in the bundle, and the path in the leaf's directory at which it is to be found. */
type Placement = [source: string, target: string];

/**
 * Puts the bundle's files where commands and skills name them: under `.claude` in the working
 * directory and in the home. Gives the files of the checkout that had to give way.
 */
export async function overlayBundle(workspace: Workspace, config: BundleConfig): Promise<string[]> {
  const pairs = placementsOf(config).flatMap(([from, to]) => [workspace.locate(from), to]);
  if (pairs.length === 0) return [];
  const argv = ["overlay_place", workspace.dir, ...pairs];
  const { exitCode, output } = await workspace.call(argv, { timeoutMs: 120_000 });
  const text = output.toString();
  if (exitCode !== 0) {
    const message = `Cannot put the bundle's files in .claude: ${text.trim().slice(-500)}`;
    throw new PromoteError("checkout_failed", message);
  }
  const after = (prefix: string) =>
    text.split("\n").flatMap((line) => (line.startsWith(prefix) ? line.slice(prefix.length) : []));
  const displaced = after("displaced ");
  workspace.overlaid = new Set([...after("placed work/"), ...displaced]);
  return displaced;
}

/** Where the bundle's files stand in the checkout, and what the leaf has changed or made there. */
export async function inspectOverlay(workspace: Workspace): Promise<GivenFiles | undefined> {
  if (workspace.overlaid.size === 0) return undefined;
  const { exitCode, output } = await workspace.call(["overlay_changed", workspace.dir]);
  if (exitCode !== 0) {
    const message = `Cannot tell what changed in .claude: ${output.toString().trim().slice(-500)}`;
    throw new PromoteError("checkout_failed", message);
  }
  return {
    paths: [...workspace.overlaid],
    changed: output.toString().split("\n").filter(Boolean),
    originals: `${workspace.dir}/run/given`,
  };
}

/** Files come before the skills, whose folders are linked and so cannot take any. */
function placementsOf({ manifest }: BundleConfig): Placement[] {
  const { namedFiles = [] } = manifest;
  const inHome = namedFiles
    .filter((path) => path.startsWith(USER))
    .map((path): Placement => [path, `home/.claude/${path.slice(USER.length)}`]);
  const inProject = namedFiles
    .filter((path) => path.startsWith(`${PROJECT}.claude/`))
    .map((path): Placement => [path, `work/${path.slice(PROJECT.length)}`]);
  const skills = manifest.skills
    .filter(({ source }) => source === "project")
    .map(({ path }) => posix.dirname(path))
    .map((folder): Placement => [folder, `work/.claude/skills/${posix.basename(folder)}`]);
  return [...inHome, ...inProject, ...skills];
}
