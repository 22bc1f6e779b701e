import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { shortDigest } from "../../core/digest.ts";
import { hostForPods } from "../../scripts/host-for-pods.ts";
import { useHarness } from "../support/harness.ts";
import { skill } from "../support/laptop.ts";
import { serveRepository } from "../support/repository.ts";
import { bash, obey, orders } from "../support/scripts.ts";
import { flow } from "../support/workflows.ts";

const HISTORY_BYTES = 500_000;
const release = useHarness("work", { sandbox: { replicas: 1 } });
const project = (description: string) =>
  release.laptop({ ".claude/skills/a/SKILL.md": skill(description) });
let mine: ReturnType<typeof project>;
let remote: Awaited<ReturnType<typeof serveRepository>>;

beforeAll(async () => {
  release.model.script = obey;
  mine = project("Mine");
  await mine.json("push");
  remote = await serveRepository({ a: "a\n", history: randomBytes(HISTORY_BYTES) }, hostForPods());
});

const COMMIT = `commit() { echo $1 >$1; git add -A; git commit -qm "Add $1"; }`;
const run = (script: string, ...args: string[]) =>
  mine.promote(
    "run",
    "--repo",
    remote.repoUrl,
    "--prompt",
    orders(bash(`${COMMIT}; ${script}`)),
    ...args,
  );
const filesIn = (name: string) =>
  remote.sh("git apply --check --numstat | cut -f3", readFileSync(mine.path(name), "utf8"));

test.each([
  ["a new repository", "git init -q app; cd app; commit x", "app/x\n"],
  ["one without a commit", "echo >>a; git init -q app; echo >app/x", "a\napp/x\n"],
  [
    "an ignored worktree",
    "echo .worktrees >.gitignore; git worktree add -qb fix .worktrees/fix; cd .worktrees/fix; commit x",
    ".gitignore\nx\n",
  ],
])("the file of --patch has the work in %s", async (_, script, files) => {
  expect(await run(script, "--patch", "fix.patch")).toMatchObject({ code: 0 });
  expect(filesIn("fix.patch")).toBe(files);
});

test("work on another branch is printed, and --patch does not pass for all of it", async () => {
  const script = "git checkout -qb fix; commit x; git checkout -q main; echo >y";
  const printed = await run(script);
  expect(printed).toMatchObject({ code: 0 });
  expect(printed.stdout).toMatch(/\+\+\+ b\/y\n.*Not in the patch: branch fix.* Add x\n.*\n\+x\n/s);

  const saved = await run(script, "--patch", "fix.patch");
  expect(saved.stderr).toMatch(/fix\.patch\.1 has branch fix.*\[work_outside_patch\]/s);
  expect([saved.code, filesIn("fix.patch"), filesIn("fix.patch.1")]).toEqual([1, "y\n", "x\n"]);
});

test("a workflow gets a leaf's other work, and fails if some was left", async () => {
  const scripts = [
    "echo >>a; git stash -q",
    "git worktree add -q ../w; yes | head -c 9000000 >../w/big",
  ];
  const prompts = JSON.stringify(scripts.map((script) => orders(bash(script))));
  const options = JSON.stringify({ repoUrl: remote.repoUrl, details: true });
  mine.write({
    "flow.mjs": flow(`return parallel(${prompts}.map((p) => () => agent(p, ${options})))`),
  });
  const { code, stdout } = await mine.promote(
    "workflow",
    "run",
    "flow.mjs",
    "--harness=leaf",
    "--json",
  );
  expect({ code, ...JSON.parse(stdout) }).toMatchObject({
    code: 1,
    result: [{ patch: "", otherWork: [{ kind: "stash" }] }, null],
    error: { message: expect.stringMatching(/#2 did not come back.*worktree \S+\/w: it is over/) },
  });
});

test("a pod's mirror follows the remote, and does not outlive a leaf's change to it", async () => {
  const look = "git log -1 --format=%s v1; git symbolic-ref refs/remotes/origin/HEAD";
  const seenBy = async (script: string) => JSON.parse((await run(script)).stdout)[0];
  remote.sh("git tag v1");
  expect(await seenBy(look)).toBe("start\nrefs/remotes/origin/main\n");
  remote.sh("git branch -m trunk; git commit --allow-empty -m next; git tag -f v1");
  remote.seen.bytes = 0;
  expect(await seenBy(`${look}; cd ../../.mirror-*/ && touch note`)).toBe(
    "next\nrefs/remotes/origin/trunk\n",
  );
  expect(remote.seen.bytes).toBeLessThan(HISTORY_BYTES);
  const next = await mine.json("run", "--prompt", orders(bash("ls -A ../.. | grep mirror || :")));
  expect(next.text).toContain("no output");
});

test("another's push is not run unasked, a rollback is, and the name lists every revision", async () => {
  const [first, second] = [project("First"), project("Second")];
  const { digest: own } = await first.json("push", "--name", "shared");
  first.write({ "flow.mjs": flow(`return agent("Go.")`) });
  const ran = async (laptop, ...args: string[]) => {
    const { code, stdout, stderr } = await laptop.promote("run", "--prompt=Go.", "--json", ...args);
    return {
      code,
      digest: JSON.parse(stdout).configRef,
      warned: stderr.includes("Warning: shared"),
    };
  };
  expect(await ran(first)).toEqual({ code: 0, digest: own, warned: false });

  const { digest: other } = await second.json("push", "--name", "shared");
  for (const args of [
    ["run", "--prompt=Go."],
    ["workflow", "run", "flow.mjs", "--harness=leaf"],
  ]) {
    const { code, stderr } = await first.promote(...args);
    expect([code, stderr]).toEqual([1, expect.stringContaining(`--bundle ${shortDigest(own)}`)]);
  }
  expect(await ran(first, "--bundle=shared")).toEqual({ code: 0, digest: other, warned: true });
  await second.json("rollback");
  expect(await ran(second)).toEqual({ code: 0, digest: own, warned: true });

  // After this no resource knows the first digest, as when it has retired.
  await release.kubectl("delete", "promotedbundle", "shared");
  await second.json("push");
  const { leaves } = await first.json("leaves", "list", "--bundle", "shared");
  expect(leaves.map(({ configRef }) => configRef)).toEqual([own, other, own]);
});
