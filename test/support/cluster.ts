import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { openStore } from "../../cli/cluster/store.ts";
import { readInstallation } from "../../core/installation.ts";
import { KubeApi } from "../../core/kube/api.ts";
import { loadKubeConfig } from "../../core/kube/config.ts";
import { bundlesPath } from "../../core/resource/names.ts";
import { conditionOf } from "../../core/resource/schema.ts";
import { breakablePath } from "./breakable-path.ts";
import { ROOT, tempDir, writeTree } from "./files.ts";
import { laptop } from "./laptop.ts";
import { output } from "./run.ts";

export const CHART = join(ROOT, "charts/promote");
export const RELEASED_CHART = join(ROOT, "fixtures/charts/promote-0.2.0.tgz");
export const BUSYBOX = readFileSync(join(ROOT, ".cluster/busybox-image"), "utf8").trim();

/** Helm's arguments for the images of this checkout, with `values` on top. */
export function valuesArgs(values: object) {
  const dir = writeTree(tempDir(), { "values.json": JSON.stringify(values) });
  return [
    "-f",
    join(ROOT, ".cluster/values.yaml"),
    "--set",
    "crds.install=false",
    "-f",
    join(dir, "values.json"),
  ];
}

/** A namespace of its own for the test file, deleted afterwards. */
export function useNamespace(prefix: string) {
  const name = `${prefix}-${randomBytes(3).toString("hex")}`;
  const api = new KubeApi(loadKubeConfig(), name);
  const kubectl = (...args: string[]) => output("kubectl", ["-n", name, ...args]);
  const connections = [];

  beforeAll(async () => {
    // This checkout's CRD may be newer than the one that the cluster came up with.
    await kubectl("apply", "--server-side", "--force-conflicts", "-f", join(ROOT, "crds"));
    await kubectl("create", "namespace", name);
  });
  afterAll(async () => {
    for (const store of connections) store.redis.disconnect();
    await kubectl("delete", "namespace", name, "--wait=false", "--ignore-not-found");
  });

  const namespace = {
    name,
    api,
    kubectl,
    apply: (...items: object[]) =>
      output("kubectl", ["-n", name, "apply", "-f", "-"], {
        input: JSON.stringify({ apiVersion: "v1", kind: "List", items }),
      }),

    /** Installs or upgrades the chart, and waits for its pods. */
    async install(values: object = {}) {
      const small = {
        operator: { replicas: 1 },
        harness: { replicas: 0 },
        sandbox: { replicas: 2 },
        redis: { persistence: { enabled: false } },
      };
      const args = [...valuesArgs(small), ...valuesArgs(values).slice(-2)];
      await output("helm", [
        "upgrade",
        "--install",
        "promote",
        CHART,
        "-n",
        name,
        "--wait",
        ...args,
      ]);
    },

    /** A laptop whose kubeconfig points at this namespace. */
    laptop(files?: Record<string, string | Buffer>, env = {}) {
      const config = loadKubeConfig();
      config.getContextObject(config.currentContext).namespace = name;
      return laptop({ "~/.kube/config": config.exportConfig(), ...files }, env);
    },

    /** The store, as its administrator. */
    async store() {
      const installation = await readInstallation(api);
      installation.redis.pusher = { username: "default", secret: "promote-redis", key: "password" };
      connections.push(await openStore(api, installation));
      return connections.at(-1);
    },

    bundle: (bundle: string) => api.request(bundlesPath(api, bundle)),

    /** The state of a resource, for `expect.poll`. Empty until the operator has seen its spec. */
    async state(bundle: string) {
      const { metadata, status } = await namespace.bundle(bundle);
      if (status?.observedGeneration !== metadata.generation) return {};
      const { status: ready, reason } = conditionOf(status, "Ready");
      return { ready: ready === "True", reason, warm: status.pods?.summary, digest: status.digest };
    },

    /** The names of the ready pods of a pool. */
    async pods(pool = "default"): Promise<string[]> {
      const query = { labelSelector: `promote.dev/pool=${pool}` };
      const { items } = await api.request(api.path("v1", "pods"), { query });
      return items
        .filter(
          (pod) =>
            !pod.metadata.deletionTimestamp && conditionOf(pod.status, "Ready")?.status === "True",
        )
        .map((pod) => pod.metadata.name);
    },

    /** Runs shell in a pod's default container, or in the one named. */
    sh: (pod: string, script: string, container?: string) =>
      kubectl("exec", pod, ...(container ? ["-c", container] : []), "--", "sh", "-c", script),

    /** Starts plain BusyBox pods in a pool, and waits for them. */
    async addPods(pool: string, pods: Record<string, { container?: object; spec?: object }>) {
      await namespace.apply(
        ...Object.entries(pods).map(([pod, extra]) => busyboxPod(pod, pool, extra)),
      );
      await expect
        .poll(() => namespace.pods(pool))
        .toEqual(expect.arrayContaining(Object.keys(pods)));
    },
  };
  return namespace;
}

/** A namespace with the chart installed. */
export function useRelease(prefix: string, values: object = {}) {
  const namespace = useNamespace(prefix);
  beforeAll(() => namespace.install(values));
  return namespace;
}

/** The API server, by a path that one test can break. */
export async function apiBehindPath(namespace: string) {
  const config = loadKubeConfig();
  const cluster = config.getCurrentCluster();
  const { hostname, port } = new URL(cluster.server);
  const path = await breakablePath({ host: hostname, port: Number(port) });
  onTestFinished(path.close);
  Object.assign(cluster, { server: `https://127.0.0.1:${path.port}`, tlsServerName: "localhost" });
  return { api: new KubeApi(config, namespace), path };
}

export function busyboxPod(name: string, pool: string, { container = {}, spec = {} } = {}) {
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, labels: { "promote.dev/pool": pool } },
    spec: {
      terminationGracePeriodSeconds: 0,
      automountServiceAccountToken: false,
      containers: [{ name: "main", image: BUSYBOX, command: ["sleep", "86400"], ...container }],
      ...spec,
    },
  };
}
