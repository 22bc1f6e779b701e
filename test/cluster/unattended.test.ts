import { once } from "node:events";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { loadKubeConfig } from "../../core/kube/config.ts";
import { startGitServer } from "../../scripts/git-server.ts";
import { ROOT, tempDir, writeTree } from "../support/files.ts";
import { useHarness } from "../support/harness.ts";
import { laptop } from "../support/laptop.ts";
import { output, run } from "../support/run.ts";
import { TRIAGE, triageModel } from "../support/triage.ts";
import { flow, withWorkflows } from "../support/workflows.ts";

/** Whatever reads this as YAML, as shell or as a container's args changes it. */
const AWKWARD = `on: $(PROMOTE_TOKEN) $$ \${HOME} "a" 'b' \`id\` # é\u2028\n- x`;
const repositories = tempDir();
let gitServer: string;

const release = useHarness("unattended", async (host) => {
  gitServer = (await startGitServer(repositories, "made-up-git-token", host)).url;
  await release.kubectl(
    "create",
    "secret",
    "generic",
    "git",
    "--from-literal=token=made-up-git-token",
  );
  const image = (await output(join(ROOT, "scripts/cluster"), ["cli-image"])).trim();
  return {
    runs: { image, resources: { requests: { cpu: "1m" } } },
    sandbox: { leavesPerPod: 4, gitCredentials: [{ url: gitServer, secret: "git" }] },
  };
});

let author: ReturnType<typeof withWorkflows>;
/** A teammate who has only the Role promote-runner, and none of the author's files. */
let runner: ReturnType<typeof withWorkflows>;
let firstDigest: string;
/** Gets each request that is not for one of the bundle's commands. */
let model = triageModel;

beforeAll(async () => {
  release.model.script = (request) => {
    const { prompt, system, results } = request;
    if (prompt.includes("Report on")) {
      const write = { name: "write", input: { path: "report.md", content: "All well.\n" } };
      return results.length === 0 ? { tools: [write] } : `${/Edition \d/.exec(system)}: ${prompt}`;
    }
    if (!prompt.includes("Review")) return model(request);
    const diff = { name: "bash", input: { command: "git diff --name-only origin/main" } };
    return results.length === 0 ? { tools: [diff] } : `${prompt} ${JSON.stringify(results)}`;
  };
  author = withWorkflows(
    release.laptop({
      "CLAUDE.md": "Edition 1.\n",
      ".claude/commands/report.md": "Report on $ARGUMENTS",
      ".claude/commands/review.md": "Review $ARGUMENTS",
    }),
  );
  ({ digest: firstDigest } = await author.json("push"));
  runner = withWorkflows(laptop({ "~/.kube/config": await runnerKubeconfig() }));

  // It is applied now, so that the minute to its first firing passes during the other tests.
  const schedule = ["nightly", "--cron", "* * * * *", "--time-zone", "Asia/Kolkata", "--yaml"];
  const printed = await author.promote(
    "schedule",
    "create",
    ...schedule,
    "--entry",
    "report",
    "--args",
    AWKWARD,
    "--output",
    "report.md",
  );
  expect(printed).toMatchObject({ code: 0 });
  await output("kubectl", ["apply", "-f", "-"], { input: printed.stdout });
});

beforeAll(async () => {
  const repository = writeTree(join(repositories, "api"), { "a.txt": "a\nb\nc\n" });
  const commit = "git add -A && git -c user.name=t -c user.email=t@localhost commit -qm change";
  const history = `git init -qb main && ${commit} && git checkout -q --detach && echo b >changed.txt && ${commit}
    git update-ref refs/pull/7/head HEAD && git checkout -q main`;
  await output("sh", ["-ec", history], { cwd: repository, env: { PATH: process.env.PATH } });
});

async function runnerKubeconfig() {
  await release.kubectl("create", "serviceaccount", "teammate");
  const subject = `--serviceaccount=${release.name}:teammate`;
  await release.kubectl("create", "rolebinding", "teammate", "--role=promote-runner", subject);
  const token = (await release.kubectl("create", "token", "teammate")).trim();
  const config = JSON.parse(loadKubeConfig().exportConfig());
  for (const entry of config.users) entry.user = { token };
  for (const entry of config.contexts) entry.context.namespace = release.name;
  return JSON.stringify(config);
}

const ticketsAsked = () =>
  release.model.requests.flatMap(({ prompt }) => /Ticket: (.*)/.exec(prompt)?.[1] ?? []);
const schedules = async () => (await runner.json("schedule", "list")).schedules;
const runsOf = async (schedule: string) =>
  (await release.client.jobs.list()).filter((each) => each.schedule === schedule);

