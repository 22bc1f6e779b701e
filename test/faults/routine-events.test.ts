import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { ROOT } from "../support/files.ts";
import { cluster, useDurableRelease } from "./durable-release.ts";

/** `OUTAGE_SECONDS=120 npm run test:faults -- -t "is away"` tries the longest that is promised. */
const OUTAGE_SECONDS = Number(process.env.OUTAGE_SECONDS ?? 3);

const release = useDurableRelease("faults");
const { kubectl } = release;

const rolledOut = (workload: string) => kubectl("rollout", "status", workload, "--timeout=5m");
const scale = (workload: string, replicas: number) =>
  kubectl("scale", workload, `--replicas=${replicas}`);

async function restartRedis(awaySeconds: number) {
  await scale("statefulset/promote-redis", 0);
  await kubectl("wait", "--for=delete", "pod/promote-redis-0");
  await sleep(awaySeconds * 1000);
  await scale("statefulset/promote-redis", 1);
  await rolledOut("statefulset/promote-redis");
}

test.each([
  ["Redis", () => restartRedis(OUTAGE_SECONDS)],
  ["the API server", () => cluster("restart-api", String(OUTAGE_SECONDS))],
])("running and queued leaves respond, though %s is away", async (_, outage) => {
  // One command ends early in the outage, one late, and one after it. Two leaves are queued.
  const seconds = [4, 4 + OUTAGE_SECONDS / 2, 8 + OUTAGE_SECONDS, 0, 0];
  const running = await release.start(seconds.slice(0, 3));
  await expect.poll(() => release.effectsOf(running)).toEqual([1, 1, 1]);
  const leaves = [...running, ...(await release.start(seconds.slice(3)))];
  await outage();
  await release.expectWhole(leaves);
});

describe("on three nodes", () => {
  const POOL = "deployment/promote-pool-default";
  let workers: string[];

  async function podsOn(node: string, selector: string): Promise<string[]> {
    const where = ["-l", selector, "--field-selector", `spec.nodeName=${node}`];
    return (await kubectl("get", "pods", ...where, "-o", "name")).match(/(?<=pod\/).+/g) ?? [];
  }

  /** Resolves when a leaf is in the middle of its command, on that node if one is given. */
  async function someLeafRuns(node?: string) {
    const pods = node ? await podsOn(node, "promote.dev/pool") : await release.pods();
    await expect
      .poll(async () => {
        const running = await release.client.list({ status: "running" });
        return running.some(
          ({ pod, sessionId }) => pods.includes(pod) && release.isInCommand(sessionId),
        );
      })
      .toBe(true);
  }

  async function upgradeAllImages() {
    const values = parse(readFileSync(join(ROOT, ".cluster/values.yaml"), "utf8"));
    const images = [];
    for (const [component, { image }] of Object.entries(values)) {
      await cluster("tag-image", image, `${image}-next`);
      images.push(`${component}.image=${image}-next`);
    }
    await release.upgrade(images.join());
  }

  beforeAll(async () => {
    await cluster("nodes", "3");
    const nodes = await kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}");
    workers = nodes.split(" ").filter((node) => node !== release.redisNode);
    await release.upgrade("sandbox.replicas=9");
  });
  afterAll(async () => {
    await kubectl("uncordon", ...workers);
    await cluster("nodes", "1");
  });

  test("200 leaves go through a drain, an upgrade, a scale-down and two restarts", async () => {
    const [drained] = workers;
    const leaves = [];
    async function during(count: number, event: () => Promise<unknown>, node?: string) {
      leaves.push(...(await release.start(Array(count).fill(3))));
      await someLeafRuns(node);
      const startedAt = Date.now();
      await event();
      console.info(`After ${leaves.length} leaves: an event of ${Date.now() - startedAt} ms.`);
    }

    await during(
      30,
      () => kubectl("drain", drained, "--ignore-daemonsets", "--delete-emptydir-data"),
      drained,
    );
    await kubectl("uncordon", drained);
    await during(90, upgradeAllImages);
    await during(30, () => scale(POOL, 7));
    await during(25, () => restartRedis(0));
    await during(25, () => cluster("restart-api"));

    expect(leaves).toHaveLength(200);
    await release.expectWhole(leaves);
    await expect.poll(() => kubectl("get", "pods")).not.toContain("Terminating");
  });

  test("with a node killed outright, only its running leaves fail, and say why", async () => {
    const [, killed] = workers;
    // A replica that died with it would take its leaves on the other nodes along, as `interrupted`.
    await kubectl("cordon", killed);
    const services = await podsOn(killed, "app.kubernetes.io/component in (harness, operator)");
    if (services.length > 0) await kubectl("delete", "pod", ...services);
    await rolledOut("statefulset/promote-harness");
    const doomed = await podsOn(killed, "promote.dev/pool");
    expect(doomed).not.toEqual([]);

    // Each leaf stays in its command until the node is dead. They take pods until one is on it.
    const nodeIsDead = Promise.withResolvers<void>();
    release.hold = nodeIsDead.promise;
    const held = [];
    const isDoomed = async ({ sessionId }) =>
      doomed.includes((await release.client.status(sessionId)).pod);
    do {
      held.unshift(...(await release.start([1])));
      await expect.poll(() => release.effectsOf(held)).toEqual(held.map(() => 1));
    } while (!(await isDoomed(held[0])));
    await cluster("kill-node", killed);
    // The node's other pods still look ready to these.
    const later = await release.start(Array(20).fill(1));
    nodeIsDead.resolve();

    const [lost, ...others] = held;
    expect(await lost.result).toMatchObject({
      reason: "sandbox_lost",
      cause: "node_gone",
      message: expect.stringContaining(killed),
    });
    expect(release.effectsOf([lost])).toEqual([1]);
    await release.expectWhole([...others, ...later]);
  });
});
