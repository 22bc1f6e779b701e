import { ruleListsIn } from "../../../core/bundle/rule-files.ts";
import { PermissionRules } from "../../../core/claude/permissions.ts";
import { withheldTools } from "../../../core/evals/tools.ts";
import { agentsOf, findAgent } from "../../leaf/agents.ts";
import { PLAN_MODE_NOTICE } from "../../leaf/plan-mode.ts";
import type { Judge, RunningLeaf, Runtime, Turn, TurnRequest } from "../../leaf/runtime.ts";
import type { Secrets } from "../../workspace/mask.ts";
import { overlayBundle } from "../../workspace/overlay.ts";
import { setVariables } from "../../workspace/variables.ts";
import { Conversation } from "./conversation.ts";
import { converse } from "./converse.ts";
import { loadEntry } from "./entry/load.ts";
import { PI_FEATURES } from "./features.ts";
import { loadInstructions } from "./instructions.ts";
import { judgeWith } from "./judge.ts";
import type { LeafContext } from "./leaf-context.ts";
import { type ModelSettings, Models } from "./models.ts";

/** Runs the model loop in this process, on Pi, and only the tools in the pod. */
export class PiRuntime implements Runtime {
  readonly name = "pi";
  readonly features = PI_FEATURES;
  readonly judge: Judge;
  /** The gateway takes the same, so that a name or a price means one thing on both runtimes. */
  readonly models: Models;

  private constructor(models: Models) {
    this.models = models;
    this.judge = judgeWith(models);
  }

  /** Takes the chart's `model` values, with the key as `apiKey`. */
  static async create(settings: ModelSettings): Promise<PiRuntime> {
    return new PiRuntime(await Models.create(settings));
  }

  get secrets(): Secrets {
    return this.models.secrets;
  }

  plan(request: TurnRequest): Turn {
    const { envelope, config, entry } = request;
    const agent = envelope.agentType
      ? findAgent(agentsOf(config?.manifest), envelope.agentType)
      : undefined;
    const asked = [envelope.model, entry?.definition.model, agent?.model];
    const model = this.models.resolve(asked.find((name) => name && name !== "inherit"));
    const effort = envelope.effort ?? agent?.definition?.effort ?? config?.manifest.effort;
    return async (running) => {
      const leaf = await this.#enter(running, request);
      const conversation = new Conversation(leaf, { model, effort, agent });
      if (conversation.isPlanning) conversation.notify(PLAN_MODE_NOTICE);
      const prompt = entry
        ? await loadEntry(
            leaf,
            conversation,
            entry.definition,
            entry.body,
            envelope.arguments ?? "",
          )
        : (envelope.prompt ?? "");
      return converse(leaf, conversation, prompt);
    };
  }

  async checkStart(leaf: RunningLeaf, request: TurnRequest): Promise<void> {
    await this.#enter(leaf, request);
  }

  async #enter(running: RunningLeaf, request: TurnRequest): Promise<LeafContext> {
    const { envelope, config, allowedTools } = request;
    const { workspace, memory } = running;
    const variables = config ? await setVariables(workspace, config, running.emit) : {};
    const displaced = config ? await overlayBundle(workspace, config) : [];
    const rules = ruleListsIn(config?.privateFiles, config?.manifest.askRules);
    const restrictions = config?.manifest.restrictions ?? [];
    const confinement = {
      Read: restrictions.includes("confined-reads") ? workspace.ownFolders : undefined,
      Edit: restrictions.includes("confined-writes") ? workspace.ownFolders : undefined,
    };
    const denied = new PermissionRules(rules, workspace, confinement);
    const leaf: LeafContext = {
      ...running,
      sessionId: envelope.sessionId,
      config,
      variables,
      displaced,
      restrictions,
      models: this.models,
      denied,
      forbid(more) {
        rules.push({ kind: "deny", rules: more });
        leaf.denied = new PermissionRules(rules, workspace, confinement);
      },
      instructions: await loadInstructions(request, memory, workspace, denied),
      subagents: envelope.subagents ?? true,
      tools: envelope.tools !== false,
      withheld: allowedTools ? withheldTools(allowedTools) : [],
    };
    return leaf;
  }
}
