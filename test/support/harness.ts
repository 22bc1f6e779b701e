import { afterAll, beforeAll } from "vitest";
import type { HarnessClient } from "../../core/leaf/client.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import { hostForPods } from "../../scripts/host-for-pods.ts";
import { type ScriptedModel, startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { useNamespace } from "./cluster.ts";

export const MODEL_KEY = "made-up-model-key";

/**
 * A release with a harness, whose model is a script in this process: set `release.model.script`.
 * A model call costs $0.00045. `values` may be a function, which runs once the namespace exists.
 */
export function useHarness(prefix: string, values = {}, listen = {}) {
  const release = Object.assign(useNamespace(prefix), {
    model: undefined as ScriptedModel,
    /** The model's URL, as pods reach it. */
    modelUrl: "",
    client: undefined as HarnessClient,

    /** Submits a leaf and waits for its result. */
    async leaf(envelope: object) {
      const sessionId = crypto.randomUUID();
      const submitted = await release.client.submit({ sessionId, kind: "prompt", ...envelope });
      return release.client.wait(submitted.sessionId);
    },
  });
  beforeAll(async () => {
    const host = hostForPods();
    const given = typeof values === "function" ? await values(host) : values;
    release.model = await startScriptedModel(() => "Done.", { host: host.listen, ...listen });
    await release.kubectl(
      "create",
      "secret",
      "generic",
      "model",
      `--from-literal=apiKey=${MODEL_KEY}`,
    );
    release.modelUrl = release.model.url.replace(host.listen, host.name);
    const price = { input: 3, output: 15 };
    await release.install({
      networkPolicies: false,
      ...given,
      harness: { replicas: 1, drainSeconds: 0, ...given.harness },
      model: {
        baseUrl: release.modelUrl,
        existingSecret: "model",
        aliases: { haiku: "small", sonnet: "medium", opus: "large" },
        prices: { small: price, medium: price, large: price },
        ...given.model,
      },
    });
    release.client = await openHarness(release.api);
  });
  afterAll(async () => {
    release.client?.close();
    await release.model?.close();
  });
  return release;
}
