import { ruleListsIn } from "../../../core/bundle/rule-files.ts";
import { PermissionRules } from "../../../core/claude/permissions.ts";
import type { RunningLeaf, Runtime, Turn, TurnRequest } from "../../leaf/runtime.ts";
import type { Secrets } from "../../workspace/mask.ts";
import { overlayBundle } from "../../workspace/overlay.ts";
import { setVariables } from "../../workspace/variables.ts";
import { agentsOf, findAgent } from "./agents.ts";
import { converse } from "./converse.ts";
import { expandEntry } from "./entry/expand.ts";
import { PI_FEATURES } from "./features.ts";
import { loadInstructions } from "./instructions.ts";
import type { LeafContext } from "./leaf-context.ts";
import { type ModelSettings, Models } from "./models.ts";

/** Runs the model loop in this process, on Pi, and only the tools in the pod. */
export class PiRuntime implements Runtime {
  readonly name = "pi";
  readonly features = PI_FEATURES;
  readonly secrets: Secrets;
  readonly #models: Models;

  private constructor(models: Models) {
    this.#models = models;
    this.secrets = models.secrets;
  }

  /** Takes the chart's `model` values, with the key as `apiKey`. */
  static async create(settings: ModelSettings): Promise<PiRuntime> {
    return new PiRuntime(await Models.create(settings));
  }

  plan(request: TurnRequest): Turn {
    const { envelope, config, entry } = request;
    const agent = envelope.agentType
      ? findAgent(agentsOf(config?.manifest), envelope.agentType)
      : undefined;
    const asked = [envelope.model, entry?.definition.model, agent?.model];
    const model = this.#models.resolve(asked.find((name) => name && name !== "inherit"));
    return async (running) => {
      const leaf = await this.#enter(running, request);
      const prompt = entry
        ? await expandEntry(entry.definition, entry.body, envelope.arguments ?? "", leaf)
        : (envelope.prompt ?? "");
      return converse(leaf, { prompt, model, agent, depth: 0 });
    };
  }

  async #enter(running: RunningLeaf, { envelope, config }: TurnRequest): Promise<LeafContext> {
    const { workspace, memory } = running;
    if (config) await setVariables(workspace, config, running.emit);
    if (config) await overlayBundle(workspace, config);
    return {
      ...running,
      sessionId: envelope.sessionId,
      config,
      models: this.#models,
      denied: new PermissionRules(
        ruleListsIn(config?.privateFiles, config?.manifest.askRules),
        workspace,
      ),
      instructions: await loadInstructions(config, memory, workspace),
      subagents: envelope.subagents ?? true,
      tools: envelope.tools !== false,
    };
  }
}
