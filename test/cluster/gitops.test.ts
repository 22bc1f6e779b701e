import { expect, test } from "vitest";
import { loadKubeConfig } from "../../core/kube/config.ts";
import { CACHE_ROOT, copyName } from "../../core/sandbox/paths.ts";
import { indexKey, partKey } from "../../core/store/keys.ts";
import { useRelease } from "../support/cluster.ts";
import { hooksOf } from "../support/components.ts";
import { readTree } from "../support/files.ts";
import { skill } from "../support/laptop.ts";
import { newBundle, operatorOf } from "../support/operator.ts";
import { output } from "../support/run.ts";

const ns = useRelease("gitops");
const { apply, submit, expectHealthy, holds, admitted } = operatorOf(ns);

function newProject(name: string) {
  const user = ns.laptop();
  const edit = (text: string) =>
    user.write({ ".claude/skills/on/SKILL.md": skill(`${name} ${text}`) });
  edit("first");
  return {
    ...user,
    edit,
    push: (...args: string[]) => user.json("push", "--name", name, ...args),
    /** What Flux does with the committed manifest. */
    async sync() {
      const args = [
        "apply",
        "--server-side",
        "--force-conflicts",
        "--field-manager=kustomize-controller",
      ];
      await output("kubectl", [...args, "-n", ns.name, "-f", "-"], {
        input: (await user.promote("manifest")).stdout,
      });
    },
  };
}

const conditions = async (name: string) =>
  (await ns.bundle(name)).status.conditions.map(({ type, status }) => `${type}=${status}`);

test("the resource and the blob may arrive in either order", async () => {
  const project = newProject("either");
  const { digest } = await project.json("build", "--name", "either");
  await project.sync();
  await expect
    .poll(() => ns.state("either"))
    .toMatchObject({ ready: false, reason: "BlobMissing" });
  expect(await conditions("either")).toEqual(
    expect.arrayContaining(["Reconciling=True", "Verified=False"]),
  );
  await project.push("--no-apply");
  await expect.poll(() => ns.state("either")).toMatchObject({ ready: true, digest });
  expect(await conditions("either")).toEqual(["Ready=True", "Verified=True", "Isolated=True"]);

  project.edit("second");
  const second = await project.push("--no-apply");
  expect((await ns.bundle("either")).spec.digest).toBe(digest);
  await project.sync();
  await expect.poll(() => ns.state("either")).toMatchObject({ ready: true, digest: second.digest });
});

test("a push does not take a resource from a GitOps tool unless it is told to", async () => {
  const project = newProject("managed");
  await project.json("build", "--name", "managed");
  await project.sync();
  expect((await project.push()).ready).toBe(true);
  project.edit("second");
  expect(await project.promote("push")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("kustomize-controller"),
  });
  expect((await project.push("--take-over")).ready).toBe(true);
});

test("history names the commit and the pusher, and rollback needs no checkout", async () => {
  const project = newProject("plain");
  const git = (...args: string[]) =>
    output("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], {
      cwd: project.project,
      env: project.env,
    });
  await git("commit", "--allow-empty", "-m", "First");
  const first = await project.push();
  project.edit("second");
  const second = await project.push("--entry", "on");

  const elsewhere = ns.laptop();
  const pushedBy = await ns.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}");
  expect((await elsewhere.json("history", "plain")).revisions).toMatchObject([
    { number: 2, digest: second.digest, state: "current" },
    {
      number: 1,
      digest: first.digest,
      state: "admitted",
      commit: await git("rev-parse", "HEAD"),
      pushedBy,
    },
  ]);
  expect(await elsewhere.json("rollback", "plain")).toMatchObject({
    digest: first.digest,
    held: false,
  });
  expect((await ns.bundle("plain")).spec.digest).toBe(first.digest);
  expect((await elsewhere.json("rollback", "plain", "--to", "2")).digest).toBe(second.digest);
  expect(await elsewhere.promote("rollback", "plain", "--to", "9")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("unknown_revision"),
  });
});

test("a rollback of a managed resource holds through a sync until it is released", async () => {
  const project = newProject("held");
  const digests = [];
  for (const text of ["good", "bad"]) {
    project.edit(text);
    digests.push((await project.push("--no-apply")).digest);
    await project.sync();
    await expect
      .poll(() => ns.state("held"))
      .toMatchObject({ ready: true, digest: digests.at(-1) });
  }
  expect(await project.json("rollback")).toMatchObject({ digest: digests[0], held: true });
  project.edit("still bad");
  const { digest } = await project.push("--no-apply");
  await project.sync();
  await expect
    .poll(() => ns.state("held"))
    .toMatchObject({ ready: true, reason: "RolledBack", digest: digests[0] });
  expect(await project.json("rollback", "--release")).toMatchObject({ digest, held: false });
});

