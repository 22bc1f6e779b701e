import { cpSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { extract } from "tar";
import { describe, expect, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { parseInstallation } from "../../core/installation.ts";
import { connect } from "../../core/kube/connect.ts";
import { kubeconfigOf, listen } from "../support/api-server.ts";
import { CHART, RELEASED_CHART } from "../support/cluster.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { output } from "../support/run.ts";

const SECRETS = { existingSecret: "a", existingPushSecret: "b" };
const EXTERNAL = { ...SECRETS, external: { host: "redis.example.com" } };

/** The chart's objects by "Kind/name". */
async function render(values: object, chart = CHART, ...files: string[]) {
  const args = [...files, "-"].flatMap((file) => ["-f", file]);
  const text = await output("helm", ["template", "promote", chart, ...args], {
    input: JSON.stringify({ crds: { install: false }, ...values }),
  });
  const objects = parseAllDocuments(text).map((document) => document.toJS());
  return Object.fromEntries(objects.map((o) => [`${o.kind}/${o.metadata.name}`, o]));
}

const podsOf = (objects) => Object.values(objects).flatMap((o) => o.spec?.template ?? []);
const containersOf = ({ spec }) => [...(spec.initContainers ?? []), ...spec.containers];

test("sandboxes may reach the harness's gateway and no other port, whatever their egress", async () => {
  const objects = await render({
    pools: { closed: { egress: [] }, own: { egress: [{ ports: [{ port: 5432 }] }] } },
  });
  const policy = (name: string) => objects[`NetworkPolicy/promote-${name}`].spec;
  const toGateway = {
    to: [{ podSelector: policy("harness").podSelector }],
    ports: [{ port: 8082 }],
  };
  expect(policy("pool-default").egress).toContainEqual(toGateway);
  expect(policy("pool-closed").egress).toEqual([toGateway]);
  expect(policy("pool-own").egress).toEqual([{ ports: [{ port: 5432 }] }, toGateway]);
  const pool = (operator: string) => ({
    matchExpressions: [{ key: "promote.dev/pool", operator }],
  });
  expect([...policy("harness").ingress, ...policy("model-gateway").ingress]).toEqual([
    {
      from: [{ namespaceSelector: {}, podSelector: pool("DoesNotExist") }],
      ports: [{ port: 8080 }, { port: 8081 }],
    },
    { from: [{ podSelector: pool("Exists") }], ports: [{ port: 8082 }] },
  ]);
});

test("limits on spending are numbers or a word, and have their defaults without any values", async () => {
  const limitsOf = async (spending) =>
    parseInstallation((await render({ spending }))["ConfigMap/promote"].data["installation.json"])
      .spending;
  expect(await limitsOf(null)).toEqual(await limitsOf({}));
  expect(await limitsOf({ leafUsd: "2.5", maxLeafUsd: "unlimited", dayUsd: 0 })).toMatchObject({
    leafUsd: 2.5,
    maxLeafUsd: "unlimited",
    dayUsd: 0,
  });
  for (const wrong of [{ dayUsd: "$5" }, { dayUsd: -1 }, { dayUsd: "" }, { daily: 5 }]) {
    await expect(limitsOf(wrong)).rejects.toThrow(/spending/);
  }
});

test("public keys reach the operator, and what cannot be one stops the upgrade", async () => {
  const key = "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n";
  const oci = { allowedRegistries: ["localhost:5000"] };
  const keysOf = async (verify: unknown, more = { oci }) => {
    const { spec } = (await render({ verify, ...more }))["Deployment/promote-operator"];
    const { env } = spec.template.spec.containers[0];
    return env.find(({ name }) => name === "PROMOTE_PUBLIC_KEYS")?.value;
  };
  const given = await keysOf({ publicKeys: [key, { name: "release", key }] });
  expect(JSON.parse(given)).toEqual([{ key }, { name: "release", key }]);
  expect([await keysOf({}), await keysOf(null)]).toEqual([undefined, undefined]);
  for (const [verify, message] of [
    [{ publicKeys: [""] }, "whole text of a public key"],
    [{ publicKeys: [key, "cosign.pub"] }, "--set-file 'verify.publicKeys[1]=cosign.pub'"],
    [{ publicKeys: [key.replaceAll("PUBLIC", "ENCRYPTED SIGSTORE PRIVATE")] }, "is a private key"],
    [{ publicKeys: [null] }, "publicKeys"],
    [{ publicKeys: "" }, "publicKeys"],
    [{ publicKey: key }, "publicKey"],
  ]) {
    await expect(keysOf(verify)).rejects.toThrow(message);
  }
  await expect(keysOf({ publicKeys: [key] }, {})).rejects.toThrow("needs oci.allowedRegistries");

  const withImage = (image: string) =>
    render({ oci, verify: { publicKeys: [key] }, operator: { image } });
  await expect(withImage("localhost/promote-operator:0.2.0")).rejects.toThrow("admit unsigned");
  const { spec } = (await withImage("10.0.2.2:5000/operator:own"))["Deployment/promote-operator"];
  expect(spec.template.spec.containers[0].startupProbe.httpGet.path).toBe("/readyz/signatures");
});

describe("every workload", () => {
  const placement = {
    nodeSelector: { disk: "ssd" },
    tolerations: [{ key: "agents", operator: "Exists" }],
    affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [] } },
    priorityClassName: "high",
    runtimeClassName: "gvisor",
  };
  const spread = { maxSkew: 2, topologyKey: "zone", whenUnsatisfiable: "DoNotSchedule" };
  const awkward = { note: 'a: "b"\n# {{ c }}', flag: "true" };
  const given = {
    ...placement,
    labels: { cost: "007" },
    annotations: awkward,
    podLabels: { team: "no" },
    podAnnotations: { ...awkward, "prometheus.io/scrape": "false" },
    topologySpreadConstraints: [spread],
    podSecurityContext: { fsGroup: 1000680000, seccompProfile: { type: "Localhost" } },
    securityContext: { runAsUser: 1000680001, readOnlyRootFilesystem: false },
    resources: { limits: { cpu: "3" } },
    disruptionBudget: { maxUnavailable: "25%" },
  };

  test.each([
    ["Deployment/promote-operator", { operator: given }],
    ["StatefulSet/promote-harness", { harness: given }],
    ["StatefulSet/promote-redis", { redis: given }],
    ["StatefulSet/promote-relay", { relay: given, redis: EXTERNAL }],
    ["Deployment/promote-pool-default", { sandbox: given }],
    ["Deployment/promote-pool-gpu", { pools: { gpu: given } }],
  ])("takes the same values, and no other gets them: %s", async (name, values) => {
    const objects = await render(values);
    const { metadata, spec } = objects[name];
    expect(metadata).toMatchObject({ labels: given.labels, annotations: awkward });
    expect(spec.template).toMatchObject({
      metadata: {
        labels: { ...given.podLabels, ...spec.selector.matchLabels },
        annotations: given.podAnnotations,
      },
      spec: {
        ...placement,
        topologySpreadConstraints: [{ ...spread, labelSelector: spec.selector }],
        securityContext: given.podSecurityContext,
      },
    });
    const [{ securityContext, resources }] = spec.template.spec.containers;
    expect(securityContext).toMatchObject({ ...given.securityContext, runAsNonRoot: true });
    expect(securityContext, "it would hide the pod's").not.toHaveProperty("seccompProfile");
    expect(resources.limits).toEqual({ cpu: "3", memory: expect.any(String) });
    expect(objects[`PodDisruptionBudget/${metadata.name}`].spec).toEqual({
      maxUnavailable: "25%",
      unhealthyPodEvictionPolicy: "AlwaysAllow",
      selector: spec.selector,
    });
    expect(spec.selector.matchLabels).not.toHaveProperty("team");
    expect(podsOf(objects).filter((pod) => /gvisor|team|100068/.test(JSON.stringify(pod)))).toEqual(
      [spec.template],
    );
  });

  test("has no id of its own without fixedUserIds", async () => {
    for (const redis of [{}, EXTERNAL]) {
      const pods = podsOf(await render({ fixedUserIds: false, redis }));
      expect(JSON.stringify(pods)).not.toMatch(/"(runAsUser|runAsGroup|fsGroup)"/);
      for (const { securityContext } of pods.flatMap(containersOf))
        expect(securityContext.runAsNonRoot).toBe(true);
    }
  });

  test("has the common labels and annotations, as has every other object", async () => {
    const common = { labels: { owner: "platform" }, annotations: awkward };
    const objects = await render({
      commonLabels: common.labels,
      commonAnnotations: awkward,
      harness: { serviceAccountAnnotations: { role: "r" } },
    });
    for (const { metadata } of [...Object.values(objects), ...podsOf(objects)])
      expect(metadata).toMatchObject(common);
    expect(objects["ServiceAccount/promote-harness"].metadata.annotations.role).toBe("r");
  });
});

