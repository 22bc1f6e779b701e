import { PromoteError } from "../../core/error.ts";
import type { AgentOptions, Harness } from "../api.ts";
import { checkBilling } from "../billing.ts";
import type { Spawner } from "../spawners/spawner.ts";
import type { Run } from "./run.ts";

const PROBE_MS = 15_000;

/** Clears each harness once, when the first agent that is not replayed needs it. */
export class Harnesses {
  readonly #run: Run;
  readonly #cleared = new Map<Harness, Promise<void>>();

  constructor(run: Run) {
    this.#run = run;
  }

  /** Refuses at once what can be refused without a probe, and starts the probe. */
  request(harness: Harness, options: AgentOptions): Spawner {
    const { spawners, limits } = this.#run.plan;
    const spawner = spawners[harness];
    if (!spawner && harness !== "leaf") {
      const message = `An agent asks for ${harness}, and a run in the cluster has only leaves.`;
      throw new PromoteError("option_unsupported", message);
    }
    if (!spawner) {
      throw new PromoteError("usage", "An agent asks for a leaf, and the run has no bundle.", {
        hint: "Pass --bundle NAME.",
      });
    }
    const refused = spawner.unsupported.find((name) => options[name] !== undefined);
    if (refused) throw new PromoteError("option_unsupported", `${harness} has no ${refused}.`);
    const { script, options: runOptions } = this.#run.plan;
    const expectsProject = script.expectsProject || options.isolation !== undefined;
    if (!spawner.local && !options.repoUrl && expectsProject && runOptions?.checkout !== false) {
      const cause = script.expectsProject
        ? "A Claude Code script expects its agents to work in the project"
        : "An agent asks for a worktree of the project";
      throw new PromoteError("checkout_missing", `${cause}, and a leaf starts in an empty folder.`);
    }
    if (limits.maxCostUsd !== undefined && !spawner.reportsCost) {
      throw new PromoteError("cost_unreported", `${harness} reports no cost for --max-cost.`);
    }
    if (!this.#cleared.has(harness)) {
      const clearing = this.#clear(harness, spawner).catch((error) => this.#run.fail(error));
      this.#cleared.set(harness, this.#run.track(clearing));
    }
    return spawner;
  }

  /** Waits for every probe, so that one harness's refusal also stops its siblings on another. */
  async cleared(): Promise<void> {
    await Promise.resolve();
    await Promise.all(this.#cleared.values());
  }

  async #clear(harness: Harness, spawner: Spawner): Promise<void> {
    const { plan, signal } = this.#run;
    const [credentials, tokens] = await Promise.all([
      spawner.probe(AbortSignal.any([signal, AbortSignal.timeout(PROBE_MS)])),
      plan.instructionTokens(harness),
    ]);
    if (signal.aborted) return;
    const billing = checkBilling(harness, credentials, plan.billing);
    const load = tokens === undefined ? "an unknown number of" : `about ${tokens}`;
    this.#run.log(
      "notice",
      `${harness}: ${billing}; each agent loads ${load} tokens of your instructions`,
    );
  }
}
