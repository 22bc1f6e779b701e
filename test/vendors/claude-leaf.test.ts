import { describe, expect, test } from "vitest";
import { agent } from "../support/build.ts";
import {
  bash,
  claudeSandboxes,
  hook,
  MODELS,
  noticesOf,
  untilTheLeafWaits,
  useClaudeLeaves,
} from "../support/claude-leaf.ts";
import { PROVIDER_KEY } from "../support/gateway.ts";
import { serveRepository } from "../support/repository.ts";
import { call, effortOf, obey, orders, outputsOf } from "../support/scripts.ts";

const local = useClaudeLeaves();
const FINDING = "mcp__promote__report_finding";
const finding = (title: string) => call(FINDING, { title, body: "Why." });
const write = (file_path: string) => call("Write", { file_path, content: "x" });
const delegate = (subagent_type: string, prompt: string, run_in_background = false) =>
  call("Agent", { description: "A task", subagent_type, prompt, run_in_background });
const isSubagent = ({ headers }) => "x-claude-code-agent-id" in headers;
const withSettings = (settings: object) => local.pushRaw({ settings });

test("runs tools in the leaf's directory, and gives the answer, findings, usage and a transcript", async () => {
  const bundle = await withSettings({ hooks: { PostToolUse: hook("echo Seen; exit 1", "Bash") } });
  const prompt = orders(bash("pwd"), finding("Learned"), finding(""));
  const result = await local.run({ prompt }, { bundle });
  expect(outputsOf(result)).toEqual([
    `${result.dir}/work`,
    "Recorded.",
    expect.stringMatching(/^ERROR .*title/s),
  ]);
  expect(result.findings).toEqual([{ title: "Learned", body: "Why." }]);
  expect(result.usage).toMatchObject({ turns: 4, inputTokens: 400, outputTokens: 40 });
  expect(result.events).toContainEqual({
    type: "tool_call",
    tool: "Bash",
    input: '{"command":"pwd"}',
  });
  expect(result.events).toContainEqual({
    type: "tool_result",
    tool: "Bash",
    output: `${result.dir}/work`,
    isError: false,
  });
  expect(noticesOf(result)).toContain("The hook PostToolUse:Bash exited with 1: Seen");
  expect(result.events.at(-1)).toEqual({ type: "text", text: result.text });
  expect(local.model.requests[0].tools).toContain(FINDING);
  expect(JSON.stringify(local.model.requests[0].body)).not.toContain("bypass permissions mode");
  expect(result.removed).toBe(true);
});

test("nothing starts until beforeFirstRun has finished", async () => {
  const bundle = await withSettings({ hooks: { SessionStart: hook("true") } });
  const beforeFirstRun = () => Promise.reject(new Error("No longer the owner."));
  const result = await local.run({ prompt: "Go." }, { bundle, beforeFirstRun });
  expect(result).toMatchObject({ status: "failed", message: "No longer the owner.", events: [] });
});

test("gives all the pieces of an answer that was cut off", async () => {
  local.model.script = ({ turn }) =>
    [
      { text: "Looking.", tools: [bash("true")] },
      { text: "One, ", stopReason: "max_tokens" },
      { text: "two, ", stopReason: "max_tokens" },
    ][turn] ?? "three.";
  expect((await local.run({ prompt: "Count." })).text).toBe("One, two, three.");
});

test("the longest prompt arrives whole, and so does an answer of that size", async () => {
  const prompt = `${"é'\"\\$x\n%s ".repeat(49_999)}End.`;
  local.model.script = () => prompt;
  const { text } = await local.run({ prompt, model: "sonnet[1m]" });
  expect(local.model.requests[0].prompt.includes(prompt)).toBe(true);
  expect(text === prompt).toBe(true);
});

