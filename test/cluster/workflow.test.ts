import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { hostForPods } from "../../scripts/host-for-pods.ts";
import { useHarness } from "../support/harness.ts";
import { serveRepository } from "../support/repository.ts";
import { bash, obey, orders } from "../support/scripts.ts";
import { TRIAGE, triageModel } from "../support/triage.ts";
import { flow, standIns, withWorkflows } from "../support/workflows.ts";

const release = useHarness("workflow");
const ON_LEAVES = ["--harness", "leaf", "--bundle", "billing"];
const agents = standIns(triageModel);
let p: ReturnType<typeof withWorkflows>;
let digest: string;

beforeAll(async () => {
  const files = { "CLAUDE.md": "Be brief.\n", ".claude/commands/greet.md": "Greet $ARGUMENTS" };
  p = withWorkflows(release.laptop(files, { PATH: agents.PATH }));
  ({ digest } = await p.json("push"));
});
beforeEach(() => {
  release.model.requests.length = 0;
});

const prompts = () => release.model.requests.map(({ prompt }) => prompt).sort();
const statusOf = async ({ attempts }) => (await release.client.status(attempts[0].childId)).status;

test("the example runs unchanged on local children, and as 200 leaves", async () => {
  release.model.script = triageModel;
  const tickets = Array.from({ length: 199 }, (_, n) => `${n % 10 ? "thanks" : "outage"} ${n}`);
  const args = (count: number) => ["--args", JSON.stringify({ tickets: tickets.slice(0, count) })];

  const local = await p.launch(TRIAGE, ...args(3)).done;
  expect(local.result).toEqual({ urgent: ["outage 0"], unsorted: [], summary: "1 outages" });

  const wide = ["--max-agents", "200", "--concurrency", "50", "--max-cost", "1"];
  const run = await p.launch(TRIAGE, ...args(199), ...ON_LEAVES, ...wide, "--label", "job=triage")
    .done;
  expect(run).toMatchObject({ code: 0, digest, agents: { total: 200, succeeded: 200 } });
  expect(run.result).toEqual({
    urgent: tickets.filter((ticket) => ticket.startsWith("outage")),
    unsorted: [],
    summary: "20 outages",
  });
  expect(run.costUsd).toBeCloseTo(200 * 0.00045, 6);
  expect(run.stderr).toMatch(/each agent loads about \d+ tokens/);
  expect(release.model.requests.filter(({ system }) => system.includes("Be brief."))).toHaveLength(
    200,
  );
  expect(release.model.requests[0].tools).not.toContain("task");
  expect(agents.calls()).toHaveLength(4);

  const user = await release.kubectl(
    "auth",
    "whoami",
    "-o",
    "jsonpath={.status.userInfo.username}",
  );
  const counted = { leaves: 200, turns: release.model.requests.length, costUsd: 0.09 };
  for (const [by, name] of [
    ["user", user],
    ["bundle", "billing"],
    ["label", "job=triage"],
  ]) {
    const { rows } = await p.json("usage", "--by", by);
    expect(rows).toContainEqual(expect.objectContaining({ name, ...counted }));
  }
  const { leaves } = await p.json("leaves", "list", "--run", run.runId, "--limit", "1");
  expect(leaves).toMatchObject([{ submittedBy: user, runtime: "pi", model: expect.any(String) }]);
});

