import type { ModelGrant } from "../../leaf/model-access.ts";
import type { RunningLeaf } from "../../leaf/runtime.ts";
import type { PermissionMode } from "./choices.ts";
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
  // Otherwise `bypassPermissions` tells the model to edit with Bash, past the hooks on Edit and Write.
  CLAUDE_CODE_THRIFTY_SONIC: "0",
};

/** In a pool's environment, these would take the place of the gateway, or of the bundle. */
const OVERRIDING =
  /^(ANTHROPIC_(API_KEY|AUTH_TOKEN)|CLAUDE_CODE_OAUTH_TOKEN|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_\w+)|CLAUDE_CONFIG_DIR)$/;

/** Nothing listens on this port, so a start check could not call a model if it tried. */
export const NO_MODEL = { token: "none", variables: { ANTHROPIC_BASE_URL: "http://127.0.0.1:1" } };

interface LaunchParts {
  layout: Layout;
  mode: PermissionMode;
  args: string[];
  grant: Pick<ModelGrant, "token" | "variables">;
}

/** Puts together the protocol's flags and variables, the turn's, the layout's and the gateway's. */
export function launchFor(leaf: RunningLeaf, { layout, mode, args, grant }: LaunchParts): Launch {
  const withheld = [...leaf.workspace.poolVariables.keys()].filter((name) => OVERRIDING.test(name));
  for (const name of withheld) {
    const message = `The pool's ${name} does not reach this leaf, since Claude Code would act on it.`;
    leaf.emit({ type: "notice", message });
  }
  const { ANTHROPIC_BASE_URL, ANTHROPIC_BEDROCK_BASE_URL } = grant.variables;
  return {
    args: [...PROTOCOL, `--permission-mode=${mode}`, ...args, ...layout.args],
    variables: { ...layout.variables, ...VARIABLES, ...grant.variables },
    withheld,
    token: grant.token,
    gatewayHost: URL.parse(ANTHROPIC_BASE_URL ?? ANTHROPIC_BEDROCK_BASE_URL ?? "")?.hostname ?? "",
  };
}
