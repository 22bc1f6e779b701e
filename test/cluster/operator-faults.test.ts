import { expect, test } from "vitest";
import { copyName } from "../../core/sandbox/paths.ts";
import { useRelease } from "../support/cluster.ts";
import { newBundle, operatorOf } from "../support/operator.ts";
import { useProxiedOperators } from "../support/proxied-operator.ts";

const ns = useRelease("faults", { operator: { replicas: 0 } });
const rig = useProxiedOperators(ns);
const { submit, expectHealthy, cacheOf, holds, reconcileNow } = operatorOf(ns);

const MEGABYTE = 1_000_000;
const isStatusWrite = ({ method, url }) => method === "PATCH" && url.includes("/status");
const leftoversIn = async (pod: string) =>
  (await cacheOf(pod, "cache")).filter((name) => name.startsWith("."));

test.each([
  [
    "while verifying",
    "verify",
    (kill) => ({ redis: (command) => command.includes(":part:") && kill() }),
  ],
  ["mid-transfer", "transfer", (kill) => ({ exec: (sent) => sent > MEGABYTE && kill() })],
  [
    "before the status write",
    "write",
    (kill) => ({ request: (request) => isStatusWrite(request) && kill() }),
  ],
])("an operator that is killed %s is finished by the next", async (_, name, hooksFor) => {
  const bundle = await submit(name, newBundle(2 * MEGABYTE));
  const doomed = rig.start();
  rig.hooks = hooksFor(() => doomed.kill() || true);
  await doomed.exited;
  expect((await ns.state(name)).ready).not.toBe(true);

  rig.hooks = {};
  rig.start();
  await expectHealthy(name, bundle);
  for (const pod of await ns.pods()) await expect.poll(() => leftoversIn(pod)).toEqual([]);
  await ns.kubectl("delete", "pb", name);
});

test("the standby takes over from a killed leader, and a leader that is stopped hands the Lease back", async () => {
  const leader = rig.start("first");
  await expect.poll(leader.leads).toBe(true);
  const standby = rig.start("second");
  await expectHealthy("failover", await submit("failover", newBundle()));
  expect(standby.leads()).toBe(false);

  leader.kill();
  await expectHealthy("failover", await submit("failover", newBundle()));
  expect(await (await standby.get("/metrics")).text()).toContain(
    'promote_bundle_ready{bundle="failover"} 1',
  );

  standby.kill("SIGTERM");
  expect(await standby.exited).toEqual([0, null]);
  expect(
    await ns.kubectl("get", "lease", "promote-operator", "-o", "jsonpath={.spec.holderIdentity}"),
  ).toBe("");
});

test("what changed while the watches were down and their history expired is seen, and readiness shows it", async () => {
  const operator = rig.start();
  const gone = await submit("gone", newBundle());
  await expectHealthy("gone", gone);
  expect((await operator.get("/readyz")).status).toBe(200);

  rig.hooks.request = ({ url }, response) =>
    url.includes("watch=true") && Boolean(response.destroy());
  for (const watch of rig.watches) watch.destroy();
  await ns.kubectl("delete", "pb", "gone");
  const missed = await submit("missed", newBundle());
  await expect.poll(async () => (await operator.get("/readyz")).status).toBe(503);

  const expired = new Set();
  rig.hooks.request = ({ url }, response) => {
    const [path] = url.split("?");
    if (!url.includes("watch=true") || expired.has(path)) return false;
    expired.add(path);
    return Boolean(response.end(`${JSON.stringify({ type: "ERROR", object: { code: 410 } })}\n`));
  };
  await expectHealthy("missed", missed);
  await expect.poll(async () => holds((await ns.pods())[0], gone)).toBe(false);
  await expect.poll(async () => (await operator.get("/readyz")).status).toBe(200);
});

