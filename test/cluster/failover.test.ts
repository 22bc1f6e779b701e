import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { startRedisPair } from "../support/failover.ts";
import { ROOT } from "../support/files.ts";
import { useHarness } from "../support/harness.ts";
import { skill } from "../support/laptop.ts";
import { bash, obey, orders, outputsOf } from "../support/scripts.ts";

let pair: Awaited<ReturnType<typeof startRedisPair>>;

const release = useHarness("failover", async (host) => {
  const { name, kubectl } = release;
  pair = await startRedisPair(name, { host: host.listen });
  await kubectl("create", "secret", "generic", "mine", `--from-literal=password=secret-${name}`);
  const users = { username: name, pushUsername: `${name}-pusher` };
  return {
    sandbox: { replicas: 1 },
    redis: {
      external: { host: host.name, port: pair.port, ...users },
      existingSecret: "mine",
      existingPushSecret: "mine",
    },
  };
});

test("the operator, the harness and push --watch follow a Redis that fails over, loudly or in silence", async () => {
  const SKILL = ".claude/skills/a/SKILL.md";
  const user = release.laptop({ [SKILL]: skill("A", "first") });
  const watch = spawn(
    process.execPath,
    [join(ROOT, "bin/promote.js"), "push", "--watch", "--json"],
    {
      cwd: user.project,
      env: user.env,
      stdio: ["ignore", "pipe", "ignore"],
    },
  );
  onTestFinished(() => void watch.kill());
  const lines = [];
  createInterface({ input: watch.stdout }).on("line", (line) => lines.push(JSON.parse(line)));
  release.model.script = obey;

  const channels = async () => (await pair.primary().pubsub("CHANNELS")).sort();
  await expect.poll(() => lines.at(-1)).toMatchObject({ ready: true });
  const subscribed = await channels();
  expect(subscribed.length, "the operator and the harness listen").toBeGreaterThanOrEqual(2);

  async function expectSaveToReachALeaf(word: string) {
    lines.length = 0;
    user.write({ [SKILL]: skill("A", word) });
    await expect.poll(() => lines.at(-1)).toMatchObject({ ready: true });
    await expect.poll(channels).toEqual(subscribed);
    const prompt = orders(bash("tail -n 1 ~/.claude/skills/a/SKILL.md"));
    const leaf = await release.leaf({ configRef: lines.at(-1).digest, prompt });
    expect(outputsOf(leaf)).toEqual([`${word}\n`]);
  }

  await pair.swapRoles();
  pair.moveAddress();
  await expectSaveToReachALeaf("demoted");
  await expect.poll(pair.strays).toBe(0);

  pair.silence();
  await pair.swapRoles();
  pair.moveAddress();
  await expectSaveToReachALeaf("silent");

  const restarts = await release.kubectl("get", "pods", "-o", "jsonpath={..restartCount}");
  expect(restarts).toMatch(/^[0 ]+$/);
  // ioredis introduces itself with CLIENT, and does without where that is refused.
  const refused = (await pair.primary().acl("LOG")).map((log) => log[log.indexOf("object") + 1]);
  expect(refused.filter((command) => !command.startsWith("client"))).toEqual([]);
});