test("minReady holds a revision back, and so does suspend, while the earlier one stays admitted", async () => {
  const first = await submit("gated", newBundle());
  await expectHealthy("gated", first);
  const second = await submit("gated", newBundle(), { minReady: 3 });
  await expect
    .poll(() => ns.state("gated"))
    .toEqual({ ready: false, reason: "TooFewWarm", warm: "2/2", digest: first.digest });
  await apply("gated", second, { minReady: "100%", suspend: true });
  await expect.poll(() => ns.state("gated")).toMatchObject({ ready: false, reason: "Suspended" });
  expect(await admitted("gated")).toEqual([first.digest]);
  await apply("gated", second, { minReady: "100%" });
  await expectHealthy("gated", second);
  expect(await admitted("gated")).toEqual([second.digest, first.digest]);
});

test("a purged digest leaves status, the pods and Redis, and takes nothing that another uses", async () => {
  const bad = await submit("purge", newBundle());
  await expectHealthy("purge", bad);
  const good = await submit("purge", newBundle());
  await expectHealthy("purge", good);
  await ns.kubectl("annotate", "pb", "purge", `promote.dev/purged=${bad.digest}`);
  await expect.poll(async () => holds((await ns.pods())[0], bad)).toBe(false);
  const store = await ns.store();
  const keys = [indexKey(store, bad.digest), ...bad.parts.map((part) => partKey(store, part.hash))];
  // The index, the manifest, the common skill and its own skill.
  await expect
    .poll(() => Promise.all(keys.map((key) => store.redis.exists(key))))
    .toEqual([0, 0, 1, 0]);
  expect(await admitted("purge")).toEqual([good.digest]);
});

test("a pusher can push and roll back but not exec, and a viewer can only look", async () => {
  const project = newProject("roles");
  for (const role of ["pusher", "viewer"]) {
    await ns.kubectl("create", "serviceaccount", role);
    await ns.kubectl(
      "create",
      "rolebinding",
      role,
      `--role=promote-${role}`,
      `--serviceaccount=${ns.name}:${role}`,
    );
    const config = loadKubeConfig({ kubeconfig: project.path("~/.kube/config") });
    config.users = [
      { name: config.getCurrentUser().name, token: await ns.kubectl("create", "token", role) },
    ];
    project.write({ [`~/${role}`]: config.exportConfig() });
  }
  const as = (role: string) => ["--kubeconfig", project.path(`~/${role}`)];
  await project.push(...as("pusher"));
  project.edit("second");
  await project.push(...as("pusher"));
  await project.json("rollback", ...as("pusher"));
  await expect(ns.kubectl(...as("pusher"), "get", "secret", "promote-redis")).rejects.toThrow(
    "forbidden",
  );
  await expect(
    ns.kubectl(...as("pusher"), "exec", (await ns.pods())[0], "--", "true"),
  ).rejects.toThrow("forbidden");

  expect((await project.json("status", "roles", ...as("viewer"))).ready).toBe(true);
  expect((await project.json("history", ...as("viewer"))).revisions).toHaveLength(2);
  expect((await project.promote("push", ...as("viewer"))).stderr).toContain("[forbidden]");
});

test("a bundle for Claude Code is verified, cached without its settings, pulled and compared", async () => {
  const project = newProject("whole");
  const settings = (command: string) => JSON.stringify({ hooks: { Stop: hooksOf(command) } });
  project.write({
    ".claude/settings.json": settings(".claude/hooks/done.sh"),
    ".claude/hooks/done.sh": "#!/bin/sh\n",
    "~/.claude/skills/kit/.claude-plugin/plugin.json": '{ "name": "kit" }',
    "~/.claude/skills/kit/.mcp.json": "{}",
    "~/.claude/skills/kit/bin/tool": "#!/bin/sh\n",
    "~/.claude/skills/kit/skills/README.md": "No skill",
  });
  const { digest, lockfile } = await project.push("--no-apply", "--yes");
  await project.sync();
  // Its start would be checked next, and this release has no harness.
  await expect.poll(() => ns.state("whole")).toMatchObject({ reason: "ChecksWaiting" });
  expect((await ns.bundle("whole")).spec.lockfile).toEqual(lockfile);

  await project.json("pull", digest, "pulled");
  const pulled = Object.keys(readTree(project.path("pulled")));
  expect(pulled).toContain("prompt/settings-project.json");
  const [pod] = await ns.pods();
  const cached = await ns.sh(
    pod,
    `cd ${CACHE_ROOT}/${copyName(digest)} && find files plugins -type f`,
  );
  expect(cached.split("\n").sort()).toEqual(
    pulled.filter((path) => /^(files|plugins)\//.test(path)).sort(),
  );
  expect(await ns.sh(pod, `grep -rl Stop ${CACHE_ROOT}/${copyName(digest)} || true`)).toBe("");

  project.write({ ".claude/settings.json": settings(".claude/hooks/done.sh now") });
  const { changes } = await project.json("diff", "--cluster");
  expect(changes).toContainEqual({ change: "changed", kind: "hook", name: "hooks/done" });
});