test("a pool can take back what `sandbox` gives to all", async () => {
  const objects = await render({
    sandbox: {
      runtimeClassName: "gvisor",
      tolerations: [{ operator: "Exists" }],
      cacheSecurityContext: { runAsUser: 5 },
    },
    pools: { trusted: { runtimeClassName: "", tolerations: [] } },
  });
  const [usual, trusted] = ["default", "trusted"].map(
    (pool) => objects[`Deployment/promote-pool-${pool}`].spec.template,
  );
  expect(usual.spec.runtimeClassName).toBe("gvisor");
  expect([trusted.spec.runtimeClassName, trusted.spec.tolerations]).toEqual([undefined, undefined]);
  expect(containersOf(trusted).map((c) => c.securityContext.runAsUser)).toEqual([5, 10003, 5]);
});

test("the relay runs where the operator does", async () => {
  const nodeSelector = { role: "system" };
  const objects = await render({ redis: EXTERNAL, operator: { nodeSelector } });
  expect(objects["StatefulSet/promote-relay"].spec.template.spec).toMatchObject({ nodeSelector });
});

test.each([
  [{ harness: { disruptionBudget: { maxUnavailable: 0 } } }, "maxUnavailable"],
  [{ sandbox: { disruptionBudget: { maxUnavailable: "0%" } } }, "maxUnavailable"],
  [{ redis: { disruptionBudget: { minAvailable: 1 } } }, "minAvailable"],
  [{ harness: { podLabels: { "promote.dev/pool": "default" } } }, "by the label promote.dev/pool"],
  [{ sandbox: { podLabels: { "app.kubernetes.io/component": "harness" } } }, "by the label"],
  [{ commonLabels: { "app.kubernetes.io/name": "mine" } }, "by the label"],
  [{ sandbox: { podAnnotations: { "promote.dev/cache-container": "sandbox" } } }, "itself"],
  [{ pools: { gpu: { podAnnotations: { inject: false } } } }, "string"],
  [{ relay: { podLabel: {} } }, "podLabel"],
])("%j is refused", async (values, cause) => {
  await expect(render(values)).rejects.toThrow(cause);
});

