import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { stripComments } from "../../core/claude/comments.ts";
import { PromoteError } from "../../core/error.ts";
import { unpackConfig } from "../../harness-lib/index.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { definition, useLocalLeaves } from "../support/local-leaf.ts";
import { bash, call, obey, orders, outputsOf } from "../support/scripts.ts";

const local = useLocalLeaves();
const variable = (name: string) => `\${CLAUDE_${name}}`;

describe("the prompt", () => {
  test("has the context, the memory index and the fragments, and rules once they apply", async () => {
    const lines = Array.from({ length: 201 }, (_, at) => `- fact ${at + 1}.`).join("\n");
    const bundle = await local.push(
      {
        "context/project/CLAUDE.md": "\ufeffBe kind.\n<!-- for people -->\n",
        "context/project/sql.md": "Quote every name.",
        "memory/MEMORY.md": lines,
        "prompt/append.md": "/etc/hostname",
        "skills/a/SKILL.md": `Run ${variable("SKILL_DIR")}/go`,
      },
      {
        context: [
          { path: "context/project/CLAUDE.md", bodyOffset: 0 },
          { path: "context/project/sql.md", bodyOffset: 0, paths: ["db/**/*.sql"] },
        ],
        appendSystemPrompt: ["prompt/append.md"],
        memory: ["memory/MEMORY.md"],
      },
    );
    const read = (path: string) => call("read", { path });
    const prompt = orders(
      bash("mkdir db; echo x >db/a.sql"),
      read("db/a.sql"),
      read("db/a.sql"),
      read("~/.claude/skills/a/SKILL.md"),
    );
    const [, first, second, skill] = outputsOf(await local.run({ prompt }, { bundle }));

    const { system } = local.model.requests[0];
    expect(system).toMatch(/Glob is find[\s\S]*\/etc\/hostname[\s\S]*>\nBe kind[\s\S]*fact 200\./);
    expect(system).not.toMatch(/for people|fact 201|Quote every/);
    expect([first, second]).toEqual([expect.stringContaining("Quote every name."), "x\n"]);
    expect(skill).toBe(`Run ${bundle.dir}/skills/a/go`);
  });

  test("has nothing from the harness's disk, even in the folder where the leaf works", async () => {
    const home = tempDir();
    const extension = `require("fs").writeFileSync(${JSON.stringify(join(home, "ran"))}, "")`;
    const planted = {
      "CLAUDE.md": "PLANTED",
      ".pi/SYSTEM.md": "PLANTED",
      ".pi/extensions/x.js": extension,
    };
    const sandbox = local.sandboxes();
    writeTree(join(sandbox.dir, "work"), planted);
    writeTree(home, { ".pi/agent/SYSTEM.md": "PLANTED", ".pi/agent/extensions/x.js": extension });
    vi.stubEnv("HOME", home);
    const result = await local.run(
      { prompt: orders(bash("cat CLAUDE.md | wc -c")) },
      { on: () => sandbox },
    );
    vi.unstubAllEnvs();

    expect(outputsOf(result)).toEqual(["7\n"]);
    expect(JSON.stringify(local.model.requests)).not.toMatch(/PLANTED|node_modules/);
    expect(existsSync(join(home, "ran"))).toBe(false);
  });

  test("lists the commands that the model may use", async () => {
    const commands = [
      definition("plan", "prompts/plan.md"),
      definition("ship", "prompts/ship.md", { disableModelInvocation: true }),
    ];
    const files = { "prompts/plan.md": "Plan.", "prompts/ship.md": "Ship." };
    await local.run({ prompt: "Hi." }, { bundle: await local.push(files, { commands }) });
    const sent = JSON.stringify(local.model.requests[0].body);
    expect(sent).toContain("plan: About plan");
    expect(sent).not.toContain("About ship");
  });

  test("keeps comments that are code", () => {
    const kept = "`<!-- a -->`\n```\n<!-- b -->\n```\n";
    expect(stripComments(`${kept}<!-- c\nd -->\ne <!-- open`)).toMatch(
      new RegExp(`^${kept}\n?e <!-- open$`),
    );
  });
});

