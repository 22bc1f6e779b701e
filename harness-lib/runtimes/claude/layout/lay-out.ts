import type { Manifest } from "../../../../core/bundle/manifest.ts";
import { FOLDER_MARK } from "../../../../core/bundle/paths.ts";
import { library } from "../../../../core/sandbox/leaf-shell.ts";
import type { RunningLeaf, TurnRequest } from "../../../leaf/runtime.ts";
import { gatherInstructions, placeOf } from "../../../workspace/instructions/gather.ts";
import {
  callOverlay,
  displacedNote,
  placementsInCheckout,
  projectScripts,
} from "../../../workspace/overlay.ts";
import { VARIABLES_FILE, variablesOf } from "../../../workspace/variables.ts";
import { overruledEntry } from "../choices.ts";
import { placeDefinitions } from "./definitions.ts";
import { placeInstructions } from "./instructions.ts";
import { placePlugins } from "./plugins.ts";
import { placeSettings } from "./settings.ts";
import { SCOPES, SHELL, type Site, STAND_IN } from "./site.ts";
import { LeafTree } from "./tree.ts";

const APPENDED = "run/appended.md";
const SHELL_SCRIPT = library("claude-shell.sh");

/** How to start Claude Code in a leaf, as far as configuration, hooks and instructions go. */
export interface Layout {
  args: string[];
  /** Beside those that `leaf_enter` sets. The settings' `env` is in the leaf's `run/variables`. */
  variables: Record<string, string>;
  /** What must have loaded, by the names in Claude Code's `init` message. */
  expected: { plugins: string[]; mcpServers: string[] };
  /** Whether it has a guard that cannot be made to refuse a call when it gives no verdict. */
  hasModelGuards: boolean;
}

/**
 * Puts a bundle where Claude Code finds it, in one call to the pod. The user's scope goes to the
 * leaf's home. The project's goes to a folder that stands in for the checkout, so that nothing of a
 * pull request's configuration loads.
 */
export async function layOut(leaf: RunningLeaf, request: TurnRequest): Promise<Layout> {
  const { workspace } = leaf;
  const { config } = request;
  if (!config) throw new TypeError("Claude Code runs only leaves that have a bundle.");
  const { manifest } = config;
  const tree = new LeafTree();
  const site: Site = {
    workspace,
    config,
    tree,
    overruled: overruledEntry(request),
    scripts: projectScripts(manifest).filter((path) => !path.endsWith(`/${FOLDER_MARK}`)),
    hasModelGuards: false,
  };
  const standIn = `${workspace.dir}/${STAND_IN}`;

  placeFiles(site);
  const importsFromHome = placeInstructions(await gatherInstructions(workspace, request), tree);
  const plugins = await placePlugins(site, await placeDefinitions(site));
  const servers = await serversOf(site);
  tree.writeJson("layout/settings.json", await placeSettings(site));
  tree.writeJson("home/.claude.json", trustIn([standIn, workspace.cwd], importsFromHome));
  tree.write(SHELL, SHELL_SCRIPT, true);
  tree.write("layout/scripts", site.scripts.map((path) => `${path}\n`).join(""));
  tree.write(VARIABLES_FILE, (await variablesOf(config, leaf.emit)).script);
  const fragments = await Promise.all(
    manifest.appendSystemPrompt.map((path) => config.text({ path })),
  );
  fragments.push(...(leaf.notes ?? []));
  tree.write(APPENDED, fragments.join("\n\n"));

  const { copies, tar } = tree.pack();
  const pairs = [...copies, ...placementsInCheckout(workspace, manifest)].flat();
  const argv = ["overlay_lay_out", workspace.dir, String(copies.length), ...pairs];
  const displaced = await callOverlay(workspace, argv, tar);
  if (displaced.length > 0) {
    fragments.push(displacedNote(displaced));
    const input = [Buffer.from(fragments.join("\n\n"))];
    await callOverlay(workspace, ["leaf_write", `${workspace.dir}/${APPENDED}`], input);
  }

  const { systemPrompt } = manifest;
  return {
    args: [
      ...["--checkout-stand-in", workspace.cwd, standIn],
      `--project-config-root=${standIn}`,
      `--settings=${workspace.dir}/layout/settings.json`,
      ...servers.args,
      ...plugins.map((folder) => `--plugin-dir=${folder}`),
      ...(systemPrompt ? [`--system-prompt-file=${workspace.locate(systemPrompt)}`] : []),
      ...(fragments.length > 0 ? [`--append-system-prompt-file=${workspace.dir}/${APPENDED}`] : []),
    ],
    variables: {
      CLAUDE_CODE_REPOSITORY_HOOKS_IN_CHECKOUT: "1",
      CLAUDE_CODE_SHELL_PREFIX: `${workspace.dir}/${SHELL}`,
    },
    expected: { plugins: pluginNames(manifest), mcpServers: servers.names },
    hasModelGuards: site.hasModelGuards,
  };
}

/** Scripts, saved workflows and output styles, and the files that definitions name. */
function placeFiles({ workspace, config, tree }: Site): void {
  const { claude, namedFiles } = config.manifest;
  const folders = { "files/user": SCOPES.user, "files/project": STAND_IN };
  for (const [folder, target] of Object.entries(folders)) {
    const paths = claude?.files.filter((path) => path.startsWith(`${folder}/`)) ?? [];
    const contents = paths.map((path) => path.slice(folder.length + 1));
    if (paths.length > 0) tree.copy(workspace.locate(folder), target, contents);
  }
  const named = new Set(namedFiles);
  for (const path of config.streamedParts?.flatMap(({ paths }) => paths) ?? [])
    if (named.has(path)) tree.copyFile(workspace.locate(path), placeOf(path));
  for (const { path, data, executable } of config.privateFiles)
    if (named.has(path)) tree.write(placeOf(path), data, executable);
}

/** Claude Code waits for the servers of this flag, runs them in the checkout, and needs no approval. */
async function serversOf({ workspace, config }: Site) {
  const path = config.manifest.claude?.mcpServers;
  if (!path) return { args: [], names: [] };
  const { mcpServers = {} } = JSON.parse(await config.text({ path }));
  return { args: [`--mcp-config=${workspace.locate(path)}`], names: Object.keys(mcpServers) };
}

/** Without trust, the hooks of the project's agents and its allow rules are passed over. */
function trustIn(folders: string[], importsFromHome: boolean) {
  const trust = {
    hasTrustDialogAccepted: true,
    hasClaudeMdExternalIncludesApproved: importsFromHome,
  };
  return { projects: Object.fromEntries(folders.map((folder) => [folder, trust])) };
}

function pluginNames({ claude }: Manifest): string[] {
  return claude?.plugins.map(({ name }) => name) ?? [];
}
