import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import * as fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { create, formatManifest, lastResultOf } from "../../cli/commands/schedule.ts";
import { defineWorkflowCommands } from "../../cli/definitions/workflow.ts";
import { draftRequest, optionsToSend } from "../../cli/workflow/request.ts";
import { sendScript } from "../../cli/workflow/send-script.ts";
import { cronJobFor, requestIn } from "../../harness-lib/server/jobs/manifests.ts";
import { recordedOptionsSchema } from "../../workflow/journal/events.ts";
import { RUN_SETTINGS, requestFor } from "../support/batch-api.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { laptop } from "../support/laptop.ts";

const MAIN = "export default async () => 1;";
afterEach(() => void vi.restoreAllMocks());

function send(files: object, extra: string[] = [], prepare = (_dir: string) => {}) {
  const dir = writeTree(tempDir(), files);
  prepare(dir);
  vi.spyOn(process, "cwd").mockReturnValue(join(dir, "app"));
  return sendScript(join(dir, Object.keys(files)[0]), [{ path: join(dir, "named") }], extra);
}

test("a script is sent with all that it imports, and nothing else, without being run", () => {
  const { script, warnings } = send(
    {
      "app/main.mts": `\ufeffimport type { Workflow } from "promote/workflow";\r
        import "node:path"; export * from "../lib/a%20b.mjs"; import data from "./data.json" with { type: "json" };
        const prompt: URL = new URL("prompt.md", import.meta.url);
        await import(\`./linked.mjs\`); throw new Error("It ran."); ${MAIN}`,
      "lib/a b.mjs": `import "./old.cjs"; import "./a%20b.mjs"; // import "./comment.mjs"`,
      "lib/old.cjs": `require("./helper"); require("fs");`,
      "lib/helper.js": "",
      "app/data.json": "{}",
      "app/prompt.md": "",
      "app/unused.mjs": "",
      "shared/real.mjs": `import "./beside.mjs";`,
      "shared/beside.mjs": "",
    },
    [],
    (dir) => symlinkSync("../shared/real.mjs", join(dir, "app/linked.mjs")),
  );
  expect(script).toMatchObject({ name: "main", path: "app/main.mts", cwd: "app" });
  expect(Object.keys(script.files)).toEqual([
    ...["beside.mjs", "data.json", "linked.mjs", "main.mts", "prompt.md"].map(
      (name) => `app/${name}`,
    ),
    ...["a b.mjs", "helper.js", "old.cjs"].map((name) => `lib/${name}`),
  ]);
  expect(warnings).toEqual([expect.stringContaining("old.cjs uses fs")]);
});

test("a Claude Code script is sent with the scripts that it calls", () => {
  const { script, expectsProject } = send({
    "app/outer.js": `export const meta = { name: "outer" }; return workflow("inner");`,
    "named/file.js": `export const meta = { name: "inner" }; return 1;`,
  });
  expect([expectsProject, script.dirs, Object.keys(script.files)]).toEqual([
    true,
    [{ path: "named" }],
    ["app/outer.js", "named/file.js"],
  ]);
});

test("--send gives a script the files whose names it computes", () => {
  const files = {
    "app/main.mjs": `await import("./steps/" + name); ${MAIN}`,
    "app/steps/a.mjs": "",
  };
  expect(() => send(files)).toThrow("main.mjs:1 computes the name");
  expect(Object.keys(send(files, ["steps"]).script.files)).toEqual(["main.mjs", "steps/a.mjs"]);
});

