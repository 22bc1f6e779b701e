import { describe, expect, test } from "vitest";
import { definition, useLocalLeaves } from "../support/local-leaf.ts";
import { bash, call, effortOf, obey, orders, outputsOf } from "../support/scripts.ts";

// test/vendors/definitions.test.ts shows that Claude Code does the same.

const local = useLocalLeaves();
const task = (prompt: string, more = {}) =>
  call("task", { subagent_type: "helper", prompt, ...more });
const DENIED = expect.stringContaining("Permission was denied");

function push({ skill = {}, agent = {}, body = "Be careful.", files = {}, ...contents } = {}) {
  return local.push(
    { "skills/care/SKILL.md": body, "agents/helper.md": "You help.", ...files },
    {
      skills: [definition("care", "skills/care/SKILL.md", skill)],
      agents: [definition("helper", "agents/helper.md", agent)],
      ...contents,
    },
  );
}

const LOADERS = [
  call("skill", { skill: "care" }),
  call("read", { path: "~/.claude/skills/care/SKILL.md" }),
  bash("cat ~/.claude/skills/care/SKILL.md"),
];

describe("effort", () => {
  async function effortsOf(bundle, fields) {
    await local.run({ model: "claude-opus-4-8", ...fields }, { bundle });
    return local.model.requests.splice(0).map(effortOf);
  }

  test("is the entry's, or else the agent's, or else the settings'", async () => {
    const bundle = await push({
      effort: "low",
      skill: { effort: "max" },
      agent: { effort: "high" },
    });
    expect(await effortsOf(bundle, { prompt: "Hi." })).toEqual(["low"]);
    expect(await effortsOf(bundle, { prompt: "Hi.", agentType: "helper" })).toEqual(["high"]);
    expect(await effortsOf(bundle, { entry: "care", agentType: "helper" })).toEqual(["max"]);
  });

  test.each(LOADERS)("changes when $name loads a skill, and subagents inherit it", async (load) => {
    const bundle = await push({ effort: "low", skill: { effort: "max" } });
    const prompt = orders(load, task("Hi."));
    expect(await effortsOf(bundle, { prompt })).toEqual(["low", "max", "max", "max"]);
  });

  test("and the model of a task beat the agent's own", async () => {
    const bundle = await push({ agent: { effort: "xhigh", model: "claude-opus-4-7" } });
    const prompt = orders(task("Hi."), task("Hi.", { model: "fable", effort: "low" }));
    await local.run({ prompt }, { bundle });
    const asked = local.model.requests.filter(({ system }) => system.startsWith("You help."));
    expect(asked.map((request) => [request.model, effortOf(request)])).toEqual([
      ["claude-opus-4-7", "xhigh"],
      ["claude-fable-5-2", "low"],
    ]);
  });

  test("that the model lacks is reported", async () => {
    const { events } = await local.run(
      { prompt: "Hi." },
      { bundle: await push({ effort: "max" }) },
    );
    expect(events[0].message).toBe('medium has no effort "max". Its thinking is at "off".');
  });
});

describe("what a skill disallows", () => {
  const skill = { disallowedTools: ["Write", "Bash(uname:*)"] };
  const attempts = [bash("uname"), call("write", { path: "a", content: "" }), bash("ls")];

  test("is withheld when it is the entry, but not from its own embedded commands", async () => {
    const body = `!\`uname\`\n${orders(bash("uname"), bash("echo ok"))}`;
    const result = await local.run({ entry: "care" }, { bundle: await push({ skill, body }) });
    expect(outputsOf(result)).toEqual([DENIED, "ok\n"]);
    expect(local.model.requests[0].prompt).toContain("Linux");
    expect(local.model.requests[0].tools).not.toContain("write");
  });

  test.each(LOADERS)("is refused once $name has loaded it", async (load) => {
    const prompt = orders(bash("uname"), load, ...attempts);
    const outputs = outputsOf(await local.run({ prompt }, { bundle: await push({ skill }) }));
    expect([outputs[0], ...outputs.slice(2)]).toEqual(["Linux\n", DENIED, DENIED, "(no output)"]);
  });

  test("binds the whole leaf, whichever agent loaded it", async () => {
    const prompt = orders(task(orders(LOADERS[0])), bash("uname"), task(orders(bash("uname"))));
    const outputs = outputsOf(await local.run({ prompt }, { bundle: await push({ skill }) }));
    expect(outputs.slice(1)).toEqual([DENIED, DENIED]);
  });
});

