import type { ModelAccess } from "../../leaf/model-access.ts";
import type { RunningLeaf, Runtime, Turn, TurnRequest } from "../../leaf/runtime.ts";
import type { Secrets } from "../../workspace/mask.ts";
import { converse } from "./converse.ts";
import { CLAUDE_FEATURES } from "./features.ts";
import { FINDINGS_SERVER } from "./findings.ts";
import { launchFor } from "./launch.ts";
import { layOut } from "./layout/lay-out.ts";
import { userMessage } from "./messages.ts";
import { ClaudeProcess } from "./process.ts";
import { Session } from "./session.ts";
import { startUp } from "./start-up.ts";

/** Runs the real Claude Code in the leaf's pod. It reaches its models only through `ModelAccess`. */
export class ClaudeRuntime implements Runtime {
  readonly name = "claude";
  readonly features = CLAUDE_FEATURES;
  readonly secrets: Secrets;
  readonly #models: ModelAccess;

  constructor(models: ModelAccess) {
    this.#models = models;
    this.secrets = models.secrets;
  }

  plan(request: TurnRequest): Turn {
    const { envelope, entry } = request;
    const model = this.#models.resolve(envelope.model);
    const name = entry?.definition.name;
    const prompt = entry ? `/${name} ${envelope.arguments ?? ""}`.trim() : (envelope.prompt ?? "");
    return async (leaf) => {
      using grant = this.#models.grant(leaf, [model]);
      const layout = await layOut(leaf, request);
      await leaf.workspace.begin();
      const args = ["--model", model, "--max-turns", String(leaf.maxTurns)];
      const process = await ClaudeProcess.start(
        leaf.workspace,
        launchFor(leaf, layout, args, grant),
      );
      try {
        const session = new Session(leaf, process);
        await startUp(session, FINDINGS_SERVER, { ...layout.expected, entry: name });
        return await converse(session, userMessage(prompt), grant);
      } catch (error) {
        await process.kill();
        throw error;
      }
    };
  }

  async checkStart(leaf: RunningLeaf, request: TurnRequest): Promise<void> {
    const layout = await layOut(leaf, request);
    const process = await ClaudeProcess.start(
      leaf.workspace,
      launchFor(leaf, layout, [], NO_MODEL),
    );
    try {
      await startUp(new Session(leaf, process), {}, layout.expected);
    } finally {
      await process.kill();
    }
  }
}

/** Nothing listens on this port, so a start check could not call a model if it tried. */
const NO_MODEL = { token: "none", variables: { ANTHROPIC_BASE_URL: "http://127.0.0.1:1" } };