test("after kill -9, a resume reattaches to the running leaf and retries the failed one", async () => {
  const held = Promise.withResolvers<void>();
  let broken = true;
  release.model.script = async ({ prompt }) => {
    if (prompt === "flaky" && broken) return { error: { status: 400, message: "on purpose" } };
    if (prompt === "slow") await held.promise;
    return prompt;
  };
  p.write({
    "flow.mjs": flow(`return [
      await agent("Ada", {entry: "greet"}),
      ...(await parallel([() => agent("flaky"), () => agent("slow")])),
    ]`),
  });
  const first = p.launch("flow.mjs", ...ON_LEAVES, "--concurrency", "1");
  await expect.poll(prompts).toContain("slow");
  first.child.kill("SIGKILL");
  await first.done;

  broken = false;
  // In the meantime, the user has turned to another cluster.
  const kubeconfig = readFileSync(p.path("~/.kube/config"), "utf8");
  onTestFinished(() => void p.write({ "~/.kube/config": kubeconfig }));
  const switched = { ...JSON.parse(kubeconfig), "current-context": "other" };
  p.write({ "~/.kube/config": JSON.stringify(switched) });
  const second = p.launch("flow.mjs", ...ON_LEAVES, "--resume-from", "last");
  await expect
    .poll(async () => (await p.json("workflow", "show")).agents.map(({ status }) => status))
    .toEqual(["succeeded", "succeeded", "running"]);
  held.resolve();
  expect((await second.done).result).toEqual([
    expect.stringContaining("Greet Ada"),
    "flaky",
    "slow",
  ]);
  expect(prompts().slice(1)).toEqual(["flaky", "flaky", "slow"]);
});

test("a push during a run changes nothing, and Ctrl-C cancels its leaves", async () => {
  const pushed = Promise.withResolvers<string>();
  release.model.script = ({ prompt }) =>
    prompt === "first" ? pushed.promise : new Promise(() => {});
  p.write({ "flow.mjs": flow(`await agent("first"); await agent("second")`) });
  const { child, done } = p.launch("flow.mjs", ...ON_LEAVES);
  await expect.poll(prompts).toEqual(["first"]);
  p.write({ "CLAUDE.md": "Be verbose.\n" });
  await p.json("push");
  pushed.resolve("ok");
  await expect.poll(prompts).toEqual(["first", "second"]);
  expect(release.model.requests[1].system).toContain("Be brief.");

  child.kill("SIGINT");
  expect((await done).status).toBe("cancelled");
  const run = await p.json("workflow", "show");
  await expect.poll(() => Promise.all(run.agents.map(statusOf))).toEqual(["responded", "aborted"]);
});

test("a leaf gets the task tool only if the script asks", async () => {
  release.model.script = ({ tools }) => String(tools.includes("task"));
  p.write({ "ask.mjs": flow(`return [await agent("a"), await agent("b", { subagents: true })]`) });
  expect((await p.launch("ask.mjs", ...ON_LEAVES).done).result).toEqual(["false", "true"]);
});

test("a leaf that restates has no tools", async () => {
  release.model.script = ({ tools }) => (tools.length > 0 ? "some" : "0");
  p.write({ "ask.mjs": flow(`return agent("a", { schema: { type: "integer" } })`) });
  expect((await p.launch("ask.mjs", ...ON_LEAVES).done).result).toBe(0);
});

test("leaves at work are stopped at --max-cost, and their cost is counted", async () => {
  // A call costs $0.00045, and the first two are in flight together. Only \n ends an event.
  const bothAsked = Promise.withResolvers();
  release.model.script = async () => {
    if (release.model.requests.length === 2) bothAsked.resolve();
    await bothAsked.promise;
    return { text: "a\u2028b", tools: [{ name: "ls", input: {} }] };
  };
  p.write({ "spend.mjs": flow(`await parallel([() => agent("a"), () => agent("b")])`) });
  const run = await p.launch("spend.mjs", ...ON_LEAVES, "--max-cost", "0.0015").done;
  expect(run).toMatchObject({ error: { code: "cost_limit" }, agents: { succeeded: 0 } });
  const calls = release.model.requests.length;
  expect([4, 5]).toContain(calls);
  expect(run.costUsd).toBeCloseTo(calls * 0.00045, 6);
  const { childId } = await p.json("workflow", "show", "last", "1");
  expect(await Array.fromAsync(release.client.events(childId))).toContainEqual(
    expect.objectContaining({ text: "a\u2028b" }),
  );
});

