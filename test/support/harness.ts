import { BlockList } from "node:net";
import { networkInterfaces } from "node:os";
import { afterAll, beforeAll } from "vitest";
import type { HarnessClient } from "../../core/leaf/client.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import { type ScriptedModel, startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { useNamespace } from "./cluster.ts";
import { output } from "./run.ts";

export const MODEL_KEY = "made-up-model-key";

/** Where a test's own server must listen, and the name by which pods then reach it. */
export async function hostForPods() {
  const path = '{.items[0].status.addresses[?(@.type=="InternalIP")].address}';
  const [node] = (await output("kubectl", ["get", "nodes", "-o", `jsonpath=${path}`])).split(" ");
  const own = Object.values(networkInterfaces())
    .flat()
    .find(({ family, address, cidr }) => {
      const subnet = new BlockList();
      if (family === "IPv4") subnet.addSubnet(address, Number(cidr.split("/")[1]));
      return subnet.check(node);
    });
  // Docker Desktop keeps the nodes in a virtual machine.
  return { listen: own?.address ?? "127.0.0.1", name: own?.address ?? "host.docker.internal" };
}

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
    const host = await hostForPods();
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
