import type { ModelGrant } from "../../leaf/model-access.ts";
import type { RunningLeaf } from "../../leaf/runtime.ts";
import type { Layout } from "./layout/lay-out.ts";
import type { Launch } from "./process.ts";

const PROTOCOL = [
  "--print",
  "--input-format=stream-json",
  "--output-format=stream-json",
  "--verbose",
  "--include-hook-events",
  "--forward-subagent-text",
];

const VARIABLES = {
  CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR: "3",
  // Otherwise a settings file could name another provider, and send requests past the gateway.
  CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST: "1",
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS: "1",
  // Otherwise it refuses to run unattended in a pod whose user is root.
  IS_SANDBOX: "1",
};

/** In a pool's environment, these would take the place of the gateway, or of the bundle. */
const OVERRIDING =
  /^(ANTHROPIC_(API_KEY|AUTH_TOKEN)|CLAUDE_CODE_OAUTH_TOKEN|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_\w+)|CLAUDE_CONFIG_DIR)$/;

/** Puts together the protocol's flags and variables, the layout's, the gateway's and `args`. */
export function launchFor(
  leaf: RunningLeaf,
  layout: Layout,
  args: string[],
  { token, variables }: Pick<ModelGrant, "token" | "variables">,
): Launch {
  const withheld = [...leaf.workspace.poolVariables.keys()].filter((name) => OVERRIDING.test(name));
  for (const name of withheld) {
    const message = `The pool's ${name} is not set in this leaf, since Claude Code would act on it.`;
    leaf.emit({ type: "notice", message });
  }
  return {
    args: [...PROTOCOL, "--permission-mode=bypassPermissions", ...args, ...layout.args],
    variables: { ...layout.variables, ...VARIABLES, ...variables },
    withheld,
    token,
  };
}
