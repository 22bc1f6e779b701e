import { join } from "node:path";
import { expect, test } from "vitest";
import { ruleFile } from "../../core/bundle/rule-files.ts";
import { mayUse } from "../../harness-lib/runtimes/pi/agents.ts";
import { DENY_CASES, DENY_FILES, DENY_RULES } from "../support/deny-cases.ts";
import { writeTree } from "../support/files.ts";
import { definition, useLocalLeaves } from "../support/local-leaf.ts";
import { bash, call, orders, outputsOf } from "../support/scripts.ts";

const local = useLocalLeaves();
const task = (subagent_type: string, prompt = "Hi.") => call("task", { subagent_type, prompt });

async function run(fields: object, rules = DENY_RULES, command = "Go.", kind = "deny") {
  const { path, data } = ruleFile({ kind, rules }, 1);
  const bundle = await local.push(
    { [path]: data, "prompts/go.md": command, "agents/lead.md": "Lead." },
    {
      askRules: kind === "ask" ? [path] : undefined,
      commands: [definition("go", "prompts/go.md")],
      agents: [definition("lead", "agents/lead.md", { tools: ["Agent(Explore)", "NotebookEdit"] })],
    },
  );
  const sandbox = local.sandboxes(bundle.dir);
  writeTree(join(sandbox.dir, "work"), DENY_FILES);
  return local.run(fields, { bundle, on: () => sandbox });
}

test.each(["deny", "ask"])("a leaf is held to permissions.%s", async (kind) => {
  const calls = DENY_CASES.map(([tool, argument]) => {
    if (tool === "Agent") return task(argument);
    return tool === "Bash"
      ? bash(argument)
      : call(tool.toLowerCase(), { path: argument, content: "a" });
  });
  const denied = outputsOf(await run({ prompt: orders(...calls) }, DENY_RULES, "Go.", kind)).map(
    (output) => output.startsWith("ERROR Permission was denied"),
  );
  expect(DENY_CASES.map(([tool, argument], at) => [tool, argument, denied[at]])).toEqual(
    DENY_CASES,
  );
});

test("a path is judged in the folder that a command has changed to", async () => {
  const prompt = orders(
    bash("cd sub && echo a >dist/b && cat dist/b"),
    bash("cd sub; rm ../dist/a"),
  );
  expect(outputsOf(await run({ prompt }))).toEqual(["a\n", expect.stringContaining("denied")]);
});

test("after a cd to a computed folder, paths are judged in the working directory", async () => {
  const folders = ["$(pwd)", "`pwd`", '"$(pwd)"', "sub/$(echo ..)"];
  const prompt = orders(...folders.map((folder) => bash(`cd ${folder} && rm dist/a`)));
  expect(outputsOf(await run({ prompt }))).toEqual(
    folders.map(() => expect.stringContaining("denied")),
  );
});

test("a denied file shows in no search, attachment or subagent", async () => {
  const prompt = orders(
    call("grep", { pattern: "text of", context: 1 }),
    call("find", { pattern: "*" }),
    task("Explore", orders(call("read", { path: ".env" }))),
  );
  const found = [await run({ prompt }), await run({ entry: "go" }, DENY_RULES, "@.env @plain")];
  for (const { text } of found) {
    expect(text).toContain("text of plain");
    expect(text).not.toMatch(/(text of|beside) (sub\/)?(\.env|secrets|key)|key\.pem/);
  }
});

test("a rule can remove a tool, and refuse a skill or an embedded command", async () => {
  const skill = await run({ prompt: orders(call("skill", { skill: "go" })) }, [
    "Bash",
    "Skill(go)",
  ]);
  expect(outputsOf(skill)).toEqual(["ERROR Permission was denied by the rule Skill(go)."]);
  expect(local.model.requests[0].tools).not.toContain("bash");
  expect(await run({ entry: "go", arguments: "push" }, DENY_RULES, "!`git $0`")).toMatchObject({
    reason: "expansion_failed",
    message: expect.stringContaining("Bash(git push:*)"),
  });
});

test("with nobody to ask, an ask rule refuses a call, a whole tool or an embedded command", async () => {
  const rules = ["Bash(git push *deploy*)", "Write"];
  const prompt = orders(
    bash("git push origin deploy"),
    call("write", { path: "new", content: "a" }),
    bash("ls new; echo git push"),
  );
  expect(outputsOf(await run({ prompt }, rules, "Go.", "ask"))).toEqual([
    expect.stringMatching(/^ERROR .*Bash\(git push \*deploy\*\), which asks for approval/),
    expect.stringMatching(/^ERROR .*rule Write, which asks for approval/),
    expect.stringMatching(/No such file.*\ngit push/),
  ]);
  const entry = await run({ entry: "go", arguments: "deploy" }, rules, "!`git push o $0`", "ask");
  expect(entry).toMatchObject({ status: "failed", reason: "expansion_failed" });
  expect(entry.message).toContain("asks for approval");
});

test("a rule can name tools by a pattern, and a call by a parameter", async () => {
  const prompt = orders(call("bash", { command: "echo a", timeout: 5 }), bash("echo b"));
  expect(outputsOf(await run({ prompt }, ["Bash(timeout:5000)", "Wr*"]))).toEqual([
    "ERROR Permission was denied by the rule Bash(timeout:5000).",
    "b\n",
  ]);
  expect(local.model.requests[0].tools).not.toContain("write");
});

test("a tool that is disallowed in lower case is withheld", () => {
  expect(["bash", "read"].map((tool) => mayUse({ disallowedTools: ["bash"] }, tool))).toEqual([
    false,
    true,
  ]);
});

test("a leaf's agent gets only the tools and the agents that it lists", async () => {
  const prompt = orders(task("general-purpose"), task("Explore"));
  expect(outputsOf(await run({ agentType: "lead", prompt }, []))).toEqual([
    expect.stringContaining("There are: Explore."),
    "Hi.",
  ]);
  expect(local.model.requests[0].tools).toEqual(["task", "report_finding"]);
});