describe("a first install", () => {
  const cluster = connect({});
  const isDefault = { "storageclass.kubernetes.io/is-default-class": "true" };
  const gp2 = { metadata: { name: "gp2" } };
  const volume = (phase) => ({ metadata: { name: "v" }, spec: {}, status: { phase } });

  /** The local cluster always has storage, so a read-only proxy to it answers those lookups itself. */
  async function installOn({ storageclasses = [gp2], persistentvolumes = [] }, ...args: string[]) {
    const list = (kind, items) => ({ apiVersion: "v1", kind: `${kind}List`, items });
    const answers = {
      "/api/v1/persistentvolumes": list("PersistentVolume", persistentvolumes),
      "/apis/storage.k8s.io/v1/storageclasses": list("StorageClass", storageclasses),
    };
    const server = createServer(async ({ url }, response) => {
      const path = url.split("?")[0];
      const answer = answers[path] ?? (await cluster.request(path).catch(() => undefined));
      response.writeHead(answer ? 200 : 404, { "content-type": "application/json" });
      response.end(JSON.stringify(answer));
    });
    const config = kubeconfigOf({ server: `http://127.0.0.1:${await listen(server)}` }, {});
    const file = join(writeTree(tempDir(), { config: JSON.stringify(config) }), "config");
    const dryRun = ["--dry-run=server", "--disable-openapi-validation", "--take-ownership"];
    return output("helm", ["template", CHART, ...dryRun, "--kubeconfig", file, ...args]);
  }

  test("stops on a cluster with no default StorageClass, and names those that it has", async () => {
    await expect(installOn({ persistentvolumes: [volume("Bound")] })).rejects.toThrow(
      /no default StorageClass.*redis.persistence.storageClass \(the cluster has: gp2\)/,
    );
  });

  test.each([
    [{ storageclasses: [gp2, { metadata: { name: "gp3", annotations: isDefault } }] }, []],
    [{ persistentvolumes: [volume("Available")] }, []],
    [{}, ["--set", "redis.persistence.storageClass=gp2"]],
    [{}, ["--set", "redis.persistence.enabled=false"]],
  ])("goes on with %j %j", async (storage, args) => {
    expect(await installOn(storage, ...args)).toContain("name: promote-redis");
  });
});