test.each([409, 429, 500])(
  "an API server that answers %i for a while only delays a resource",
  async (status) => {
    const operator = rig.start();
    await expect.poll(operator.leads).toBe(true);
    const name = `code-${status}`;
    const refusals = new Map();
    rig.hooks.request = ({ method, url }, response) => {
      const kind = `${method} ${url.replace(/\?.*|\/code-\d+-.*/, "")}`;
      if (!/controllerrevisions|status/.test(url) || refusals.get(kind) >= 3) return false;
      refusals.set(kind, (refusals.get(kind) ?? 0) + 1);
      return Boolean(response.writeHead(status).end("{}"));
    };
    await expectHealthy(name, await submit(name, newBundle()));
    expect([...refusals.keys()]).toEqual(
      expect.arrayContaining([
        expect.stringMatching(/^PATCH.*status$/),
        expect.stringMatching(/^POST/),
      ]),
    );
    await ns.kubectl("delete", "pb", name);
  },
);

test("an exec that is cut mid-stream never leaves a partial directory in sight", async () => {
  let cuts = 0;
  rig.hooks.exec = (sent) => sent > MEGABYTE && Boolean(++cuts);
  const bundle = newBundle(2 * MEGABYTE);
  const [pod] = await ns.pods();
  const path = `/workspace/.sh-config/${copyName(bundle.digest)}`;
  // It looks from before the first transfer, and prints the size of the first copy that it sees.
  const firstSeen = ns.sh(
    pod,
    `until [ -e ${path} ]; do sleep 0.02; done; wc -c <${path}/skills/own/SKILL.md`,
  );
  rig.start();
  await submit("cut", bundle);
  await expect.poll(() => ns.state("cut")).toMatchObject({ ready: false, reason: "TooFewWarm" });
  expect([cuts >= 4, await holds(pod, bundle)]).toEqual([true, false]);

  rig.hooks = {};
  await expectHealthy("cut", bundle);
  expect(await firstSeen).toBe(String(2 * MEGABYTE));
  await expect.poll(() => leftoversIn(pod)).toEqual([]);
});

test("a new operator removes what was deleted, orphaned or half staged while none ran", async () => {
  const first = rig.start();
  const [deleted, kept] = [await submit("deleted", newBundle()), await submit("kept", newBundle())];
  await expectHealthy("deleted", deleted);
  await expectHealthy("kept", kept);
  first.kill();
  await first.exited;

  const [pod] = await ns.pods();
  const junk = [copyName(newBundle().digest), `.work-${crypto.randomUUID()}`];
  await ns.sh(
    pod,
    `cd /workspace/.sh-config && mkdir -p ${junk.join("/skills ")} not-ours`,
    "cache",
  );
  await ns.kubectl("delete", "pb", "deleted");
  rig.start();
  const unwanted = [...junk, copyName(deleted.digest)];
  await expect
    .poll(async () => (await cacheOf(pod, "cache")).filter((name) => unwanted.includes(name)))
    .toEqual([]);
  expect(await cacheOf(pod, "cache")).toEqual(
    expect.arrayContaining(["not-ours", copyName(kept.digest)]),
  );
});

test("at steady state the operator writes nothing but its Lease, and it never writes a spec", async () => {
  await ns.kubectl("delete", "pb", "--all");
  const operator = rig.start();
  await expectHealthy("steady", await submit("steady", newBundle(), { interval: "1s" }));
  await reconcileNow("steady");
  await expect
    .poll(() =>
      ns.kubectl(
        "get",
        "events",
        "--field-selector",
        "involvedObject.name=steady",
        "-o",
        "jsonpath={..reason}",
      ),
    )
    .toBe("Warm");

  rig.requests.length = 0;
  const rounds = () =>
    rig.requests.filter((request) => request.includes("controllerrevisions")).length;
  await expect.poll(rounds).toBeGreaterThan(3);
  expect(
    rig.requests.filter((request) => !request.startsWith("GET") && !request.includes("/leases")),
  ).toEqual([]);
  const { metadata } = await ns.bundle("steady");
  expect(metadata.generation).toBe(1);
  expect(operator.log().filter(({ level }) => level === "error")).toEqual([]);
});
