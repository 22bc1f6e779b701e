import { describe, expect, test } from "vitest";
import { cachePath } from "../../core/sandbox/paths.ts";
import { pin, unpin } from "../../core/store/pins.ts";
import { BUSYBOX, useRelease } from "../support/cluster.ts";
import { FORGERIES } from "../support/forged.ts";
import { skill } from "../support/laptop.ts";
import { newBundle, operatorOf } from "../support/operator.ts";

const ns = useRelease("pods", { operator: { retireAfterSeconds: 0 } });
const { apply, submit, expectHealthy, cacheOf, holds, reconcileNow, admitted } = operatorOf(ns);

/** A BusyBox pod with a volume over `mountPath`, which `script` has filled. */
function prepared(mountPath: string, script: string, emptyDir = {}) {
  const volumeMounts = [{ name: "v", mountPath: "/v" }];
  return {
    container: { volumeMounts: [{ name: "v", mountPath }] },
    spec: {
      volumes: [{ name: "v", emptyDir }],
      initContainers: [
        { name: "prepare", image: BUSYBOX, command: ["sh", "-ec", script], volumeMounts },
      ],
    },
  };
}

describe("in pools of their own", () => {
  test("pods that hang, are full or have no sh delay no other, are named, and recover", async () => {
    await ns.addPods("sick", {
      well: {},
      hung: prepared(
        "/usr/local/bin",
        `printf '#!/bin/sh\\nuntil [ -e /tmp/go ]; do sleep 1; done\\nexec /bin/sh "$@"\\n' >/v/sh; chmod +x /v/sh`,
      ),
      full: prepared("/workspace", "head -c 4000000 /dev/zero >/v/filler", {
        medium: "Memory",
        sizeLimit: "4Mi",
      }),
      shless: prepared("/bin", "cp /bin/busybox /v; ln -s busybox /v/sleep"),
    });
    const bundle = await submit("sick", newBundle(1_000_000), { pool: "sick" });
    await expect.poll(() => holds("well", bundle)).toBe(true);
    const failures = async () =>
      (await ns.bundle("sick")).status.pods?.failures.map(({ pod, reason }) => `${pod} ${reason}`);
    await expect.poll(failures).toEqual(["full DiskFull", "hung PodTimeout", "shless NoShell"]);
    expect(await ns.state("sick")).toMatchObject({ ready: true, warm: "1/4" });
    expect((await ns.laptop().promote("status", "sick")).stdout).toMatch(
      /full: DiskFull.*hung: PodTimeout.*shless: NoShell/s,
    );

    await ns.kubectl("exec", "hung", "--", "touch", "/tmp/go");
    await ns.sh("full", "rm /workspace/filler");
    await ns.kubectl("exec", "shless", "--", "busybox", "--install", "-s", "/bin");
    await ns.kubectl("annotate", "pb", "sick", "promote.dev/reconcile-requested-at=now");
    await expectHealthy("sick", bundle, "sick");
  });

  test("a pod is warmed again when it is recreated under its name, and when its container restarts", async () => {
    const command = ["sh", "-c", "until [ -e /tmp/stop ]; do sleep 0.2; done"];
    await ns.addPods("phoenix", { phoenix: { container: { command } } });
    const bundle = await submit("phoenix", newBundle(), { pool: "phoenix" });
    await expectHealthy("phoenix", bundle, "phoenix");
    await ns.kubectl("delete", "pod", "phoenix");
    await ns.addPods("phoenix", { phoenix: { container: { command } } });
    await expectHealthy("phoenix", bundle, "phoenix");

    await ns.sh("phoenix", "touch /tmp/stop").catch(() => {});
    await expect
      .poll(() => ns.kubectl("get", "pod", "phoenix", "-o", "jsonpath={..restartCount} {..ready}"))
      .toBe("1 true");
    await expectHealthy("phoenix", bundle, "phoenix");
  });

  test("a change of pool keeps the old revision, and a pod that loses its label keeps its files", async () => {
    await ns.addPods("before", { before: {}, leaver: {} });
    await ns.addPods("after", { after: {} });
    const bundle = await submit("moving", newBundle(), { pool: "before" });
    await expectHealthy("moving", bundle, "before");
    await ns.kubectl("label", "pod", "leaver", "promote.dev/pool-");
    await apply("moving", bundle, { pool: "after" });
    await expectHealthy("moving", bundle, "after");
    expect((await ns.bundle("moving")).status.revisions.map(({ pool }) => pool)).toEqual([
      "after",
      "before",
    ]);

    await ns.kubectl("delete", "pb", "moving");
    await expect.poll(() => Promise.all([cacheOf("before"), cacheOf("after")])).toEqual([[], []]);
    expect(await holds("leaver", bundle)).toBe(true);
  });

  test("a cache that leaves can write is never linked from while it is damaged", async () => {
    await ns.addPods("open", { open: {} });
    const first = await submit("open", newBundle(), { pool: "open" });
    await expectHealthy("open", first, "open");
    const file = `${cachePath(first.digest)}/skills/common/SKILL.md`;
    await ns.sh(
      "open",
      `cp -p ${file} /tmp/old && printf poison >${file} && touch -r /tmp/old ${file}`,
    );
    await expectHealthy("open", await submit("open", newBundle(), { pool: "open" }), "open");
  });
});