test("200 items outlast the terminal and the Job's pod, none runs twice, and a teammate gets the result", async () => {
  const podIsGone = Promise.withResolvers<void>();
  model = async (request) => {
    if (ticketsAsked().length > 60) await podIsGone.promise;
    return triageModel(request);
  };
  const tickets = Array.from({ length: 199 }, (_, n) => `${n % 10 ? "thanks" : "outage"} ${n}`);
  author.write({ "triage.mjs": readFileSync(TRIAGE), "tickets.json": JSON.stringify({ tickets }) });
  const limits = ["--max-agents", "200", "--concurrency", "20", "--max-cost", "5"];
  const started = await author.promote(
    "workflow",
    "run",
    "triage.mjs",
    "--args",
    "@tickets.json",
    "--detach",
    ...limits,
  );
  expect(started).toMatchObject({ code: 0, stdout: expect.stringMatching(/^[\d-]+[\da-f]{6}\n$/) });
  const runId = started.stdout.trim();

  const terminal = author.start("workflow", "attach");
  await once(terminal.stderr, "data");
  terminal.stderr.resume();
  await expect.poll(() => ticketsAsked().length).toBeGreaterThan(60);
  terminal.kill("SIGHUP");
  const selector = `job-name=promote-run-${runId}`;
  await release.kubectl("delete", "pod", "-l", selector);
  podIsGone.resolve();

  const attached = await runner.json("workflow", "attach", runId);
  expect(attached).toMatchObject({
    status: "succeeded",
    digest: firstDigest,
    warnings: [],
    cluster: { pods: 2 },
  });
  expect(attached.agents).toMatchObject({ total: 200, succeeded: 200, replayed: 0 });
  expect(attached.result).toEqual({
    urgent: tickets.filter((ticket) => ticket.startsWith("outage")),
    unsorted: [],
    summary: "20 outages",
  });
  expect(ticketsAsked().sort()).toEqual(tickets.toSorted());
  expect(attached.costUsd).toBeCloseTo(200 * 0.00045, 6);
  expect((await runner.json("workflow", "list")).runs).toContainEqual(
    expect.objectContaining({ runId, status: "succeeded", agents: attached.agents }),
  );
});

test("a teammate cancels a run and resumes it without its script, which holds only a runner's token", async () => {
  const resumed = Promise.withResolvers<void>();
  model = ({ prompt }) => (prompt === "slow" ? resumed.promise.then(() => prompt) : prompt);
  author.write({
    "lib/secrets.mjs": `import { existsSync } from "node:fs";
      export const held = [
        ...Object.keys(process.env).filter((name) => /TOKEN|KEY|PASSWORD/.test(name)),
        ...["/var/run/secrets/kubernetes.io"].filter((path) => existsSync(path)),
      ];`,
    "flow.mjs": `import { held } from "./lib/secrets.mjs";
      ${flow(`return [await agent("quick"), await agent("slow"), args, held]`)}`,
  });
  const { runId } = await author.json("workflow", "run", "flow.mjs", "--detach", "--args", AWKWARD);
  const asked = (wanted: string) =>
    release.model.requests.filter(({ prompt }) => prompt === wanted);
  await expect.poll(() => asked("slow")).toHaveLength(1);
  expect(await runner.json("workflow", "cancel", runId)).toMatchObject({ status: "cancelled" });
  const { attempts } = await runner.json("workflow", "show", runId, "2");
  expect(await release.client.wait(attempts[0].childId)).toMatchObject({ status: "aborted" });

  resumed.resolve();
  const { result } = await runner.json("workflow", "run", "--resume-from", runId);
  expect(result).toEqual(["quick", "slow", AWKWARD, ["PROMOTE_TOKEN"]]);
  expect(asked("quick")).toHaveLength(1);
});

test("a detached run on a repository gives a teammate its agents' changes as one patch", async () => {
  model = ({ prompt, results }) =>
    results.length === 0 ? { tools: [{ name: "bash", input: { command: prompt } }] } : "Done.";
  const edits = ["sed -i s/a/A/ a.txt", "sed -i s/c/C/ a.txt"];
  const body = `await parallel(args.map((edit) => () => agent(edit))); await agent("cp a.txt copy.txt")`;
  author.write({ "edit.mjs": flow(body) });
  const options = ["--detach", "--repo", `${gitServer}/api`, "--args", JSON.stringify(edits)];
  const { runId } = await author.json("workflow", "run", "edit.mjs", ...options);
  const { agents } = await runner.json("workflow", "attach", runId, "--patch", "run.patch");
  expect(agents).toMatchObject({ total: 3, succeeded: 3 });
  expect(readFileSync(runner.path("run.patch"), "utf8")).toMatch(
    /a\.txt\n@@.*\n-a\n\+A\n b\n-c\n\+C\n[\s\S]*copy\.txt\n@@.*\n\+A\n\+b\n\+C\n$/,
  );
});

test("a leaf that is detached prints its id, and a teammate gets its answer", async () => {
  const { stdout } = await author.promote("run", "report", "May", "--detach");
  const answer = await runner.promote("leaves", "attach", stdout.trim());
  expect(answer).toMatchObject({ code: 0, stdout: expect.stringContaining("Report on May") });
});

