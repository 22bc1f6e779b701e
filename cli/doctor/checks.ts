import { FORMAT_VERSIONS } from "../../core/bundle/manifest.ts";
import { PromoteError } from "../../core/error.ts";
import type { Installation } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { podsOf } from "../../core/kube/pods.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import { GROUP, PLURAL } from "../../core/resource/names.ts";
import { withHoldup } from "../../core/sandbox/elastic-pool.ts";
import { whyNotReady } from "../../core/sandbox/pod.ts";
import { VERSION } from "../../core/versions.ts";
import { refuseUnsupportedFormat } from "../cluster/checks.ts";
import { readElasticPool } from "../cluster/elastic-pool.ts";

// Each check gives a line about what it found, or throws an error that has the remedy.

export async function checkPermissions(api: KubeApi, { redis }: Installation): Promise<string> {
  const needs = [
    ...["create", "patch", "watch"].map((verb) => ({ verb, group: GROUP, resource: PLURAL })),
    { verb: "list", resource: "pods" },
    { verb: "get", resource: "secrets", name: redis.pusher.secret },
    // A WebSocket is opened with a GET, which Kubernetes 1.35 also authorizes as a create.
    ...["get", "create"].map((verb) => ({
      verb,
      resource: "pods",
      subresource: "portforward",
      name: redis.tunnel.pod,
    })),
  ];
  const allowed = await Promise.all(needs.map((need) => isAllowed(api, need)));
  const lacking = needs
    .filter((_, index) => !allowed[index])
    .map(
      (need) =>
        `${need.verb} ${need.resource}${"subresource" in need ? `/${need.subresource}` : ""}`,
    );
  if (lacking.length > 0) throw new PromoteError("forbidden", `You may not ${lacking.join(", ")}.`);
  return "you may push";
}

async function isAllowed(api: KubeApi, attributes: object): Promise<boolean> {
  const apiVersion = "authorization.k8s.io/v1";
  const spec = { resourceAttributes: { namespace: api.namespace, ...attributes } };
  const review = await api.request<{ status: { allowed: boolean } }>(
    `/apis/${apiVersion}/selfsubjectaccessreviews`,
    {
      method: "POST",
      body: { apiVersion, kind: "SelfSubjectAccessReview", spec },
    },
  );
  return review.status.allowed;
}

export function checkOperator(api: KubeApi): Promise<string> {
  const selector = "app.kubernetes.io/name=promote,app.kubernetes.io/component=operator";
  return checkPods(api, selector, "operator_silent");
}

export async function checkPool(
  api: KubeApi,
  installation: Installation,
  pool: string,
): Promise<string> {
  const elastic = await readElasticPool(api, installation, pool);
  if (!elastic) return checkPods(api, `${installation.poolLabel}=${pool}`, "PoolEmpty");
  const { ready, replicas, min, max, holdup } = elastic;
  if (ready === 0 && holdup) throw new PromoteError("PoolEmpty", holdup.message);
  const state = replicas === 0 ? "no pod is needed now" : `${ready} of ${replicas} pods are ready`;
  return withHoldup(`${state}; elastic, from ${min} to ${max}.`, holdup);
}

async function checkPods(
  api: KubeApi,
  labelSelector: string,
  code: "operator_silent" | "PoolEmpty",
) {
  const items = await podsOf(api, labelSelector);
  const causes = items.flatMap((pod) =>
    whyNotReady(pod) ? `${pod.metadata?.name}: ${whyNotReady(pod)}` : [],
  );
  if (causes.length < items.length)
    return `${items.length - causes.length} of ${items.length} pods are ready`;
  throw new PromoteError(code, causes[0] ?? `No pod has the labels ${labelSelector}.`);
}

export async function checkHarness(api: KubeApi): Promise<string> {
  const harness = await openHarness(api);
  await harness.list({ limit: 1 }).finally(() => harness.close());
  return "answers, and accepts its token";
}

export async function checkVersions(installation: Installation): Promise<string> {
  for (const format of FORMAT_VERSIONS) refuseUnsupportedFormat(installation, format);
  const same = installation.version === VERSION;
  return same
    ? `CLI and chart are ${VERSION}`
    : `CLI ${VERSION} and chart ${installation.version} share a bundle format`;
}