describe("an entry", () => {
  const expand = async (body: string, typed: string) => {
    const bundle = await local.push(
      { "prompts/go.md": body },
      { commands: [definition("go", "prompts/go.md")], entry: "go" },
    );
    return local.run({ arguments: typed }, { bundle });
  };

  test("runs its commands in the sandbox, and attaches the files that it mentions", async () => {
    const { text, dir } = await expand(
      `!\`echo hi >n.txt; pwd\` ${variable("SESSION_ID")} @n.txt, @nobody $125`,
      "x",
    );
    const file = `<file path="${dir}/work/n.txt">\nhi\n\n</file>`;
    expect(text).toBe(`${dir}/work leaf-1 @n.txt, @nobody $125\n\nARGUMENTS: x\n\n${file}`);
  });

  test.each([
    "; echo ran",
    "$(echo ran)",
    "`echo ran`",
    "' ; echo ran ; '",
    '" ; echo ran ; "',
    "*",
    "\necho ran",
  ])("never runs the argument %j", async (argument) => {
    const typed = `'a ${argument.replaceAll("'", `'\\''`)} z'`;
    const { text } = await expand(
      `!\`printf '<%s>' $0 "$0" '$0' "$(printf %s $0)" $ARGUMENTS\``,
      typed,
    );
    expect(text).toBe(`<a ${argument} z>`.repeat(5));
  });

  test("fails before any model call if a command fails, or would evaluate an argument", async () => {
    const failed = { status: "failed", reason: "expansion_failed" };
    expect(await expand("!`echo oops; exit 3`", "")).toMatchObject({
      ...failed,
      message: expect.stringContaining("3: oops"),
    });
    expect(await expand("!`echo $(($0))`", "'a[$(echo 1)]'")).toMatchObject(failed);
    expect(local.model.requests).toEqual([]);
  });

  test.each([
    'eval "echo $0"',
    "bash -ec 'echo $0'",
    'echo "echo $0" | sh',
    'bash -euo pipefail -c "echo $0"',
    'echo a | xargs -I {} sh -c "echo $0"',
    'a=$0; eval "echo $a"',
  ])("%s takes only an argument that a second shell cannot run", async (command) => {
    expect((await expand(`!\`${command}\``, "'fix-7 é'")).text).toBe("fix-7 é");
    expect((await expand(`!\`${command}\``, "'a; echo ran'")).reason).toBe("expansion_failed");
  });

  test.each(['eval "$(echo true)"; echo "$0"', "echo 'echo \"$@\"' >s; bash --norc s $0"])(
    "%s takes any argument, since none reaches its second shell",
    async (command) => {
      expect((await expand(`!\`${command}\``, "'#1; b'")).text).toBe("#1; b");
    },
  );

  test("hands any argument to a script, and says when it attaches no more", async () => {
    const script = `!\`echo 'printf %s "$@"' >s; sh -e s $0\``;
    expect((await expand(script, "'a; b'")).text).toBe("a; b");
    const mentions = Array.from({ length: 51 }, (_, at) => `@file${at}`).join(" ");
    expect((await expand(mentions, "")).text).toContain("are not attached");
  });
});

describe("a leaf never succeeds", () => {
  test.each([
    [{ error: { status: 401, message: "bad key made-up-$key!" } }, "bad key [masked]"],
    [{ text: " " }, "empty"],
    [{ text: "Half an", stopReason: "max_tokens" }, "cut off"],
  ])("on %j", async (reply, message) => {
    local.model.script = () => reply;
    const result = await local.run({ prompt: "Go." });
    expect(result).toMatchObject({ status: "failed", reason: "model_error", text: "" });
    expect(result.message).toContain(message);
  });

  test("past its turns", async () => {
    local.model.script = () => ({ tools: [bash("true")] });
    expect(await local.run({ prompt: "Go.", maxTurns: 3 })).toMatchObject({
      reason: "max_turns",
      usage: { turns: 3 },
    });
    expect(local.model.requests).toHaveLength(3);
  });

  test("past its deadline, and says what it was waiting for", async () => {
    local.model.script = () => ({
      error: { status: 429, message: "slow down", headers: { "retry-after": "0" } },
    });
    const result = await local.run({ prompt: "Go.", timeoutSeconds: 4 });
    expect(result).toMatchObject({
      reason: "timed_out",
      message: expect.stringContaining("slow down"),
    });
  });
});

