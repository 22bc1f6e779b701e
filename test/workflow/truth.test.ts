import { join } from "node:path";
import { expect, test } from "vitest";
import { parseArgs } from "../../cli/workflow/args.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { project } from "../support/workflows.ts";

const failsOnBad = ({ prompt }) => ({ text: prompt, error: prompt.startsWith("bad") });
const all = (...prompts) => `parallel(${JSON.stringify(prompts)}.map((p) => () => agent(p)))`;

test.each([
  ["all of a run", `await agent("bad").catch(() => {}); return "clean"`, "the run"],
  ["all of a parallel", `await ${all("bad 1", "bad 2")}; return "clean"`, "the run"],
  [
    "all of a pipeline between two that succeed",
    `await agent("scout"); await pipeline([1, 2], (n) => agent("bad " + n)); return agent("clean")`,
    "a parallel() or pipeline()",
  ],
])("when %s fail, the run fails and still gives its result", async (_, body, subject) => {
  expect(await project(body, failsOnBad).run()).toMatchObject({
    code: 1,
    status: "failed",
    result: "clean",
    error: { code: "agents_failed", message: expect.stringContaining(`No agent of ${subject}`) },
  });
});

test("when a later step fails for every item the run fails, and not if a step only filters", async () => {
  const steps = (second) =>
    `return pipeline([1, 2], (n) => agent("read " + n), (_, n) => ${second})`;
  expect(await project(steps(`agent("bad " + n)`), failsOnBad).run()).toMatchObject({
    code: 1,
    error: { code: "agents_failed" },
  });
  expect(await project(steps(`n === 1 ? agent("bad") : null`), failsOnBad).run()).toMatchObject({
    code: 0,
    result: [null, null],
  });
});

test("when some fail, even all of one item's, the run succeeds and says so", async () => {
  const body = `return parallel([() => ${all("bad 1", "bad 2")}, () => agent("good")])`;
  const warning = "2 of 3 agents failed, so the result may be incomplete.";
  expect(await project(body, failsOnBad).run()).toMatchObject({
    code: 0,
    warnings: [warning],
    stderr: expect.stringContaining(warning),
  });
});

test("a fan-out that fails and is retried with success does not fail the run", async () => {
  const p = project(`await ${all("a")}; return ${all("a")}`, ({ calls }) => ({
    text: "done",
    error: calls === 1,
  }));
  expect(await p.run()).toMatchObject({ code: 0, result: ["done"] });
});

test("an earlier success with the same prompt is no retry", async () => {
  const p = project(`await agent("a"); return ${all("a", "a")}`, ({ calls }) => ({
    text: "done",
    error: calls > 1,
  }));
  expect(await p.run()).toMatchObject({ code: 1, error: { code: "agents_failed" } });
});

function argsFrom(name: string, content: string | Buffer) {
  return parseArgs(`@${join(writeTree(tempDir(), { [name]: content }), name)}`);
}

test.each([
  ["UTF-16", Buffer.from('\ufeff{"a": 1}', "utf16le"), "not UTF-8"],
  ["UTF-16 without a mark", Buffer.from('{"a": 1}', "utf16le"), "not UTF-8"],
  ["Windows-1252", Buffer.from('{"a": "café"}', "latin1"), "not UTF-8"],
  ["JSON under a // line", '// tickets\r\n{"a": 1}', "not JSON"],
  ["JSON under a block comment", '/* a\nb */ ["a"]', "not JSON"],
  ["JSON under a # line", "# tickets\n[1, 2]", "not JSON"],
  ["JSON in a fence", '```json\n{"a": 1}\n```', "not JSON"],
  ["JSON in the quotes that cmd.exe keeps", `'{"a": 1}'`, "not JSON"],
  ["JSON with a trailing comma", '{"a": 1,}', "not JSON"],
])("--args in %s is refused by its cause", (_, content, cause) => {
  expect(() => argsFrom("args.txt", content)).toThrow(cause);
});

test("--args is JSON or text, and a .json file is never text", () => {
  expect(argsFrom("a.json", '\ufeff{"a": "café"}\r\n')).toEqual({ a: "café" });
  for (const text of ["# Title\n\n[a link](x)", '"Fix it", she said', "// why?"])
    expect(argsFrom("a.md", text)).toBe(text);
  expect(() => argsFrom("a.json", "a: 1")).toThrow("not JSON");
});
