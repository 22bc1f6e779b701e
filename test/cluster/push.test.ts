import { once } from "node:events";
import { createServer } from "node:net";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { digestOf, hexOf } from "../../core/digest.ts";
import { loadKubeConfig } from "../../core/kube/config.ts";
import { resourceFor } from "../../core/resource/from-lockfile.ts";
import { cachePath } from "../../core/sandbox/paths.ts";
import { partKey } from "../../core/store/keys.ts";
import { useNamespace } from "../support/cluster.ts";
import { skill } from "../support/laptop.ts";

const ns = useNamespace("push");
beforeAll(() => ns.install({ sandbox: { replicas: 3 } }));

const SKILLS = {
  "skills/review/SKILL.md": skill("Review"),
  "skills/review/run": "#!/bin/sh\necho ran\n",
  "skills/größe test/SKILL.md": skill("Sizes"),
  [`skills/review/${"long-".repeat(40)}.bin`]: Buffer.from(
    Array.from({ length: 700_000 }, (_, i) => (i * i) >> 7),
  ),
};

/** Each test has its own digest and parts, through `salt`. */
function newUser(salt: string) {
  const inHome = Object.entries(SKILLS).map(([path, data]) => [`~/.claude/${path}`, data]);
  const own = {
    [`.claude/skills/${salt}/SKILL.md`]: skill(salt),
    "CLAUDE.md": "private context",
    "memory/MEMORY.md": "private memory",
  };
  const user = ns.laptop({ ...Object.fromEntries(inHome), ...own });
  return { ...user, push: (...args: string[]) => user.json("push", "--name", salt, ...args) };
}

async function expectSourceIn(pod: string, digest: string, salt: string) {
  const listing = await ns.sh(
    pod,
    `cd ${cachePath(digest)} && find . -type f -exec sha256sum {} +`,
  );
  const files = Object.entries({ ...SKILLS, [`skills/${salt}/SKILL.md`]: skill(salt) });
  expect(listing.split("\n").sort()).toEqual(
    files.map(([path, data]) => `${hexOf(digestOf(data))}  ./${path}`).sort(),
  );
}

test("a push ends Ready, with the source in every pod and memory in none", async () => {
  const { digest } = await newUser("first").push();
  expect(await ns.kubectl("get", "pb", "first")).toMatch(
    new RegExp(
      `^NAME +READY +WARM +DIGEST +STATUS +AGE\\nfirst +True +3/3 +${hexOf(digest).slice(0, 12)} `,
    ),
  );
  await ns.kubectl("wait", "--for=condition=Ready", "promotedbundle/first");
  for (const pod of await ns.pods()) await expectSourceIn(pod, digest, "first");
});

test("a sandbox can run a bundle's script, and can neither list nor change the cache", async () => {
  const path = cachePath((await newUser("sealed").push()).digest);
  const [pod] = await ns.pods();
  expect(await ns.sh(pod, `${path}/skills/review/run`)).toBe("ran");
  await expect(ns.sh(pod, "ls /workspace/.sh-config")).rejects.toThrow("Permission denied");
  await expect(ns.sh(pod, `touch ${path}/new`)).rejects.toThrow("Read-only");
});

test("a second push uploads nothing, and an edit only its skill and the manifest", async () => {
  const user = newUser("edit");
  await user.push();
  expect((await user.promote("push")).stdout).toContain(", 0 B uploaded");
  user.write({ ".claude/skills/edit/SKILL.md": skill("edit", "Changed.") });
  const { uploaded, digest, pods } = await user.push();
  expect([uploaded.parts, pods.summary]).toEqual([["manifest.json", "skills/edit"], "3/3"]);
  expect(
    await ns.sh((await ns.pods())[0], `cat ${cachePath(digest)}/skills/edit/SKILL.md`),
  ).toContain("Changed.");
});

test("an empty pool is never Ready, and BusyBox pods that join it are warmed unasked", async () => {
  const user = newUser("plain");
  await user.push("--pool", "plain", "--no-wait");
  await expect
    .poll(() => ns.state("plain"))
    .toMatchObject({ ready: false, reason: "PoolEmpty", warm: "0/0" });

  await ns.addPods("plain", { "plain-1": {} });
  await expect.poll(() => ns.state("plain")).toMatchObject({ ready: true, warm: "1/1" });
  await ns.addPods("plain", { "plain-2": {} });
  await expect.poll(() => ns.state("plain")).toMatchObject({ ready: true, warm: "2/2" });
  await expectSourceIn("plain-2", (await ns.state("plain")).digest, "plain");
  expect((await user.promote("status", "plain")).stdout).toMatch(/isolated +False/);
});

