import { findEntry } from "../../../core/bundle/manifest.ts";
import type { ModelAccess } from "../../leaf/model-access.ts";
import { DEFAULT_LIMITS } from "../../leaf/run.ts";
import type { RunningLeaf, Runtime, Turn, TurnRequest } from "../../leaf/runtime.ts";
import type { Secrets } from "../../workspace/mask.ts";
import { argsFor, choose, modeOf } from "./choices.ts";
import { converse, preload } from "./converse.ts";
import { CLAUDE_FEATURES } from "./features.ts";
import { FINDINGS_SERVER } from "./findings.ts";
import { guardsFor, hooksFor } from "./guards.ts";
import { setUpHistory } from "./history.ts";
import { launchFor, NO_MODEL } from "./launch.ts";
import { layOut } from "./layout/lay-out.ts";
import { userMessage } from "./messages.ts";
import { ClaudeProcess } from "./process.ts";
import { preloadsFor, promptOf } from "./prompt.ts";
import { Session } from "./session.ts";
import { settingsOf } from "./settings.ts";
import { startUp } from "./start-up.ts";

export interface ClaudeOptions {
  /** The longest wait for commands that the model leaves running. A third of the leaf's time if that is less. */
  backgroundSeconds?: number;
}

/** Runs the real Claude Code in the leaf's pod. It reaches its models only through `ModelAccess`. */
export class ClaudeRuntime implements Runtime {
  readonly name = "claude";
  readonly features = CLAUDE_FEATURES;
  readonly #models: ModelAccess;
  readonly #backgroundSeconds: number;

  constructor(models: ModelAccess, { backgroundSeconds = 600 }: ClaudeOptions = {}) {
    this.#models = models;
    this.#backgroundSeconds = backgroundSeconds;
  }

  get secrets(): Secrets {
    return this.#models.secrets;
  }

  plan(request: TurnRequest): Turn {
    const { envelope, config, entry } = request;
    const settings = settingsOf(config);
    const choices = choose(request, settings, this.#models);
    const { mode, agent } = choices;
    const prompt = userMessage(promptOf(request));
    const { timeoutSeconds = DEFAULT_LIMITS.timeoutSeconds } = envelope;
    const backgroundSeconds = Math.min(this.#backgroundSeconds, Math.ceil(timeoutSeconds / 3));
    return async (leaf) => {
      for (const message of choices.notices) leaf.emit({ type: "notice", message });
      const layout = await layOut(leaf, request);
      // Hooks and servers run as soon as Claude Code starts.
      await leaf.workspace.begin();
      using grant = this.#models.grant(leaf, choices.models);
      const args = [
        ...argsFor(request, choices, leaf.maxTurns, grant),
        ...(await setUpHistory(leaf)),
      ];
      const launch = launchFor(leaf, { layout, mode, args, grant });
      await using process = await ClaudeProcess.start(leaf.workspace, launch);
      const guards = guardsFor(leaf, request, settings);
      const session = new Session(leaf, process, guards);
      await startUp(
        session,
        { ...FINDINGS_SERVER, ...hooksFor(guards) },
        {
          ...layout.expected,
          mode,
          entry: entry?.definition.name,
          agent: agent?.name ?? settings.agent,
        },
      );
      for (const message of await preloadsFor(leaf, request, agent))
        await preload(session, message);
      return await converse(
        { leaf, session, grant, backgroundSeconds, hasModelGuards: layout.hasModelGuards },
        prompt,
      );
    };
  }

  async checkStart(leaf: RunningLeaf, request: TurnRequest): Promise<void> {
    const { manifest } = request.config ?? {};
    const settings = settingsOf(request.config);
    const mode = modeOf(settings);
    const layout = await layOut(leaf, request);
    const launch = launchFor(leaf, { layout, mode, args: [], grant: NO_MODEL });
    await using process = await ClaudeProcess.start(leaf.workspace, launch);
    const entry = manifest?.entry && findEntry(manifest, manifest.entry)?.name;
    const expected = { ...layout.expected, mode, entry, agent: settings.agent };
    await startUp(new Session(leaf, process), {}, expected);
  }
}
