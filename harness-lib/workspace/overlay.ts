import { posix } from "node:path";
import { MiB } from "../../core/bundle/limits.ts";
import type { Manifest } from "../../core/bundle/manifest.ts";
import type { GivenFiles } from "../../core/changes/collect.ts";
import { PromoteError } from "../../core/error.ts";
import type { BundleConfig } from "../leaf/bundle-config.ts";
import type { Workspace } from "./workspace.ts";

const USER = "context/user/";
const PROJECT = "context/project/";
const SCRIPTS = "files/project/";
/** Claude Code alone reads these, so the checkout need not have them. */
const NOT_SCRIPTS = /^\.claude\/(workflows|output-styles)\//;

/** A path in the sandbox, and the path in the leaf's directory at which it is to be found. */
type Placement = [source: string, target: string];

/**
 * Puts the bundle's files where commands and skills name them: under `.claude` in the working
 * directory and in the home. Gives the files of the checkout that had to give way.
 */
export async function overlayBundle(workspace: Workspace, config: BundleConfig): Promise<string[]> {
  const { manifest } = config;
  const inHome = (manifest.namedFiles ?? [])
    .filter((path) => path.startsWith(USER))
    .map((path): Placement => [workspace.locate(path), `home/.claude/${path.slice(USER.length)}`]);
  const pairs = [...inHome, ...placementsInCheckout(workspace, manifest)].flat();
  return pairs.length > 0 ? callOverlay(workspace, ["overlay_place", workspace.dir, ...pairs]) : [];
}

/** Calls a function that places files, and keeps those out of the patch. Gives what they displaced. */
export async function callOverlay(
  workspace: Workspace,
  argv: string[],
  input?: Buffer[],
): Promise<string[]> {
  const options = { input, timeoutMs: 120_000, maxOutputBytes: 64 * MiB };
  const { exitCode, output } = await workspace.call(argv, options);
  const text = output.toString();
  if (exitCode !== 0) {
    const message = `Cannot put the bundle's files in place: ${text.trim().slice(-500)}`;
    throw new PromoteError("checkout_failed", message);
  }
  const after = (prefix: string) =>
    text.split("\n").flatMap((line) => (line.startsWith(prefix) ? line.slice(prefix.length) : []));
  const displaced = after("displaced ");
  for (const path of [...after("placed work/"), ...displaced]) workspace.overlaid.add(path);
  return displaced;
}

/** For the model. It names none of the files, since a stranger may have chosen their names. */
export function displacedNote(files: string[]): string {
  return `Your workflow's own files stand in place of ${files.length} of the repository's, and changes to them are returned apart from your patch. \`git ls-files -t\` marks those with S, and \`git show HEAD:PATH\` gives the repository's version.`;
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
export function placementsInCheckout(workspace: Workspace, manifest: Manifest): Placement[] {
  const named = (manifest.namedFiles ?? [])
    .filter((path) => path.startsWith(`${PROJECT}.claude/`))
    .map((path): Placement => [path, path.slice(PROJECT.length)]);
  const scripts = projectScripts(manifest).map((path): Placement => [SCRIPTS + path, path]);
  const skills = manifest.skills
    .filter(({ source }) => source === "project")
    .map(({ path }) => posix.dirname(path))
    .map((folder): Placement => [folder, `.claude/skills/${posix.basename(folder)}`]);
  return [...named, ...scripts, ...skills].map(([from, to]) => [
    workspace.locate(from),
    `work/${to}`,
  ]);
}

/** What hooks and servers run, by its path in the project. */
export function projectScripts({ claude }: Manifest): string[] {
  return (claude?.files ?? [])
    .filter((path) => path.startsWith(SCRIPTS))
    .map((path) => path.slice(SCRIPTS.length))
    .filter((path) => !NOT_SCRIPTS.test(path));
}
