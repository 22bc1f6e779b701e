import { join } from "node:path";
import { beforeAll, beforeEach, expect } from "vitest";
import { busyboxPod, CHART } from "../support/cluster.ts";
import { ROOT } from "../support/files.ts";
import { useHarness } from "../support/harness.ts";
import { skill } from "../support/laptop.ts";
import { output } from "../support/run.ts";
import { bash } from "../support/scripts.ts";

export const cluster = (...args: string[]) => output(join(ROOT, "scripts/cluster"), args);

/** What the other cluster tests change, to be small and quick. */
const CHART_DEFAULTS = {
  operator: { replicas: 2 },
  harness: { replicas: 2, drainSeconds: 86_400 },
  sandbox: { replicas: 3 },
};
const TRANSCRIPT = [
  "started",
  "tool_call",
  "tool_result",
  "tool_call",
  "tool_result",
  "text",
  "ended",
];

/**
 * A release with the chart's defaults, whose Redis has a volume on the control plane's node. Each of
 * its leaves has a side effect, works for some seconds, and then answers from its bundle.
 */
export function useDurableRelease(prefix: string) {
  const effects = new Map<string, number>();
  const inCommand = new Set<string>();
  let configRef: string;
  let started = 0;

  const release = Object.assign(
    useHarness(prefix, async () => ({ ...CHART_DEFAULTS, redis: await redisWithVolume() })),
    {
      redisNode: "",
      /** No side effect is answered before this, so that its leaf stays in its command. */
      hold: Promise.resolve(),
      upgrade: (values: string) =>
        output("helm", [
          "upgrade",
          "promote",
          CHART,
          "-n",
          release.name,
          "--reuse-values",
          "--wait",
          "--set",
          values,
        ]),
      isInCommand: (sessionId: string) => inCommand.has(sessionId),
      effectsOf: (leaves) => leaves.map(({ sessionId }) => effects.get(sessionId) ?? 0),

      /** Submits a leaf for each number of seconds, and has a client wait for each. */
      start: (durations: number[]) =>
        Promise.all(
          durations.map(async (seconds) => {
            const sessionId = `leaf-${++started}`;
            const prompt = `${sessionId} ${seconds}`;
            await release.client.submit({ sessionId, kind: "prompt", prompt, configRef });
            const result = release.client.wait(sessionId);
            // A test that has failed never awaits it, and its own error is the one to read.
            result.catch(() => {});
            return { sessionId, result };
          }),
        ),

      /** Each has responded, has had its side effect once, and has every event. */
      async expectWhole(leaves) {
        const results = await Promise.all(leaves.map(({ result }) => result));
        expect(results.filter(({ status }) => status !== "responded")).toEqual([]);
        expect(release.effectsOf(leaves)).toEqual(leaves.map(() => 1));
        for (const { sessionId, text } of results) {
          expect(text).toBe(`${sessionId}\nFrom the bundle.\n`);
          const events = await Array.fromAsync(release.client.events(sessionId));
          const types = events.map(({ type }) => type).filter((type) => type !== "notice");
          expect(types.slice(types.lastIndexOf("started"))).toEqual(TRANSCRIPT);
        }
      },
    },
  );

  /** The native cluster has no provisioner, so this is a folder that a pod opens to Redis's user. */
  async function redisWithVolume() {
    const { name, api } = release;
    const { items } = await api.request("/api/v1/nodes");
    const names = items.map(({ metadata }) => metadata.name);
    release.redisNode = names.find((node) => /^localhost$|control-plane$/.test(node));
    const nodeSelector = { "kubernetes.io/hostname": release.redisNode };
    const hostPath = { path: `/var/lib/${name}`, type: "DirectoryOrCreate" };
    const volume = {
      apiVersion: "v1",
      kind: "PersistentVolume",
      metadata: { name, ownerReferences: [await ownedByNamespace()] },
      spec: {
        storageClassName: name,
        capacity: { storage: "4Gi" },
        accessModes: ["ReadWriteOnce"],
        hostPath,
      },
    };
    const opener = busyboxPod("open-volume", "", {
      container: {
        command: ["chmod", "777", "/data"],
        volumeMounts: [{ name: "data", mountPath: "/data" }],
      },
      spec: { nodeSelector, restartPolicy: "Never", volumes: [{ name: "data", hostPath }] },
    });
    await release.apply(volume, { ...opener, metadata: { name: "open-volume" } });
    await release.kubectl(
      "wait",
      "pod/open-volume",
      "--for=jsonpath={.status.phase}=Succeeded",
      "--timeout=2m",
    );
    return { nodeSelector, persistence: { enabled: true, storageClass: name } };
  }

  async function ownedByNamespace() {
    const { metadata } = await release.api.request(`/api/v1/namespaces/${release.name}`);
    return { apiVersion: "v1", kind: "Namespace", name: metadata.name, uid: metadata.uid };
  }

  /** The side effect is a request of the sandbox's own, which comes here like one for a model. */
  function script({ model, prompt, turn, results }) {
    const [id, seconds] = prompt.split(" ");
    if (model === "effect") {
      effects.set(id, (effects.get(id) ?? 0) + 1);
      inCommand.add(id);
      return release.hold.then(() => "Done.");
    }
    inCommand.delete(id);
    const body = JSON.stringify({ model: "effect", messages: [{ role: "user", content: id }] });
    const effect = `curl -so /dev/null -d '${body}' ${release.modelUrl}/v1/messages`;
    const calls = [
      bash(`${effect}; sleep ${seconds}; echo ${id}`, { timeout: 600 }),
      bash("tail -n 1 ~/.claude/skills/a/SKILL.md"),
    ];
    return calls[turn] ? { tools: [calls[turn]] } : results.map(({ text }) => text).join("");
  }

  beforeEach(({ onTestFailed }) =>
    onTestFailed(async () => {
      for (const status of ["queued", "running"]) {
        for (const { sessionId, pod } of await release.client.list({ status, limit: 3 }))
          console.error(sessionId, status, pod);
      }
      const services = "app.kubernetes.io/component in (harness, operator)";
      console.error(await release.kubectl("logs", "-l", services, "--prefix", "--tail=5"));
      console.error(await release.kubectl("get", "pods,promotedbundles", "-o", "wide"));
    }),
  );

  beforeAll(async () => {
    const laptop = release.laptop({ ".claude/skills/a/SKILL.md": skill("A", "From the bundle.") });
    ({ digest: configRef } = await laptop.json("push"));
    release.model.script = script;
  });
  return release;
}