test("what would fail in the cluster is refused before the cluster is asked", async () => {
  const token = ["ghp", "R7vKq2Lm9XzT4bWc8NdY3sHf6JpA1uGe5VoB"].join("_");
  const machine = laptop({
    "ok.mjs": MAIN,
    "package.mjs": `import "zod"; ${MAIN}`,
    "missing.mjs": `import "./lib"; ${MAIN}`,
    "named.mjs": "export const run = 1;",
    "secret.mjs": `const token = "${token}"; ${MAIN}`,
    "scan.js": `export const meta = { name: "scan" }; return agent("Scan");`,
    "large.txt": "x".repeat(4 * 1024 * 1024),
  });
  const cases = [
    [["package.mjs"], /imports "zod"[\s\S]*Bundle the script/],
    [["missing.mjs"], /imports ".\/lib", and there is no such file/],
    [["named.mjs"], /no default export/],
    [["secret.mjs"], /holds a credential/],
    [["scan.js"], /checkout_missing/],
    [["ok.mjs", "--harness", "codex"], /has only leaves[\s\S]*Leave --harness out/],
    [["ok.mjs", "--subscription-only"], /subscription_missing/],
    [["ok.mjs", "--args", "@large.txt"], /may take 4[\s\S]*pass only names/],
    [["ok.mjs"], /no_kubeconfig/],
  ];
  for (const [args, expected] of cases) {
    const { code, stderr } = await machine.promote("workflow", "run", "--detach", ...args);
    expect([code > 0, stderr]).toEqual([true, expect.stringMatching(expected)]);
  }
});

test("every option of `workflow run` that a pod is sent has its effect there, and a schedule takes it too", () => {
  const program = new Command();
  defineWorkflowCommands(program);
  const optionsOf = (group: string, name: string) =>
    program.commands
      .find((each) => each.name() === group)
      .commands.find((each) => each.name() === name)
      .options.map((option) => option.attributeName());
  const billing = ["fullAccess", "subscriptionOnly", "allowApiBilling", "harness"];
  const names = optionsOf("workflow", "run").filter((name) => !billing.includes(name));
  const checked = { label: [], repo: "https://example.com/a", ref: "main" };
  const given = Object.fromEntries(names.map((name) => [name, checked[name] ?? false]));
  const sent = Object.keys(optionsToSend(given));
  expect(sent).toEqual(expect.arrayContaining(["maxCost", "timeout", "checkout", "label"]));
  // The engine's plan is made from the recorded options alone.
  expect(Object.keys(recordedOptionsSchema.shape)).toEqual(expect.arrayContaining(sent));
  expect(optionsOf("schedule", "create")).toEqual(expect.arrayContaining(sent));
});

test("--args on the resume of a scheduled entry changes only the entry's arguments", () => {
  const args = { entry: "report", arguments: "May", outputs: ["report.md"] };
  const earlier = requestFor(MAIN, { entry: "report", args });
  const resumed = draftRequest({ args: "[June]" }, undefined, earlier);
  expect(resumed.args).toEqual({ ...args, arguments: "[June]" });
  expect(draftRequest({}, undefined, earlier).args).toEqual(args);
});

test.each([
  [0, 0, "succeeded"],
  [0, 1, "succeeded (1 stage threw)"],
  [2, 3, "succeeded (2 of 5 agents failed, 3 stages threw)"],
])("a schedule's run with %i failed agents and %i stages is %s", (failed, failedStages, text) => {
  const progress = { agents: { failed, total: 5 }, failedStages };
  expect(lastResultOf({ lastRun: { ending: { status: "succeeded" }, progress } })).toBe(text);
});

test("a schedule's text comes through its YAML unchanged", async () => {
  const name = fc.constantFrom("on", "no", "y", "1e3", "0x1f", "007", "0o7", "null", "2027-01-01");
  const property = fc.property(name, fc.string({ unit: "binary" }), (name, text) => {
    const request = requestFor(text, { args: { [`${text}.`]: text } });
    const schedule = { name, cron: "* * * * *", timeZone: "Etc/UTC", request };
    const cronJob = cronJobFor(RUN_SETTINGS, schedule, "team");
    const yaml = formatManifest(cronJob);
    // Kubernetes takes some numbers of YAML 1.2 too.
    for (const version of ["1.1", "1.2"]) expect(parse(yaml, { version })).toEqual(cronJob);
    expect(yaml).not.toMatch(/[\u0085\u2028\u2029]/);
    expect(requestIn(parse(yaml).spec.jobTemplate)).toEqual(request);
  });
  await fc.assert(property);
});

test("a schedule does not take a credential in its arguments", async () => {
  const args = `Use ${["ghp", "Zk3mQ8vTn1Lw5RbX7cYd2HsJ9aPe4UfG6oNi"].join("_")}`;
  const options = { cron: "@daily", timeZone: "Etc/UTC", entry: "report", args };
  await expect(create(options, "nightly")).rejects.toMatchObject({ code: "secret_found" });
});