describe("an agent", () => {
  test("stops at its maxTurns, and its parent learns what it had said", async () => {
    local.model.script = (request) =>
      request.system.startsWith("You help.")
        ? { text: `Step ${request.turn}.`, tools: [bash("echo >>steps")] }
        : obey(request);
    const bundle = await push({ agent: { maxTurns: 2 } });
    const prompt = orders(task("Go."), bash("wc -l <steps"));
    expect(outputsOf(await local.run({ prompt }, { bundle }))).toEqual([
      expect.stringMatching(/^ERROR .*after 2 turns.*unfinished.*\nStep 1\.$/),
      "2\n",
    ]);
    const alone = await local.run({ prompt: "Go.", agentType: "helper" }, { bundle });
    expect(alone).toMatchObject({ reason: "max_turns", usage: { turns: 2 } });
  });

  test("starts with its skills, and one that is absent is reported", async () => {
    const bundle = await push({ agent: { skills: ["care", "absent"] }, body: "On !`uname`." });
    const result = await local.run({ prompt: orders(task("Go.")) }, { bundle });
    expect(outputsOf(result)[0]).toMatch(/^Go\.\n\n<skill name="care">\nBase dir.*\n\nOn Linux\./);
    expect(result.events).toContainEqual(
      expect.objectContaining({
        agent: "helper",
        message: expect.stringContaining("skill absent"),
      }),
    );
  });

  test("has its own memory, which it can read whatever its tools", async () => {
    const memory = "context/agent-memory/helper";
    const files = { [`${memory}/MEMORY.md`]: "- [Tabs](tabs.md)", [`${memory}/tabs.md`]: "Never." };
    const bundle = await push({ agent: { memory, tools: ["Bash"] }, files });
    const path = `../config/${memory}/tabs.md`;
    const prompt = orders(task(orders(call("read", { path }), bash(`stat -c %a ${path}`))));
    const result = await local.run({ prompt }, { bundle });
    expect(JSON.parse(outputsOf(result)[0])).toEqual(["Never.", "444\n"]);
    const [parent, child] = local.model.requests;
    expect(child.system).toContain(`${result.dir}/config/${memory}/`);
    expect([parent, child].map(({ system }) => system.includes("[Tabs]"))).toEqual([false, true]);
  });
});

describe("a subfolder's instructions and skills", () => {
  const nested = (body = "Hi.") =>
    push({
      files: { "context/project/api/CLAUDE.md": "Version every route.", "prompts/go.md": body },
      context: [{ path: "context/project/api/CLAUDE.md", bodyOffset: 0, paths: ["/api/**"] }],
      commands: [definition("go", "prompts/go.md")],
      skill: { paths: ["/api/**"] },
    });
  const BOTH = /Version every route[\s\S]*The skill care is now available/;

  test.each([
    call("read", { path: "api/a" }),
    call("write", { path: "api/b", content: "" }),
    call("edit", { path: "api/a", edits: [{ oldText: "x", newText: "y" }] }),
    bash("cat api/a"),
  ])("come once, with $name", async (touch) => {
    const prompt = orders(bash("mkdir api; echo x >api/a"), touch, call("read", { path: "api/a" }));
    const outputs = outputsOf(await local.run({ prompt }, { bundle: await nested() }));
    expect(outputs.map((output) => BOTH.test(output))).toEqual([false, true, false]);
    expect(local.model.requests[0].system).not.toMatch(/Version every|About care/);
  });

  test("come with a file that an entry mentions", async () => {
    const bundle = await nested("!`mkdir api; echo x >api/a` See @api/a");
    expect((await local.run({ entry: "go" }, { bundle })).text).toMatch(BOTH);
  });
});

test("the prompt has the date", async () => {
  const today = () => new Date().toISOString().slice(0, 10);
  const before = today();
  await local.run({ prompt: "Hi." });
  expect(local.model.requests[0].system).toMatch(new RegExp(`date is (${before}|${today()})`));
});

test.each([
  ["nothing forbids it", {}, true],
  ["WebFetch is denied", { files: { "prompt/deny-1.json": '["WebFetch"]' } }, false],
  ["the entry disallows WebFetch", { skill: { disallowedTools: ["WebFetch"] } }, false],
  ["the agent has no bash", { agent: { tools: ["Read", "WebFetch"] } }, false],
  ["the agent has no WebFetch", { agent: { tools: ["Bash"] } }, false],
])("whether the prompt offers curl when %s", async (_, contents, offers) => {
  await local.run({ entry: "care", agentType: "helper" }, { bundle: await push(contents) });
  expect(local.model.requests[0].system.includes("curl")).toBe(offers);
});
