import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { openStore } from "../../cli/cluster/store.ts";
import { readInstallation } from "../../core/installation.ts";
import { CHART, useNamespace, valuesArgs } from "../support/cluster.ts";
import { documentedUsers } from "../support/failover.ts";
import { ROOT, tempDir } from "../support/files.ts";
import { skill } from "../support/laptop.ts";
import { operatorOf } from "../support/operator.ts";
import { output } from "../support/run.ts";

const FILES = { ".claude/skills/a/SKILL.md": skill("A") };

describe("the chart's Redis", () => {
  const ns = useNamespace("install");
  const { reconcileNow } = operatorOf(ns);
  const values = { sandbox: { replicas: 1 }, redis: { persistence: { enabled: true } } };
  const user = ns.laptop(FILES);

  async function expectNothingLost() {
    await reconcileNow("billing");
    await expect.poll(() => ns.state("billing")).toMatchObject({ ready: true, warm: "1/1" });
    expect((await user.json("push")).uploaded.bytes).toBe(0);
  }

  beforeAll(async () => {
    await ns.kubectl(
      "label",
      "namespace",
      ns.name,
      "pod-security.kubernetes.io/enforce=restricted",
    );
    await ns.install(values);
    await user.json("push");
  });

  test("lets the pushers' credential reach only the bundle keys", async () => {
    const { redis, prefix } = await openStore(ns.api, await readInstallation(ns.api));
    const refused = [
      redis.set(`${prefix}:pin:x`, "1"),
      redis.get("other"),
      redis.flushall(),
      redis.keys("*"),
      redis.publish("other", "1"),
    ];
    const errors = (await Promise.allSettled(refused)).map(
      ({ reason }) => reason?.message.split(" ")[0],
    );
    redis.disconnect();
    expect(errors).toEqual(refused.map(() => "NOPERM"));
  });

  test("loses nothing in a restart", async () => {
    await ns.kubectl("delete", "pod", "promote-redis-0");
    await expect
      .poll(() => ns.kubectl("get", "pod", "promote-redis-0", "-o", "jsonpath={..ready}"))
      .toBe("true");
    await expectNothingLost();
  });

  test("turns Ready false when it is flushed, until a push", async () => {
    await (await ns.store()).redis.flushall();
    await reconcileNow("billing");
    expect(await ns.state("billing")).toMatchObject({ ready: false, reason: "BlobMissing" });
    expect((await user.json("push")).ready).toBe(true);
  });

  test("makes a push say so when it is full, and is reported when it evicts", async () => {
    const { redis } = await ns.store();
    const big = ns.laptop({ ...FILES, ".claude/skills/a/data.bin": randomBytes(1_000_000) });
    await redis.config("SET", "maxmemory", "1");
    expect(await big.promote("push", "--name", "big")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Redis is full"),
    });
    await redis.config("SET", "maxmemory", "2gb", "maxmemory-policy", "allkeys-lru");
    expect((await big.json("push", "--name", "big")).ready).toBe(true);
    expect((await big.promote("status", "big")).stdout).toContain(
      "maxmemory-policy is allkeys-lru",
    );
  });

  test("keeps its data through an upgrade, and through an uninstall and install", async () => {
    await ns.install({ ...values, operator: { logLevel: "warn" } });
    await expectNothingLost();
    await output("helm", ["uninstall", "promote", "-n", ns.name, "--wait"]);
    await expect.poll(() => ns.kubectl("get", "pods", "-o", "name")).toBe("");
    await ns.install(values);
    await expectNothingLost();
    expect((await user.json("history")).revisions).toHaveLength(1);
  });

  test("does not hold up the deletion of its namespace", async () => {
    expect(await ns.kubectl("delete", "namespace", ns.name, "--timeout=4m")).toContain("deleted");
  });
});

describe("an external Redis with TLS and ACL users", () => {
  const home = useNamespace("redis");
  const teams = [useNamespace("red"), useNamespace("blue")];
  const host = `redis.${home.name}.svc.cluster.local`;
  const secret = (name: string, stringData: object) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name },
    stringData,
  });

  async function startRedis() {
    const cwd = tempDir();
    const subject = ["-subj", "/CN=redis", "-addext", `subjectAltName=DNS:${host}`];
    await output(
      "openssl",
      [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        "key",
        "-out",
        "crt",
        ...subject,
      ],
      { cwd },
    );
    const [key, crt] = ["key", "crt"].map((file) => readFileSync(join(cwd, file), "utf8"));
    const tls = [
      "port 0",
      "tls-port 6380",
      "tls-cert-file /conf/crt",
      "tls-key-file /conf/key",
      "tls-auth-clients no",
    ];
    const conf = [
      ...tls,
      'save ""',
      "user default off",
      "protected-mode no",
      ...teams.flatMap(({ name }) => documentedUsers(name)),
    ].join("\n");
    const { image } = parse(readFileSync(join(ROOT, ".cluster/values.yaml"), "utf8")).redis;
    const container = {
      name: "redis",
      image,
      command: ["redis-server", "/conf/conf"],
      volumeMounts: [{ name: "conf", mountPath: "/conf" }],
    };
    await home.apply(secret("conf", { key, crt, conf }), {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: "redis" },
      spec: { selector: { app: "redis" }, ports: [{ port: 6380 }] },
    });
    const spec = {
      containers: [container],
      volumes: [{ name: "conf", secret: { secretName: "conf" } }],
    };
    await expect
      .poll(() =>
        home.apply({
          apiVersion: "v1",
          kind: "Pod",
          metadata: { name: "redis", labels: { app: "redis" } },
          spec,
        }),
      )
      .toBeTruthy();
    await home.kubectl("wait", "--for=condition=Ready", "pod/redis", "--timeout=3m");
    return crt;
  }

  async function renderInto(team, ca: string) {
    const external = {
      host,
      port: 6380,
      tls: true,
      ca,
      username: team.name,
      pushUsername: `${team.name}-pusher`,
    };
    const redis = { external, existingSecret: "mine", existingPushSecret: "mine" };
    const values = valuesArgs({
      redis,
      operator: { replicas: 1 },
      harness: { replicas: 0 },
      sandbox: { replicas: 1 },
    });
    // Both bring the CRD, as two Argo CD applications would.
    const input = await output("helm", [
      "template",
      "promote",
      CHART,
      "-n",
      team.name,
      ...values,
      "--set",
      "crds.install=true",
    ]);
    await team.apply(secret("mine", { password: `secret-${team.name}` }));
    await output("kubectl", ["apply", "--server-side", "--force-conflicts", "-f", "-"], { input });
    for (const workload of [
      "statefulset/promote-relay",
      "deployment/promote-operator",
      "deployment/promote-pool-default",
    ]) {
      await team.kubectl("rollout", "status", workload, "--timeout=3m");
    }
  }

  test("serves two namespaces, which laptops reach through the relay and which never meet", async () => {
    const ca = await startRedis();
    await Promise.all(teams.map((team) => renderInto(team, ca)));
    const [red, blue] = await Promise.all(teams.map((team) => team.laptop(FILES).json("push")));
    expect([red.ready, blue.ready, blue.digest]).toEqual([true, true, red.digest]);
    expect(Math.min(red.uploaded.bytes, blue.uploaded.bytes)).toBeGreaterThan(0);

    const { redis } = await openStore(teams[0].api, await readInstallation(teams[0].api));
    await expect(redis.get(`promote:${teams[1].name}:bundle:v1:x`)).rejects.toThrow("NOPERM");
    redis.disconnect();
  });
});