test("the example for CI reviews a pull request, and comments on it", async () => {
  const example = parse(readFileSync(join(ROOT, "examples/ci/review-pull-request.yaml"), "utf8"));
  const [review, comment] = example.jobs.review.steps;
  const event = {
    "secrets.PROMOTE_KUBECONFIG": readFileSync(runner.path("~/.kube/config"), "utf8"),
    "github.event.repository.clone_url": `${gitServer}/api`,
    "github.event.pull_request.number": "7",
    "github.event.pull_request.title": "--help $(echo run) `echo run`",
  };
  const given = Object.entries(review.env).map(([name, value]) => [
    name,
    event[value.slice(4, -3)],
  ]);
  const job = tempDir();
  symlinkSync(join(ROOT, "bin/promote.js"), join(job, "promote"));
  const env = {
    ...Object.fromEntries(given),
    PATH: `${job}:${process.env.PATH}`,
    HOME: job,
    RUNNER_TEMP: job,
  };
  expect(await run("sh", ["-ec", review.run], { cwd: job, env })).toMatchObject({ code: 0 });

  const standIns = `const context = { repo: { repo: "api" }, issue: { number: 7 } };
    const github = { rest: { issues: { createComment: (fields) => console.log(JSON.stringify(fields)) } } };`;
  const script = `${standIns} (async () => { ${comment.with.script} })()`;
  const posted = JSON.parse(await output(process.execPath, ["-e", script], { cwd: job, env: {} }));
  expect(posted).toMatchObject({ repo: "api", issue_number: 7 });
  expect(posted.body).toContain("Review --help $(echo run) `echo run`");
  expect(posted.body).toContain("changed.txt");
});

test("a schedule that cannot work is refused, and a run of one that throws shows as failed", async () => {
  runner.write({ "fail.mjs": flow(`throw new Error("on purpose")`) });
  const create = (...args: string[]) =>
    runner.promote("schedule", "create", "failing", "--bundle", "billing", ...args);
  const yearly = ["--cron", "0 0 29 2 *"];
  const script = ["--workflow", "fail.mjs"];
  // Only Kubernetes objects to the first two.
  for (const [args, cause] of [
    [["--cron", "0 0 * * 7", ...script], "0 (Sunday) to 6"],
    [[...yearly, "--time-zone", "europe/berlin", ...script], "Europe/Berlin"],
    [[...yearly, "--entry", "reprot"], "It has: report"],
  ]) {
    const refused = await create(...args);
    expect([refused.code > 0, refused.stderr]).toEqual([true, expect.stringContaining(cause)]);
  }
  expect(await create(...yearly, ...script)).toMatchObject({ code: 0 });
  expect((await create("--cron", "1 0 29 2 *", ...script)).stderr).toContain("--replace");
  expect(await create("--cron", "1 0 29 2 *", ...script, "--replace")).toMatchObject({ code: 0 });

  await release.kubectl("create", "job", "failing-now", "--from=cronjob/failing");
  await release.kubectl("wait", "job/failing-now", "--for=condition=Failed", "--timeout=120s");
  expect((await runner.promote("schedule", "list")).stdout).toMatch(
    /^failing +1 0 29 2 \* .* \d{4}-02-29 00:01 Etc\/UTC +failed \(script_failed\)[\s\S]*on purpose/m,
  );
  await runner.json("schedule", "delete", "failing");
  expect((await schedules()).map(({ name }) => name)).toEqual(["nightly"]);
});

test("Kubernetes fires a schedule that was applied as YAML, and its next run has the next revision", async () => {
  const succeededOn = async (digest: string) =>
    (await runsOf("nightly")).find(
      (each) => each.digest === digest && each.ending?.status === "succeeded",
    );
  const resultOn = async (digest: string) => {
    await expect.poll(() => succeededOn(digest)).toBeDefined();
    return (await runner.json("workflow", "show", (await succeededOn(digest)).runId)).result;
  };
  const first = await resultOn(firstDigest);
  expect(first).toMatch(/^Edition 1: /);
  expect(first).toContain(`Report on ${AWKWARD}`);
  await runner.json("leaves", "cp", /promote leaves cp (\S+)$/.exec(first)[1]);
  expect(readFileSync(runner.path("report.md"), "utf8")).toBe("All well.\n");

  author.write({ "CLAUDE.md": "Edition 2.\n" });
  const { digest } = await author.json("push");
  // This saves waiting for the next minute. If it meets a run of the schedule, that minute's run serves.
  await release.kubectl("create", "job", "nightly-now", "--from=cronjob/nightly");
  expect(await resultOn(digest)).toMatch(/^Edition 2: /);
  expect(await schedules()).toMatchObject([
    {
      name: "nightly",
      runs: "/report",
      bundle: "billing",
      timeZone: "Asia/Kolkata",
      nextAt: expect.any(Number),
    },
  ]);
});