describe("an entry", () => {
  const push = () =>
    local.pushBuilt({
      "~/.claude/commands/go.md": 'First $0. It printed !`echo "<$1>"`',
      "~/.claude/commands/small.md": "---\nmodel: haiku\n---\nBe quick.",
      "~/.claude/skills/apart/SKILL.md": "---\ndescription: d\ncontext: fork\n---\nWork apart.",
    });

  test("is expanded by Claude Code, and a prompt that looks like one is not", async () => {
    const bundle = await push();
    const entry = await local.run({ entry: "go", arguments: "é 'b; c'" }, { bundle });
    expect(entry.text).toContain("First é. It printed <b; c>");
    const prompt = await local.run({ prompt: "/go a b" }, { bundle });
    expect(prompt.text).toContain("/go a b");
    expect(prompt.text).not.toContain("It printed <");
  });

  test("refuses an argument that its command would run", async () => {
    const run = local.run({ entry: "go", arguments: "a '$(uname)'" }, { bundle: await push() });
    await expect(run).rejects.toMatchObject({ code: "expansion_failed" });
  });

  test("runs on its own model, unless the envelope names one", async () => {
    const bundle = await push();
    await local.run({ entry: "small" }, { bundle });
    await local.run({ entry: "small", model: "opus" }, { bundle });
    expect(local.model.requests.map(({ model }) => model)).toEqual([MODELS.haiku, MODELS.opus]);
    expect(local.model.requests[1].prompt).toContain("Be quick.");
  });

  test("that forks gives its subagent's answer, and fails if that fails", async () => {
    const bundle = await push();
    local.model.script = () => "Done apart.";
    expect(await local.run({ entry: "apart" }, { bundle })).toMatchObject({ text: "Done apart." });
    const headers = { "x-should-retry": "false" };
    local.model.script = () => ({ error: { status: 429, message: "No quota", headers } });
    expect(await local.run({ entry: "apart" }, { bundle })).toMatchObject({
      reason: "model_error",
      message: expect.stringContaining("No quota"),
    });
  });
});

test("the model is the envelope's, the settings' or the installation's", async () => {
  const bundle = await local.push(
    { "prompt/user.json": '{"model": "opus"}', "prompt/project.json": '{"model": "haiku"}' },
    { claude: { settings: { user: "prompt/user.json", project: "prompt/project.json" } } },
  );
  await local.run({ prompt: "Go.", model: "opus[1m]", effort: "high" }, { bundle });
  await local.run({ prompt: "Go." }, { bundle });
  await local.run({ prompt: "Go." });
  const models = local.model.requests.map(({ model }) => model);
  expect(models).toEqual([MODELS.opus, MODELS.haiku, MODELS.sonnet]);
  expect(effortOf(local.model.requests[0])).toBe("high");
  await expect(local.run({ prompt: "Go.", model: "nonesuch" })).rejects.toMatchObject({
    code: "model_not_configured",
  });
});

test("an agentType gives the leaf its prompt, tools, model, effort, skills and turns", async () => {
  const fields = "tools: Bash\nmodel: opus\neffort: low\nmaxTurns: 2\nskills: [quiet, live]\n";
  const bundle = await local.pushBuilt({
    "~/.claude/agents/checker.md": agent("checker", fields),
    "~/.claude/skills/quiet/SKILL.md": "---\ndescription: d\nuser-invocable: false\n---\nQUIET",
    "~/.claude/skills/live/SKILL.md": "---\ndescription: d\n---\nLIVE !`echo $((6 * 7))`",
  });
  local.model.script = () => ({ tools: [bash("true")] });
  const result = await local.run({ prompt: "Go.", agentType: "checker" }, { bundle });
  expect(result).toMatchObject({ reason: "max_turns", usage: { turns: 2 } });
  const [request] = local.model.requests;
  expect(request.system).toContain("Act.");
  expect(request.prompt).toMatch(/QUIET.*LIVE 42.*Go\./s);
  expect(request.tools).toContain("Bash");
  expect(request.tools).not.toContain("Edit");
  expect([request.model, effortOf(request)]).toEqual([MODELS.opus, "low"]);
  await expect(local.run({ prompt: "Go.", agentType: "nobody" })).rejects.toMatchObject({
    code: "unknown_agent",
  });
});

test("subagents: false and tools: false withhold tools", async () => {
  await local.run({ prompt: "Go.", subagents: false });
  await local.run({ prompt: "Go.", tools: false });
  const [some, none] = local.model.requests.map(({ tools }) => tools);
  expect(some).toContain("Bash");
  expect(some.filter((name) => ["Agent", "Workflow"].includes(name))).toEqual([]);
  expect(none).toEqual([]);
});