test.each([
  ["changed", "echo x >>skills/common/SKILL.md"],
  ["added", "touch skills/extra"],
  ["missing", "rm skills/own/SKILL.md"],
])("a file that is %s is repaired at the next interval", async (name, damage) => {
  const bundle = await submit(name, newBundle(), { interval: "2s" });
  await expectHealthy(name, bundle);
  await ns.sh((await ns.pods())[0], `cd ${cachePath(bundle.digest)} && ${damage}`, "cache");
  await expectHealthy(name, bundle);
  await ns.kubectl("delete", "pb", name);
});

test("a resource that is recreated under its name starts a new history", async () => {
  const old = await submit("again", newBundle());
  await expectHealthy("again", old);
  await ns.kubectl("delete", "pb", "again");
  const bundle = await submit("again", newBundle());
  await expectHealthy("again", bundle);
  expect(await admitted("again")).toEqual([bundle.digest]);
  await expect.poll(async () => holds((await ns.pods())[0], old)).toBe(false);
});

test("a digest that two resources share stays until both are deleted", async () => {
  const [pod] = await ns.pods();
  const onlyOne = await submit("one", newBundle());
  await expectHealthy("one", onlyOne);
  const shared = await submit("one", newBundle());
  await apply("two", shared);
  for (const name of ["one", "two"]) await expectHealthy(name, shared);
  await ns.kubectl("delete", "pb", "one");
  await expect.poll(() => holds(pod, onlyOne)).toBe(false);
  await reconcileNow("two");
  expect(await holds(pod, shared)).toBe(true);
  await ns.kubectl("delete", "pb", "two");
  await expect.poll(() => holds(pod, shared)).toBe(false);
});

test("of ten pushes that race, the last wins and each other one succeeds or says that it lost", async () => {
  const users = Array.from({ length: 10 }, (_, i) =>
    ns.laptop({ ".claude/skills/a/SKILL.md": skill(`Take ${i}`) }),
  );
  const results = await Promise.all(
    users.map((user) => user.promote("push", "--name", "race", "--json")),
  );
  const outcomes = results.map(({ stdout }) => JSON.parse(stdout));
  const { digest } = (await ns.bundle("race")).spec;
  expect(outcomes.filter(({ ready, error }) => !ready && error.code !== "superseded")).toEqual([]);
  expect(outcomes).toContainEqual(expect.objectContaining({ digest, ready: true }));
  expect(await ns.state("race")).toEqual({ ready: true, reason: "Warm", warm: "2/2", digest });
});

test("an admission that races a retirement either keeps the bundle or is refused", async () => {
  const store = await ns.store();
  const [pod] = await ns.pods();
  const spec = { revisionHistoryLimit: 0, interval: "1s" };
  let old = await submit("retiring", newBundle(), spec);
  await expectHealthy("retiring", old);
  for (const delayMs of [0, 60, 150, 400]) {
    const placement = { digest: old.digest, pool: "default" };
    const next = await submit("retiring", newBundle(), spec);
    await new Promise((resolve) => setTimeout(resolve, delayMs));
    const pinned = await pin(store, placement, "leaf", 600_000);
    await expect
      .poll(() => ns.state("retiring"))
      .toMatchObject({ ready: true, digest: next.digest });
    await reconcileNow("retiring");
    if (pinned) expect(await holds(pod, old)).toBe(true);
    await unpin(store, placement, "leaf");
    await expect.poll(() => holds(pod, old)).toBe(false);
    expect([await admitted("retiring"), await pin(store, placement, "late", 1000)]).toEqual([
      [next.digest],
      false,
    ]);
    old = next;
  }
  await ns.kubectl("delete", "pb", "retiring");
});

test("forged blobs and a lockfile that misdescribes its blob reach no pod", async () => {
  const store = await ns.store();
  const honest = await submit("forged-lockfile", newBundle(), { suspend: true });
  const { lockfile } = (await ns.bundle("forged-lockfile")).spec;
  await apply("forged-lockfile", honest, {
    lockfile: { ...lockfile, skills: lockfile.skills.slice(1) },
  });
  await expect
    .poll(() => ns.state("forged-lockfile"))
    .toMatchObject({ ready: false, reason: "LockfileMismatch" });

  const digests = [honest.digest];
  for (const [index, [, reason, make]] of FORGERIES.entries()) {
    const forged = make();
    await forged.storeIn(store);
    await apply(`forged-${index}`, forged);
    await expect
      .poll(() => ns.state(`forged-${index}`))
      .toMatchObject({ ready: false, reason, digest: undefined });
    digests.push(forged.digest);
  }
  const log = await ns.kubectl("logs", "deployment/promote-operator");
  const installed = log
    .split("\n")
    .map((line) => JSON.parse(line))
    .filter(({ kind }) => kind === "installed");
  expect(installed.filter(({ digest }) => digests.includes(digest))).toEqual([]);
  expect(await holds((await ns.pods())[0], honest)).toBe(false);
});