// --reuse-values puts the installed chart's defaults in the place of this chart's.
test("a value that is newer than the released chart has its default also when it is missing", async () => {
  const released = tempDir();
  extract({ file: RELEASED_CHART, cwd: released, strip: 1, sync: true });
  const oldDefaults = join(released, "values.yaml");
  const reusing = tempDir();
  cpSync(CHART, reusing, { recursive: true });
  writeTree(reusing, { "values.yaml": readFileSync(oldDefaults) });
  expect(parse(readFileSync(oldDefaults, "utf8"))).not.toHaveProperty("relay");

  for (const redis of [SECRETS, EXTERNAL]) {
    const values = { redis, harness: { existingSecret: "c" } };
    expect(await render(values, reusing)).toEqual(await render(values, CHART, oldDefaults));
  }
});

test("a webhook needs a Secret to sign with, and its URL stays text", async () => {
  const url = "https://hooks.example.com/$(PROMOTE_TOKEN)";
  await expect(render({ webhook: { url } })).rejects.toThrow("webhook.existingSecret");
  const objects = await render({ webhook: { url, existingSecret: "hook" } });
  const { env } = objects["StatefulSet/promote-harness"].spec.template.spec.containers[0];
  expect(env.filter(({ name }) => name.startsWith("PROMOTE_WEBHOOK"))).toMatchObject([
    { value: expect.stringContaining("/$$(PROMOTE_TOKEN)") },
    { valueFrom: { secretKeyRef: { name: "hook", key: "secret" } } },
  ]);
});

test("an elastic pool has bounds and no replicas, and a pool's own values win", async () => {
  const objects = await render({
    sandbox: { minReplicas: 2, maxReplicas: 5 },
    pools: { night: { minReplicas: 0 }, fixed: { replicas: 4 } },
  });
  const scaleOf = (pool: string) => {
    const { spec, metadata } = objects[`Deployment/promote-pool-${pool}`];
    return [spec.replicas, metadata.annotations?.["promote.dev/min-replicas"]];
  };
  expect(["default", "night", "fixed"].map(scaleOf)).toEqual([
    [undefined, "2"],
    [undefined, "0"],
    [4, undefined],
  ]);
});

test.each([
  [{ minReplicas: 3, maxReplicas: 2 }, "above its maxReplicas 2"],
  [{ minReplicas: 0 }, "no maxReplicas"],
  [{ scaledBy: "external" }, "no maxReplicas"],
  [{ replicas: 2, maxReplicas: 4 }, "Take one out"],
  [{ maxReplicas: 0 }, "maxReplicas"],
])("the pool %j is refused", async (pool, message) => {
  await expect(render({ pools: { odd: pool } })).rejects.toThrow(message);
});

test("the operator reads only the pull Secrets, and no policy keeps it from a registry", async () => {
  const oci = { pullSecrets: ["pull"], ca: "A\nB", proxy: "http://me:$$@localhost:3128" };
  const [plain, objects] = await Promise.all([render({}), render({ oci })]);
  const secretRules = (from) =>
    from["Role/promote-operator"].rules.filter(({ resources }) => resources.includes("secrets"));
  expect(secretRules(plain)).toEqual([]);
  expect(secretRules(objects)).toMatchObject([{ resourceNames: ["pull"], verbs: ["get"] }]);

  const { metadata, spec } = objects["Deployment/promote-operator"].spec.template;
  expect(spec.containers[0].env.filter(({ name }) => name.startsWith("PROMOTE_OCI"))).toEqual([
    { name: "PROMOTE_OCI_CA", value: "A\nB" },
    { name: "PROMOTE_OCI_PROXY", value: "http://me:$$$$@localhost:3128" },
  ]);
  const onEgress = Object.values(objects).filter((each) =>
    each.spec?.policyTypes?.includes("Egress"),
  );
  expect(onEgress.length).toBeGreaterThan(0);
  for (const policy of onEgress)
    expect(metadata.labels).not.toMatchObject(policy.spec.podSelector.matchLabels);
});
