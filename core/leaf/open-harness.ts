import type { Duplex } from "node:stream";
import type { V1Pod } from "@kubernetes/client-node";
import { hasKind, messageOf, PromoteError } from "../error.ts";
import { readInstallation, readSecret } from "../installation.ts";
import type { KubeApi } from "../kube/api.ts";
import { connectToPod } from "../kube/pod-stream.ts";
import { podsOf } from "../kube/pods.ts";
import { whoAmI } from "../kube/who-am-i.ts";
import { whyNotReady } from "../sandbox/pod.ts";
import { HarnessClient } from "./client.ts";

const SELECTOR = "app.kubernetes.io/name=promote,app.kubernetes.io/component=harness";

/** Reaches the namespace's harness with nothing but the kubeconfig, whose user submits the leaves. */
export async function openHarness(api: KubeApi): Promise<HarnessClient> {
  const { harness } = await readInstallation(api);
  if (!harness) {
    throw new PromoteError("harness_unreachable", "This installation has no harness.", {
      hint: "Upgrade the chart.",
    });
  }
  const user = whoAmI(api);
  const token = await readSecret(api, harness.secret, harness.key);
  return new HarnessClient(() => dialAnyReplica(api, harness.port), token, user);
}

async function dialAnyReplica(api: KubeApi, port: number): Promise<Duplex> {
  const items = await podsOf(api, SELECTOR);
  const ready = items.filter((pod) => !whyNotReady(pod));
  // A replica that is shutting down serves until its leaves end, and may be the only one so long.
  const serving = ready.length > 0 ? ready : items.filter(isDraining);
  // At random, so that a replica that has died and still looks ready is not the only one tried.
  const name = serving[Math.floor(Math.random() * serving.length)]?.metadata?.name;
  if (!name) {
    const cause = items[0] ? whyNotReady(items[0]) : "there is none";
    throw new PromoteError("harness_unreachable", `No harness pod is ready: ${cause}.`);
  }
  try {
    return await connectToPod(api, name, port);
  } catch (error) {
    if (hasKind(error, "access", "unreachable")) throw error;
    throw new PromoteError("harness_unreachable", `Cannot reach ${name}: ${messageOf(error)}`);
  }
}

function isDraining({ metadata, status }: V1Pod): boolean {
  const running = status?.containerStatuses?.some(({ state }) => state?.running);
  return Boolean(metadata?.deletionTimestamp && running);
}