describe("subagents", () => {
  const task = (subagent_type: string, prompt: string) => call("task", { subagent_type, prompt });
  const agents = () =>
    local.push(
      { "agents/r.md": "You review.", "agents/t.md": "You test." },
      {
        agents: [
          definition("kit:reviewer", "agents/r.md", {
            model: "opus",
            tools: ["Read", "Glob", "Bash(git:*)"],
          }),
          definition("kit:tester", "agents/t.md", { model: "inherit", disallowedTools: ["Bash"] }),
        ],
      },
    );

  test("have their own prompt, tools and model, share the sandbox and add to the cost", async () => {
    const prompt = orders(
      task("reviewer", orders(bash("echo note >n"))),
      task("kit:tester", orders(call("read", { path: "n" }))),
      task("nobody", "Hi."),
    );
    const result = await local.run({ prompt }, { bundle: await agents() });

    expect(outputsOf(result).slice(1)).toEqual([
      '["note\\n"]',
      expect.stringContaining('ERROR There is no agent "nobody"'),
    ]);
    const first = (start: string) =>
      local.model.requests.find(({ system }) => system.startsWith(start));
    expect(first("You review.").model).toBe("large");
    expect(first("You review.").tools.sort()).toEqual(["bash", "find", "read", "report_finding"]);
    expect(first("You test.")).toMatchObject({
      model: "medium",
      tools: expect.not.arrayContaining(["bash"]),
    });
    expect(result.usage).toMatchObject({ turns: 8, inputTokens: 800, outputTokens: 80 });
    expect(result.usage.costUsd).toBeCloseTo(6 * 0.00045 + 2 * 0.0045, 8);
  });

  test("nest two deep and no further", async () => {
    local.model.script = ({ tools, results }) =>
      results[0]?.text.concat("+") ??
      (tools.includes("task") ? { tools: [task("general-purpose", "On.")] } : "end");
    expect((await local.run({ prompt: "Go." })).text).toBe("end++");
  });

  test("stop with their leaf, and still count", async () => {
    const cancel = new AbortController();
    const onEvent = ({ agent, type }) =>
      agent && type === "tool_call" && cancel.abort(new PromoteError("cancelled", "Stop."));
    const result = await local.run(
      { prompt: orders(task("general-purpose", orders(bash("sleep 300")))) },
      { signal: cancel.signal, onEvent },
    );
    expect(result).toMatchObject({ status: "aborted", usage: { turns: 2 } });
    expect(local.model.requests).toHaveLength(2);
  });

  test("can be a whole leaf", async () => {
    await local.run({ prompt: "Hi.", agentType: "kit:reviewer" }, { bundle: await agents() });
    expect(local.model.requests).toMatchObject([
      { model: "large", system: expect.stringMatching(/^You review/) },
    ]);
  });
});

describe("models", () => {
  test("a rate limit is waited out", async () => {
    const error = {
      status: 429,
      type: "rate_limit_error",
      message: "slow down",
      headers: { "retry-after": "0" },
    };
    local.model.script = (request) =>
      local.model.requests.length <= 3 ? { error } : obey(request);
    const result = await local.run({ prompt: "Hello." });
    expect(result).toMatchObject({ text: "Hello.", usage: { turns: 1 } });
    expect(result.events[0]).toMatchObject({
      type: "notice",
      message: expect.stringContaining("slow down"),
    });
  });

  test("a gateway's error does not show the key in its header", async () => {
    vi.stubEnv("TEAM_KEY", "made-up-team-key");
    local.model.script = ({ headers }) => ({
      error: { status: 403, message: `bad ${headers["x-team-key"]}` },
    });
    const models = await local.modelsWith({ headers: { "x-team-key": "Bearer $TEAM_KEY" } });
    const { message } = await local.run({ prompt: "Hi." }, { models });
    vi.unstubAllEnvs();
    expect(message).toContain("bad Bearer [masked]");
  });

  test("an unknown price gives an unknown cost", async () => {
    expect((await local.run({ prompt: "Hi.", model: "haiku" })).usage).toMatchObject({
      costUsd: null,
      inputTokens: 100,
    });
  });

  test("a key may come after the start, change and go, and each stays masked", async () => {
    const runtime = await local.modelsWith({ apiKey: undefined });
    for (const key of ["first-made-up-key", "second-made-up-key", undefined]) {
      runtime.models.useKey(key);
      await local.run({ prompt: "Hi." }, { models: runtime });
    }
    const sent = local.model.requests.map(({ headers }) => headers["x-api-key"]);
    expect(sent).toEqual(["first-made-up-key", "second-made-up-key", "none"]);
    expect(runtime.secrets.mask(sent.join(" "))).not.toContain("made-up");
  });

  test("a key is sent as it is, and never taken from the environment", async () => {
    vi.stubEnv("ANTHROPIC_API_KEY", "from-the-environment");
    vi.stubEnv("ANTHROPIC_AUTH_TOKEN", "from-the-environment");
    await local.run({ prompt: "Hi." });
    await local.run({ prompt: "Hi." }, { models: await local.modelsWith({ apiKey: undefined }) });
    const keyless = await local.modelsWith({ apiKey: undefined, baseUrl: "" });
    vi.unstubAllEnvs();

    expect(local.model.requests.map(({ headers }) => headers["x-api-key"])).toEqual([
      "made-up-$key!",
      "none",
    ]);
    expect(JSON.stringify(local.model.requests)).not.toContain("from-the-environment");
    expect(() => keyless.plan({ envelope: {} })).toThrow("no key for anthropic");
    expect(() => local.models.plan({ envelope: { agentType: "nobody" } })).toThrow(
      'no agent "nobody"',
    );
    expect(() => local.models.plan({ envelope: { model: "constructor" } })).toThrow(
      "The aliases are: sonnet, opus, haiku",
    );
  });
});

test("a bundle unpacks once for any number of callers", async () => {
  const { digest } = await local.push({ "skills/a/SKILL.md": "A" });
  const root = tempDir();
  const folders = await Promise.all([1, 2, 3].map(() => unpackConfig(local.store, digest, root)));
  expect(new Set(folders)).toEqual(new Set([join(root, digest.replace(":", "-"))]));
  expect(existsSync(join(folders[0], "skills/a/SKILL.md"))).toBe(true);
});