test("a resource waits for a missing blob", async () => {
  const user = newUser("missing");
  await ns.apply(resourceFor((await user.json("build", "--name", "missing")).lockfile));
  await expect
    .poll(() => ns.state("missing"))
    .toMatchObject({ ready: false, reason: "BlobMissing" });
  expect((await user.push()).ready).toBe(true);
});

test("a corrupt blob is not Ready, and one push repairs it whether or not that was noticed", async () => {
  const user = newUser("corrupt");
  const { lockfile } = await user.push();
  const store = await ns.store();
  const corrupt = () =>
    store.redis.set(
      partKey(store, lockfile.skills.find(({ name }) => name === "corrupt").hash),
      "junk",
    );

  await corrupt();
  expect(await user.push()).toMatchObject({ ready: true, uploaded: { parts: ["skills/corrupt"] } });

  await corrupt();
  await ns.kubectl("annotate", "pb", "corrupt", "promote.dev/reconcile-requested-at=1");
  await expect
    .poll(() => ns.state("corrupt"))
    .toMatchObject({ ready: false, reason: "BlobCorrupt" });
  expect((await ns.bundle("corrupt")).status.revisions).toEqual([]);
  expect((await user.push()).ready).toBe(true);
});

test("the CRD explains itself and refuses a bad spec", async () => {
  expect(await ns.kubectl("explain", "pb.spec.minReady")).toContain("Warm pods needed");
  const good = resourceFor((await newUser("cel").json("build", "--name", "cel")).lockfile);
  const applying = (spec: object) => ns.apply({ ...good, spec: { ...good.spec, ...spec } });
  await expect(applying({ digest: digestOf("other") })).rejects.toThrow(
    "digest must equal lockfile.digest",
  );
  await expect(applying({ minReady: "0%" })).rejects.toThrow("percentage from 1% to 100%");
  await expect(applying({ interval: "0s" })).rejects.toThrow("from 1s to 24h");
  await expect(applying({ pool: "a,b=c" })).rejects.toThrow("spec.pool");
});

describe("a push that cannot work leaves the lockfile and the resource as they were", () => {
  let user: ReturnType<typeof newUser>;
  let digest: string;
  beforeAll(async () => {
    user = newUser("intact");
    ({ digest } = await user.push());
    user.write({ ".claude/skills/intact/SKILL.md": skill("Edited") });
  });

  async function expectRefusal(reason: string, ...args: string[]) {
    const before = user.lockfileText();
    const { code, stderr } = await user.promote("push", ...args);
    expect(stderr).toMatch(new RegExp(`^error: .*\\[${reason}\\]\\nhint: .*\\n$`));
    expect(stderr).not.toContain("hunter2");
    expect([code, user.lockfileText(), (await ns.bundle("intact")).spec.digest]).toEqual([
      1,
      before,
      digest,
    ]);
  }

  test("in a namespace without promote", () => expectRefusal("not_installed", "-n", "default"));

  test("without permission", async () => {
    const config = loadKubeConfig({ kubeconfig: user.path("~/.kube/config") });
    config.users = [
      { name: config.getCurrentUser().name, token: await ns.kubectl("create", "token", "default") },
    ];
    user.write({ "~/nobody": config.exportConfig() });
    await expectRefusal("forbidden", "--kubeconfig", user.path("~/nobody"));
  });

  test("with a Redis that is silent, then down", async () => {
    const server = createServer((socket) => socket.resume().on("error", () => {})).listen(
      0,
      "127.0.0.1",
    );
    await once(server, "listening");
    const url = `redis://:hunter2@127.0.0.1:${server.address().port}`;
    await expectRefusal("store_unreachable", "--redis-url", url);
    server.close();
    await expectRefusal("store_unreachable", "--redis-url", url);
  });

  test("with a wrong password", async () => {
    const setPassword = (password: string) =>
      ns.kubectl("patch", "secret", "promote-push", "-p", JSON.stringify({ data: { password } }));
    const right = await ns.kubectl(
      "get",
      "secret",
      "promote-push",
      "-o",
      "jsonpath={.data.password}",
    );
    onTestFinished(async () => void (await setPassword(right)));
    await setPassword(btoa("hunter2"));
    await expectRefusal("store_denied");
  });
});