describe("the leaf waits for", () => {
  /** Holds a subagent's answer until the main conversation has given one of its own. */
  const answerLate = (start: object) => {
    const answered = Promise.withResolvers<void>();
    local.model.script = async (request) => {
      if (isSubagent(request)) return answered.promise.then(() => "FROM-BEHIND");
      if (request.turn === 0) return { tools: [start] };
      answered.resolve();
      return JSON.stringify(request.body).includes("FROM-BEHIND") ? "Finished." : "Waiting.";
    };
  };

  test("a subagent in the background", async () => {
    answerLate(delegate("general-purpose", "Work.", true));
    const result = await local.run({ prompt: "Go." });
    expect(result.text).toBe("Finished.");
    expect(result.events).toContainEqual({
      type: "text",
      text: "FROM-BEHIND",
      agent: "general-purpose",
    });
  });

  test("a workflow", async () => {
    const script = "export const meta = {name: 'w', description: 'd'};\nreturn await agent('Go');";
    answerLate(call("Workflow", { script }));
    expect((await local.run({ prompt: "Go." })).text).toBe("Finished.");
  });

  test("a command in the background, after which the model can still report", async () => {
    const { command, onEvent } = untilTheLeafWaits();
    const steps = [
      { tools: [bash(command, { run_in_background: true })] },
      "Waiting.",
      { tools: [finding("Late")] },
      "Finished.",
    ];
    local.model.script = ({ turn }) => steps[turn];
    const result = await local.run({ prompt: "Go." }, { onEvent });
    expect(result).toMatchObject({ text: "Finished.", findings: [{ title: "Late" }] });
  });

  test("a server only for so long, and then tells the model", async () => {
    const runtime = await local.runtimeWith({}, { backgroundSeconds: 0 });
    const start = { tools: [bash("sleep 1000", { run_in_background: true })] };
    local.model.script = ({ turn, prompt }) => {
      if (turn === 0) return start;
      return prompt.includes("stopped before they had finished: sleep 1000") ? "Told." : "Up.";
    };
    expect((await local.run({ prompt: "Go." }, { runtime })).text).toBe("Told.");
  });
});

test("the model cannot leave work for a later turn that would never come", async () => {
  const input = { delaySeconds: 60, reason: "Later", prompt: "Go on", noop: false };
  const result = await local.run({ prompt: orders(call("ScheduleWakeup", input)) });
  expect(outputsOf(result)[0]).toMatch(/^ERROR .*nothing can wake it later/);
});

test("a subagent has as many turns as the leaf, and its parent is told when it has used them", async () => {
  local.model.script = (request) =>
    isSubagent(request) ? { tools: [bash("true")] } : obey(request);
  const prompt = orders(delegate("general-purpose", "Loop."));
  const result = await local.run({ prompt, maxTurns: 3 });
  expect(outputsOf(result)[0]).toContain("no answer after 3 turns");
  expect(local.model.requests.filter(isSubagent)).toHaveLength(3);
});

describe("what forbids", () => {
  const refused = (result) => outputsOf(result).map((output) => output.startsWith("ERROR"));

  test("deny and ask rules refuse, visibly, and all else is allowed", async () => {
    const permissions = { deny: ["Bash(id *)"], ask: ["Bash(uname *)"], defaultMode: "default" };
    const prompt = orders(bash("id -u"), bash("touch a; uname -a"), bash("touch a"), write("b"));
    const result = await local.run({ prompt }, { bundle: await withSettings({ permissions }) });
    expect(refused(result)).toEqual([true, true, false, false]);
    expect(noticesOf(result).filter((notice) => /^Bash was denied/.test(notice))).toHaveLength(2);
  });

  test("plan mode edits nothing, and can still report", async () => {
    const bundle = await withSettings({ permissions: { defaultMode: "plan" } });
    const prompt = orders(write("a"), bash("touch a"), bash("ls"), finding("Planned"));
    const result = await local.run({ prompt }, { bundle });
    expect(refused(result)).toEqual([true, true, false, false]);
    expect(noticesOf(result)[0]).toContain("plan mode");
  });

  test("dontAsk allows only what a rule allows", async () => {
    const settings = { permissions: { defaultMode: "dontAsk", allow: ["Bash(touch a)"] } };
    const prompt = orders(bash("touch a"), bash("touch b"), write("c"), finding("Allowed"));
    const result = await local.run({ prompt }, { bundle: await withSettings(settings) });
    expect(refused(result)).toEqual([false, true, true, false]);
  });

  test("an agent in plan mode edits nothing, as a subagent and as the agentType", async () => {
    const bundle = await local.pushBuilt({
      "~/.claude/agents/planner.md": agent("planner", "permissionMode: plan\n"),
    });
    const task = orders(
      write("a"),
      bash("touch b"),
      delegate("general-purpose", "Do."),
      bash("ls"),
    );
    const prompt = orders(delegate("planner", task), write("c"), bash("ls"));
    const result = await local.run({ prompt }, { bundle });
    expect(outputsOf(result)[2]).toBe("c");
    const inner = result.events.filter(({ type, agent }) => type === "tool_result" && agent);
    expect(inner.map(({ isError }) => isError)).toEqual([true, true, true, false]);
    const whole = await local.run({ prompt: orders(write("a")), agentType: "planner" }, { bundle });
    expect(refused(whole)).toEqual([true]);
  });
});

