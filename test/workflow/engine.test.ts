import { existsSync, globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/files.ts";
import { output } from "../support/run.ts";
import { flow, isRunning, project } from "../support/workflows.ts";

/** Starts a grandchild that ignores SIGTERM, and never replies. */
const stubborn = ({ require, fs, hang }) => {
  const code = `process.on("SIGTERM", () => {}); setTimeout(() => {}, 1e5);
    fs.writeFileSync("pid", String(process.pid)); fs.renameSync("pid", "grandchild")`;
  require("node:child_process").spawn(process.execPath, ["-e", code], { stdio: "inherit" });
  fs.writeFileSync("started", "");
  return hang();
};

async function expectNoChildren(p) {
  const pids = [...p.calls().map(({ pid }) => pid), Number(readFileSync(p.path("grandchild")))];
  await expect.poll(() => pids.filter(isRunning)).toEqual([]);
}

test("journals stages and attempts with their cost, where git does not see them", async () => {
  const p = project(
    `const schema = {type: "object", properties: {n: {type: "integer"}}, required: ["n"]};
     console.log("not on stdout");
     const {n} = await stage("count", () => agent("How many?", {schema}));
     return stage("say", () => agent("Say " + n));`,
    ({ calls }) => ["about four", '{"n": 4.5}', 'Here:\n```json\n{"n": 4}\n```', "four"][calls - 1],
  );
  const run = await p.run();
  expect(run).toMatchObject({ code: 0, result: "four", costUsd: expect.closeTo(0.04) });
  expect(p.prompts()[1]).toMatch(/How many\?.*about four.*not JSON/s);
  expect(p.prompts()[2]).toContain("/n must be integer");

  const journal = p.journal(run.runId);
  const ends = journal.filter(({ type }) => type === "agent.end" || type === "stage.end");
  const counted = {
    result: { n: 4 },
    costUsd: expect.closeTo(0.03),
    durationMs: expect.any(Number),
  };
  expect(journal[0]).toMatchObject({ type: "run.start", version: 1 });
  expect(ends).toMatchObject([counted, counted, { result: "four" }, { costUsd: 0.01 }]);
  expect(p.calls()[2].args).toContain(`--session-id=${ends[0].childId}`);
  expect(p.git("status", "--porcelain")).toBe("?? flow.mjs\n");

  expect((await p.promote("workflow", "show")).stdout).toMatch(
    /1 +count +succeeded .* \$0\.03 +How many/,
  );
  expect((await p.promote("workflow", "show", "last", "1")).stdout).toContain("about four");
});

test("parallel and pipeline give null for what fails, and keep to --concurrency", async () => {
  const p = project(
    `const schema = {type: "integer"};
     const a = await parallel([() => agent("bad"), () => agent("x", {schema, maxAttempts: 1}), () => oops]);
     const b = await pipeline(["p", "bad", "q"], (item) => agent(item), (last, item, i) => last + item + i);
     return [a, b, await agent("bad").catch((error) => error.code)];`,
    ({ prompt }) => ({ text: prompt, error: prompt === "bad" }),
  );
  const run = await p.run("--concurrency", "2");
  expect(run.result).toEqual([[null, null, null], ["pp0", null, "qq2"], "agent_failed"]);
  expect(run.stderr).toContain("oops is not defined");
  let running = 0;
  const levels = p.journal(run.runId).map(({ type }) => {
    running += { "attempt.start": 1, "attempt.end": -1 }[type] ?? 0;
    return running;
  });
  expect(Math.max(...levels)).toBe(2);
});

test.each([
  ["agent_limit", `() => agent("b"), () => agent("c")`, ["--max-agents", "2"]],
  ["schema_unsupported", `() => agent("b", {schema: {type: "object", requried: ["a"]}})`, []],
  ["cost_unreported", `() => agent("b", {harness: "codex"})`, ["--max-cost", "1"]],
  ["option_unsupported", `() => agent("b", {harness: "codex", maxTurns: 3})`, []],
  ["script_invalid", `() => agent("b", {shema: {}})`, []],
])(
  "%s inside parallel and try fails the run before any child starts",
  async (code, tasks, args) => {
    const p = project(
      `try { await parallel([() => agent("a"), ${tasks}]) } catch {} return "fine"`,
    );
    const run = await p.run(...args);
    expect(run).toMatchObject({ status: "failed", error: { code } });
    expect(run.code).not.toBe(0);
    expect(p.calls()).toEqual([]);
  },
);

test("--max-cost ends an endless script, and each child is told what is left", async () => {
  const p = project(`for (;;) await parallel([() => agent("more")])`, () => ({ cost: 0.4 }));
  const run = await p.run("--max-cost", "1");
  expect(run).toMatchObject({ code: 1, error: { code: "cost_limit" } });
  expect(p.calls().map(({ args }) => args.find((arg) => arg.includes("budget")))).toEqual(
    ["1", "0.6", "0.2"].map((left) => `--max-budget-usd=${left}`),
  );
});

test("children at work share --max-cost, and one that is killed keeps its cost", async () => {
  const p = project(`await parallel([() => agent("a"), () => agent("b")])`, ({ hang }) => {
    const response = { request_id: "cost-1", response: { text: "Estimated cost: $0.60" } };
    console.log(JSON.stringify({ type: "control_response", response }));
    return hang();
  });
  const run = await p.run("--max-cost", "1");
  expect(run).toMatchObject({ error: { code: "cost_limit" }, agents: { cancelled: 2 } });
  expect(run.costUsd).toBeCloseTo(1.19);
});

test("Ctrl-C ends a script that never waits, and its children", async () => {
  const p = project(
    `const fs = await import("node:fs");
     agent("a");
     await new Promise((done) => setInterval(() => fs.existsSync("grandchild") && done(), 20));
     fs.writeFileSync("looping", "");
     for (;;) await null;`,
    stubborn,
  );
  const { child, done } = p.launch("flow.mjs");
  await expect.poll(() => existsSync(p.path("looping"))).toBe(true);
  child.kill("SIGINT");
  expect((await done).stderr).toContain("The script never waits");
  await expectNoChildren(p);
});

test("so does --timeout", async () => {
  const run = await project("for (;;);").run("--timeout", "1s");
  expect(run).toMatchObject({ code: null, stderr: expect.stringContaining("never waits") });
});

test("an un-awaited child does not outlive the run, nor does a timer keep it open", async () => {
  const p = project(
    `const {existsSync} = await import("node:fs");
     agent("forgotten").then(log);
     await new Promise((done) => setInterval(() => existsSync("grandchild") && done(), 20));
     return "done";`,
    stubborn,
  );
  expect(await p.run()).toMatchObject({ code: 0, result: "done", agents: { cancelled: 1 } });
  await expectNoChildren(p);
});

test("Ctrl-C ends each child's process group, and starts no other", async () => {
  const p = project(`await parallel([() => agent("a"), () => agent("b")])`, stubborn);
  const { child, done } = p.launch("flow.mjs", "--concurrency", "1");
  await expect.poll(() => existsSync(p.path("grandchild"))).toBe(true);
  child.kill("SIGINT");
  expect(await done).toMatchObject({ code: 1, status: "cancelled", agents: { cancelled: 2 } });
  expect(p.calls()).toHaveLength(1);
  await expectNoChildren(p);
});

test("an agent's timeout fails the agent, and the run's fails the run", async () => {
  const p = project(
    `log(await agent("a", {timeoutMs: 100}).catch((error) => "caught " + error.code));
     if (args.go) await agent("b");`,
    ({ hang }) => hang(),
  );
  expect(await p.run()).toMatchObject({
    error: { code: "agents_failed" },
    stderr: expect.stringContaining("caught agent_timeout"),
  });
  expect((await p.run("--timeout", "0.5s", "--args", '{"go": 1}')).error.code).toBe("run_timeout");
  expect(p.calls().filter(({ pid }) => isRunning(pid))).toEqual([]);
});

test("a script's mistakes are reported with their cause", async () => {
  const p = project(`await new Promise(() => {})`);
  p.write({ "throws.mjs": flow("null.x"), "broken.mjs": "export default (", "none.mjs": "1" });
  const errorOf = async (...args) => (await p.launch(...args).done).error;
  expect((await errorOf("flow.mjs")).message).toContain("nothing can settle");
  expect((await errorOf("throws.mjs")).message).toMatch(/throws.mjs:2: Cannot read/);
  expect((await errorOf("broken.mjs")).code).toBe("script_invalid");
  expect((await errorOf("none.mjs")).message).toContain("default export");
  expect((await errorOf("missing")).code).toBe("script_not_found");
  expect((await errorOf("flow.mjs", "--args", "{a: 1}")).code).toBe("usage");
});

test("the examples fit the types that the package exports", async () => {
  const options =
    "--ignoreConfig --noEmit --checkJs --strict --noImplicitAny false --module nodenext";
  const args = [...options.split(" "), ...globSync(join(ROOT, "examples/workflows/*.mjs"))];
  expect(await output(join(ROOT, "node_modules/.bin/tsc"), args)).toBe("");
});

test("a script in Claude Code's dialect runs by name, saved with a BOM and CRLF", async () => {
  const p = project("");
  const lines = [
    `\ufeff// export default`,
    `export const meta = {name: "outer", description: "x"}`,
    `phase("first")`,
    `return [await agent(args, {colour: "red"}), await workflow("inner", 2), typeof process]`,
  ];
  p.write({
    ".claude/workflows/file.js": lines.join("\r\n"),
    "~/.claude/workflows/inner.js": `export const meta = {name: "inner"}; return args * 2`,
  });
  const run = await p.launch("outer", "--args", "plain text").done;
  expect(run).toMatchObject({ name: "outer", result: ["plain text", 4, "undefined"] });
  expect((await p.json("workflow", "show")).agents).toMatchObject([{ stage: "first" }]);
});

test.each([`repoUrl: "."`, `isolation: "worktree"`])(
  "a Latin-1 patch applies with %s",
  async (place) => {
    const p = project(`return agent("edit", {${place}, details: true})`, ({ args, fs }) => {
      const dir = /checked out at (\S+)\./.exec(args.join(" "))?.[1] ?? ".";
      fs.appendFileSync(`${dir}/menu.txt`, "th\xe9\n", "latin1");
      return "ok";
    });
    p.write({ "menu.txt": Buffer.from("caf\xe9\n", "latin1") });
    p.git("add", ".");
    p.git("commit", "-m", "start");
    p.write({ "fix.patch": (await p.run()).result.patch });
    p.git("apply", "fix.patch");
    expect(readFileSync(p.path("menu.txt"), "latin1")).toBe("caf\xe9\nth\xe9\n");
  },
);