test("agents that queue for longer than their time limit all succeed", async () => {
  release.model.script = ({ prompt }) => sleep(2000, prompt);
  p.write({ "queue.mjs": flow(`return pipeline([..."abcdefghijkl"], (letter) => agent(letter))`) });
  const limits = ["--concurrency", "12", "--agent-timeout", "9s"];
  const run = await p.launch("queue.mjs", ...ON_LEAVES, ...limits).done;
  expect(run).toMatchObject({ code: 0, agents: { succeeded: 12 } });
});

test("a waiting run shows its place, and a workflow's leaves are cancelled together", async () => {
  release.model.script = ({ prompt }) => (prompt === "Hold." ? new Promise(() => {}) : "Done.");
  p.write({ "hold.mjs": flow(`return pipeline(Array(20).fill("Hold."), (text) => agent(text))`) });
  const options = ["--concurrency", "20", "--priority", "-5", "--label", "job=hold"];
  const held = p.launch("hold.mjs", ...ON_LEAVES, ...options).done;
  held.catch(() => {});
  const running = (await release.pods()).length;
  await expect
    .poll(() => release.client.queue())
    .toEqual([{ pool: "default", running, queued: 20 - running }]);

  const last = p.start("run", "--prompt", "Last.", "--priority", "-6", "--session-id", "last");
  const exited = new Promise((resolve) => last.on("close", resolve));
  let stderr = "";
  last.stderr.on("data", (chunk) => {
    stderr += chunk;
  });
  await expect.poll(() => stderr).toContain(`waiting: place ${21 - running} in the line`);
  const listed = await p.promote("leaves", "list", "--status", "queued", "--limit", "1");
  expect(listed.stdout).toContain(`queued (place ${21 - running})`);

  expect(await p.promote("leaves", "cancel")).toMatchObject({ code: 2 });
  const cancel = ["leaves", "cancel", "--bundle", "billing", "--label", "job=hold"];
  expect(await p.promote(...cancel)).toMatchObject({ code: 0, stdout: "Cancelled 20 leaves.\n" });
  expect(await exited).toBe(0);
  expect(await held).toMatchObject({ agents: { total: 20, succeeded: 0 } });
});

test("a Claude Code script is refused on leaves, unless it is said to need no checkout", async () => {
  release.model.script = () => "Done.";
  p.write({
    "scan.js": `export const meta = { name: "scan" };\nreturn agent("Scan the project");`,
  });
  const refused = await p.launch("scan.js", ...ON_LEAVES).done;
  expect([refused.code, refused.error.code, prompts()]).toEqual([2, "checkout_missing", []]);
  expect((await p.launch("scan.js", ...ON_LEAVES, "--no-checkout").done).result).toBe("Done.");
});

test("with --repo a Claude Code script edits one checkout, and gives one patch", async () => {
  release.model.script = obey;
  const { repoUrl, sh } = await serveRepository({ "a.txt": "1\n2\n3\n4\n" }, hostForPods());
  const edits = ["1s/$/ top/", "4s/$/ end/"].map((edit) => orders(bash(`sed -i '${edit}' a.txt`)));
  p.write({
    "edit.js": `export const meta = { name: "edit" }
      await parallel(${JSON.stringify(edits)}.map((prompt) => () => agent(prompt)))
      return agent(${JSON.stringify(orders(bash("cat a.txt")))}, { effort: "low" })`,
  });
  const options = ["--repo", repoUrl, "--ref", "main", "--bundle", "billing"];
  const run = await p.launch("edit.js", ...options, "--patch", "all.patch").done;
  expect(run, run.stderr).toMatchObject({
    code: 0,
    result: JSON.stringify(["1 top\n2\n3\n4 end\n"]),
  });

  await p.json("workflow", "attach", run.runId, "--patch", "later.patch");
  expect(readFileSync(p.path("later.patch"), "utf8")).toBe(run.patch);
  expect(sh(`git apply ${p.path("all.patch")}; cat a.txt`)).toBe("1 top\n2\n3\n4 end\n");
});