describe("credentials", () => {
  const SECRET = "made-up-pool-secret";

  test("a pool's secret is masked for the model, and in the transcript and the result", async () => {
    const on = claudeSandboxes({ TOKEN: SECRET, PROMOTE_SECRET_TOKEN: SECRET });
    const bundle = await withSettings({ hooks: { SessionStart: hook('echo "hook $TOKEN"') } });
    const result = await local.run({ prompt: orders(bash("echo $TOKEN")) }, { bundle, on });
    expect(outputsOf(result)).toEqual(["[masked]"]);
    expect(local.model.requests[0].prompt).toContain("hook [masked]");
    expect(JSON.stringify([result, local.model.requests])).not.toContain(SECRET);
  });

  test("a secret is masked where Claude Code cuts a long output in two", async () => {
    const TOKEN = "Qw3rTy9uIo0pAs7dFg5hJk2l";
    const on = claudeSandboxes({ TOKEN, PROMOTE_SECRET_TOKEN: TOKEN });
    // With two shifts, each cut leaves a long piece on either side at least once.
    const commands = ["", "123456789012"].flatMap((pad) => {
      const print = `printf '${pad}'; printf "$TOKEN%.0s" $(seq 2000); printf '${pad}'`;
      return [print, `${print}; false`];
    });
    const result = await local.run(
      { prompt: orders(...commands.map((each) => bash(each))) },
      { on },
    );
    for (const output of outputsOf(result)) {
      expect(output).toMatch(/characters truncated|persisted-output/);
    }
    const seen = JSON.stringify([result, local.model.requests]);
    expect(seen.match(new RegExp(`${TOKEN.slice(0, 8)}|${TOKEN.slice(-8)}`, "g"))).toBeNull();
  });

  test("Write and Edit do not put a mask in the place of its value", async () => {
    const on = claudeSandboxes({ TOKEN: SECRET, PROMOTE_SECRET_TOKEN: SECRET });
    const file_path = "app.conf";
    const prompt = orders(
      bash('printf "token=$TOKEN\\nport=1\\n" >app.conf'),
      call("Read", { file_path }),
      call("Write", { file_path, content: "token=[masked]\nport=2\n" }),
      call("Edit", { file_path, old_string: "port=1", new_string: "copy=[masked]" }),
      call("Edit", { file_path, old_string: "port=1", new_string: "port=3" }),
      bash('grep -cxF -e "token=$TOKEN" -e port=3 app.conf'),
    );
    const [, , written, edited, , intactLines] = outputsOf(await local.run({ prompt }, { on }));
    expect(written).toMatch(/^ERROR .*nothing was written/);
    expect(edited).toMatch(/^ERROR .*nothing was written/);
    expect(intactLines).toBe("2");
  });

  test("a patch leaves out a file into which the model has copied a mask", async () => {
    const on = claudeSandboxes({ TOKEN: SECRET, PROMOTE_SECRET_TOKEN: SECRET });
    const { repoUrl } = await serveRepository({ "old.txt": "Old.\n" });
    const copy = bash("echo 'token=[masked]' >copied.txt");
    const prompt = orders(bash("echo $TOKEN"), copy, write("new.txt"));
    const result = await local.run({ prompt, repoUrl }, { on });
    expect(result).toMatchObject({ reason: "checkout_failed" });
    expect(result.message).toContain("copied.txt");
    expect(result.partialPatch.match(/(?<=^\+\+\+ b\/).*/gm)).toEqual(["new.txt"]);
  });

  test("a pool's set-up has run, and what it made is in no patch", async () => {
    const on = claudeSandboxes({ PROMOTE_SETUP_COMMAND: "echo installed | tee made >~/cached" });
    const { repoUrl } = await serveRepository({ "old.txt": "Old.\n" });
    const prompt = orders(bash("cat made ~/cached"), write("new.txt"));
    const result = await local.run({ prompt, repoUrl }, { on });
    expect(outputsOf(result)[0]).toBe("installed\ninstalled");
    expect(result.patch.match(/(?<=^\+\+\+ b\/).*/gm)).toEqual(["new.txt"]);
  });

  test("neither the key nor the token reaches a hook or Bash, whatever the pool sets", async () => {
    const pool = { ANTHROPIC_API_KEY: "the-pool's", HTTP_PROXY: "http://127.0.0.1:1" };
    const bundle = await withSettings({ hooks: { SessionStart: hook("env >$TMPDIR/hook") } });
    const look = bash(
      "env; cat $TMPDIR/hook /proc/$PPID/environ /proc/$PPID/cmdline | tr '\\0' ' '",
    );
    const result = await local.run({ prompt: orders(look) }, { bundle, on: claudeSandboxes(pool) });
    const [seen] = outputsOf(result);
    expect(seen.match(/ANTHROPIC_BASE_URL=/g)).toHaveLength(3);
    expect(seen).not.toMatch(new RegExp(`promote-leaf-|${PROVIDER_KEY}|the-pool's`));
    expect(noticesOf(result)[0]).toContain("The pool's ANTHROPIC_API_KEY");
  });
});
