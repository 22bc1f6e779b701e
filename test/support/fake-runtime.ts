import { PromoteError } from "../../core/error.ts";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { Secrets } from "../../harness-lib/workspace/mask.ts";

/**
 * A runtime with no model. It runs a prompt of the form `$ COMMAND` in the workspace, and answers
 * with the output or else with the prompt. `turns` has each prompt that has come as far as its answer,
 * which waits for `hold`.
 */
export function fakeRuntime(features = []) {
  const runtime = {
    name: "fake",
    features,
    secrets: new Secrets(),
    turns: [] as string[],
    hold: undefined as Promise<unknown> | undefined,
    async checkStart() {},
    plan({ envelope, entry }) {
      if (envelope.model) throw new PromoteError("model_not_configured", `No ${envelope.model}.`);
      const prompt = entry?.body ?? envelope.prompt;
      return async ({ workspace, spend, signal }) => {
        const ran = prompt.startsWith("$ ") ? await workspace.run(prompt.slice(2)) : undefined;
        spend({ ...NO_USAGE, turns: 1 });
        runtime.turns.push(prompt);
        const stopped = new Promise((resolve) => signal.addEventListener("abort", resolve));
        if (!signal.aborted) await Promise.race([runtime.hold, stopped]);
        signal.throwIfAborted();
        return ran?.output ?? prompt;
      };
    },
  };
  return runtime;
}
