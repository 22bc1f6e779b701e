import type { RunningLeaf, TurnRequest } from "../../../leaf/runtime.ts";
import { overlayBundle } from "../../../workspace/overlay.ts";
import { setVariables } from "../../../workspace/variables.ts";

/** How to start Claude Code in a leaf, as far as configuration, hooks and instructions go. */
export interface Layout {
  args: string[];
  /** Beside those that `leaf_enter` sets. The settings' `env` is in the leaf's `run/variables`. */
  variables: Record<string, string>;
  /** What must have loaded, by the names in Claude Code's `init` message. */
  expected: { plugins: string[]; mcpServers: string[] };
}

/** Puts a bundle where Claude Code finds it, and keeps the checkout's configuration out. */
export async function layOut(leaf: RunningLeaf, { config }: TurnRequest): Promise<Layout> {
  const { workspace } = leaf;
  if (config) await setVariables(workspace, config, leaf.emit);
  if (config) await overlayBundle(workspace, config);
  const plugins = config?.manifest.claude?.plugins.map(({ name }) => name) ?? [];
  const settings = { claudeMdExcludes: [`${workspace.cwd}/**`], disableAllHooks: false };
  return {
    args: [
      ...["--project-config-root", workspace.dir, "--settings", JSON.stringify(settings)],
      ...plugins.flatMap((name) => ["--plugin-dir", workspace.locate(`plugins/${name}`)]),
    ],
    variables: {},
    expected: { plugins, mcpServers: [] },
  };
}
