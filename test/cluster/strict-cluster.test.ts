import { join } from "node:path";
import { expect, test } from "vitest";
import { startGitServer } from "../../scripts/git-server.ts";
import { CHART, RELEASED_CHART, useNamespace, valuesArgs } from "../support/cluster.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { useHarness } from "../support/harness.ts";
import { skill } from "../support/laptop.ts";
import { output } from "../support/run.ts";
import { bash, obey, orders, outputsOf } from "../support/scripts.ts";

// As on OpenShift: one id for the whole namespace, which no image knows, and the group 0.
const UID = 1000680000;
const limits = { limits: { cpu: "2" } };
const workload = { podSecurityContext: { runAsUser: UID, fsGroup: UID }, resources: limits };
let repoUrl: string;

const release = useHarness("strict", async (host) => {
  const root = writeTree(tempDir(), { "app/app.txt": "one\n" });
  const git = ["-C", join(root, "app"), "-c", "user.name=t", "-c", "user.email=t@localhost"];
  for (const command of ["init -b main", "add -A", "commit -m one"])
    await output("git", [...git, ...command.split(" ")]);
  const { url } = await startGitServer(root, "made-up-token", host);
  repoUrl = `${url}/app`;

  const { kubectl, name } = release;
  await kubectl("create", "secret", "generic", "git", "--from-literal=token=made-up-token");
  await kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted");
  await kubectl("create", "quota", "all", "--hard=limits.cpu=20,limits.memory=20Gi");
  await kubectl("wait", "quota/all", "--for=jsonpath={.status.used}");
  return {
    fixedUserIds: false,
    operator: workload,
    harness: workload,
    redis: { ...workload, persistence: { enabled: true } },
    sandbox: {
      ...workload,
      replicas: 1,
      cacheResources: limits,
      disruptionBudget: { maxUnavailable: 1 },
      gitCredentials: [{ url, secret: "git" }],
    },
  };
});

test("under a quota on limits and an arbitrary user id, a push, a leaf and a checkout work", async () => {
  const user = release.laptop({ ".claude/skills/a/SKILL.md": skill("A") });
  const { digest: configRef, ready } = await user.json("push");
  expect(ready).toBe(true);

  release.model.script = obey;
  const result = await release.leaf({
    configRef,
    repoUrl,
    prompt: orders(
      bash("echo $(id -u):$(id -g); ls ~/.claude/skills/"),
      bash("touch ~/.claude/skills/a/SKILL.md"),
      bash("echo two >>app.txt && git commit -qam two && git log --format=%s"),
    ),
  });
  expect(outputsOf(result)).toEqual([
    `${UID}:0\na\n`,
    expect.stringContaining("Read-only file system"),
    "two\none\n",
  ]);
  expect(result.patch).toContain("+two");
  const used = await release.kubectl("get", "quota", "all", "-o", "jsonpath={.status.used}");
  expect(JSON.parse(used)["limits.cpu"]).toBe("10");
});

test("the sandbox's gh shows a pull request, though GitHub no longer has projectCards", async () => {
  // gh sends everything to this socket, where it gets what GitHub would answer.
  const github = `
    const { spawn } = require("node:child_process");
    const pullRequest = { number: 1, title: "Fix the rounding", state: "OPEN" };
    const server = require("node:http").createServer(async (request, response) => {
      const query = await require("node:stream/consumers").text(request);
      const answer = query.includes("projectCards")
        ? { errors: [{ message: "Projects (classic) is being deprecated" }] }
        : { data: { repository: query.includes("projectItems") ? {} : { pullRequest } } };
      response.setHeader("content-type", "application/json").end(JSON.stringify(answer));
    });
    server.listen("/tmp/github", () =>
      spawn("gh", ["pr", "view", "1", "-R", "a/b"], { stdio: "inherit" }).on("exit", process.exit));`;
  const [pod] = await release.pods();
  const script = `export HOME=/tmp GH_TOKEN=made-up; gh config set http_unix_socket /tmp/github && node -e "$0"`;
  expect(await release.kubectl("exec", pod, "--", "sh", "-c", script, github)).toContain(
    "Fix the rounding",
  );
});

test("a disruption budget lets even the only pod be evicted", async () => {
  const [pod] = await release.pods();
  await expect
    .poll(() => release.kubectl("get", "pdb", "-o", "jsonpath={..disruptionsAllowed}"))
    .toBe("1");
  const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: pod } };
  const eviction = `${release.api.path("v1", "pods", pod)}/eviction`;
  await release.api.request(eviction, { method: "POST", body });
  expect(await release.pods()).not.toContain(pod);
});

const unbound = useNamespace("unbound");

test("a push to a Redis that gets no volume says so, and what to do", async () => {
  const values = valuesArgs({
    operator: { replicas: 0 },
    harness: { replicas: 0 },
    sandbox: { replicas: 0 },
    redis: { persistence: { storageClass: "absent" } },
  });
  await output("helm", ["install", "promote", CHART, "-n", unbound.name, ...values]);
  const user = unbound.laptop({ ".claude/skills/a/SKILL.md": skill("A") });
  await expect
    .poll(async () => (await user.promote("push", "--no-wait")).stderr)
    .toMatch(/promote-redis-0 cannot start: .*\nhint: .*redis.persistence.storageClass/);
});

const upgraded = useNamespace("upgrade");

test("the released chart upgrades, with --reuse-values and with labels on everything", async () => {
  // The API server's word on immutable fields is all that counts here, so no pod needs to start.
  await upgraded.kubectl("create", "quota", "none", "--hard=pods=0,persistentvolumeclaims=0");
  const helm = (...args: string[]) => output("helm", [...args, "-n", upgraded.name]);
  await helm("install", "promote", RELEASED_CHART, ...valuesArgs({ pools: { gpu: {} } }));
  await helm("upgrade", "promote", CHART, "--reuse-values", "--set", "commonLabels.team=a");
  const labelled = await upgraded.kubectl("get", "deploy,sts", "-l", "team=a", "-o", "name");
  expect(labelled.split("\n")).toHaveLength(5);
});
