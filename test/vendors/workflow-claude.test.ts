import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { type Script, startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { laptop } from "../support/laptop.ts";
import { run } from "../support/run.ts";
import { SMALL_TRIAGE, TRIAGE, triageModel } from "../support/triage.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";
import { flow, isRunning, withWorkflows } from "../support/workflows.ts";

async function withClaude(script: Script, files = {}) {
  const model = await startScriptedModel(script);
  onTestFinished(model.close);
  const { HOME, ...env } = claudeEnv(model.url);
  return { ...withWorkflows(laptop(files, env)), model };
}

const write = (file_path: string, content: string) => ({
  tools: [{ name: "Write", input: { file_path, content } }],
});

test("claude runs a schema-gated script of two stages, and cannot start agents", async () => {
  const p = await withClaude(triageModel);
  const report = await p.launch(TRIAGE, "--args", SMALL_TRIAGE.args).done;
  expect(report).toMatchObject({ code: 0, result: SMALL_TRIAGE.result });
  expect(report.costUsd).toBeGreaterThan(0);
  expect(p.model.requests).toHaveLength(4);
  const { tools } = p.model.requests[0];
  expect(tools).toContain("Write");
  expect(tools.filter((name) => /^(Agent|Task|Workflow)$/.test(name))).toEqual([]);
});

test.each([[[]], [["--max-cost=9"]]])(
  "claude takes any prompt as text, and runs an entry %j",
  async (args) => {
    const p = await withClaude(
      ({ prompt }) => /(--help|\/clear it|Hello Ada|x{500000})/.exec(prompt)[1],
      {
        ".claude/commands/greet.md": "Hello $ARGUMENTS",
        "flow.mjs": flow(`return parallel([
      () => agent("--help"),
      () => agent("/clear it"),
      () => agent("x".repeat(500_000)).then((text) => text.length),
      () => agent("Ada", {entry: "greet"}),
      () => agent("Ada", {entry: "missing"}),
    ])`),
      },
    );
    expect((await p.run(...args)).result).toEqual([
      "--help",
      "/clear it",
      500_000,
      "Hello Ada",
      null,
    ]);
  },
);

test("a claude child is denied a file that a sibling holds, and the user's hooks still run", async () => {
  const written = Promise.withResolvers<void>();
  const denied = Promise.withResolvers<void>();
  const own = { PreToolUse: [{ hooks: [{ type: "command", command: "echo >> own-hook" }] }] };
  const p = await withClaude(
    async ({ prompt, results: [result] }) => {
      const holder = prompt.includes("You go first");
      if (!result) {
        if (holder) return write(p.path("shared.txt"), "");
        await written.promise;
        // Claude Code itself refuses a Write over a file that the agent has not read.
        return {
          tools: [
            {
              name: "Edit",
              input: { file_path: p.path("shared.txt"), old_string: "", new_string: "second" },
            },
          ],
        };
      }
      (holder ? written : denied).resolve();
      await denied.promise;
      return result.text;
    },
    {
      ".claude/settings.json": JSON.stringify({ hooks: own }),
      "flow.mjs": flow(`return parallel([
        () => agent("You go first", {label: "holder"}).then(() => "wrote"),
        () => agent("You go second").catch((error) => error.code),
      ])`),
    },
  );
  const report = await p.run();
  expect(report.result).toEqual(["wrote", "writes_denied"]);
  expect(p.model.requests.at(-1).results[0].text).toContain(
    `shared.txt is claimed by the claude agent "holder" of workflow run ${report.runId}`,
  );
  expect(readFileSync(p.path("shared.txt"), "utf8")).toBe("");
  expect(readFileSync(p.path("own-hook"), "utf8")).toBe("\n\n");
});

test.each([[[]], [["--max-cost=9"]]])(
  "Ctrl-C also ends a claude child's command, and keeps its cost %j",
  async (args) => {
    const command = "sh -c 'echo $$ > new && mv new pid && exec sleep 100'";
    const p = await withClaude(() => ({ tools: [{ name: "Bash", input: { command } }] }), {
      "~/.claude/settings.json": JSON.stringify({ permissions: { allow: ["Bash"] } }),
      "flow.mjs": flow(`await agent("Wait")`),
    });
    const { child, done } = p.launch("flow.mjs", ...args);
    await expect.poll(() => existsSync(p.path("pid"))).toBe(true);
    child.kill("SIGINT");
    const report = await done;
    expect(report).toMatchObject({ status: "cancelled", agents: { cancelled: 1 } });
    expect(report.costUsd).toBeGreaterThan(0);
    await expect.poll(() => isRunning(Number(readFileSync(p.path("pid"))))).toBe(false);
  },
);

test("after coord init, a session claims a file, may commit it, and frees it when it stops", async () => {
  const command = "git add a.txt && git -c user.name=t -c user.email=t@example.com commit -m a";
  let claims: unknown;
  const p = await withClaude(async ({ results }) => {
    if (results.length === 0) return write(p.path("a.txt"), "a");
    if (results.length === 2) return "done";
    ({ claims } = await p.json("coord", "status"));
    return { tools: [{ name: "Bash", input: { command } }] };
  });
  await p.json("coord", "init");
  await run(CLAUDE, ["-p", "--allowedTools=Write,Bash"], {
    cwd: p.project,
    env: p.env,
    input: "go",
  });
  expect(claims).toMatchObject([{ path: "a.txt" }]);
  expect(p.git("ls-tree", "--name-only", "HEAD")).toBe("a.txt\n");
  expect(await p.json("coord", "status")).toMatchObject({ peers: [], claims: [] });
});

test("a key in claude's settings that overrides a login is refused, or kept from the child", async () => {
  const claudeAiOauth = {
    accessToken: "made-up-login",
    expiresAt: 4e12,
    scopes: ["user:inference"],
  };
  const p = await withClaude(({ headers }) => `${headers.authorization} ${headers["x-api-key"]}`, {
    "~/.claude/.credentials.json": JSON.stringify({ claudeAiOauth }),
    "~/.claude/settings.json": JSON.stringify({
      apiKeyHelper: "touch helper-ran; echo made-up-key",
      env: { ANTHROPIC_AUTH_TOKEN: "made-up-token" },
    }),
    "flow.mjs": flow(`return agent("Who pays?")`),
  });
  expect((await p.run()).error.code).toBe("billing_override");
  expect(p.model.requests).toEqual([]);
  expect((await p.run("--subscription-only")).result).toBe("Bearer made-up-login undefined");
  expect(existsSync(p.path("helper-ran"))).toBe(false);
});

test("four claude children stop together at --max-cost, and all that they spent is counted", async () => {
  const all = Promise.withResolvers<void>();
  const p = await withClaude(
    async () => {
      if (p.model.requests.length === 4) all.resolve();
      await all.promise;
      // A model takes time, in which the engine hears of the call before.
      await sleep(500);
      const tools = [{ name: "Read", input: { file_path: p.path("flow.mjs") } }];
      return { tools, usage: { input: 100_000, output: 0 } };
    },
    { "flow.mjs": flow(`await parallel([1, 2, 3, 4].map((n) => () => agent("Go " + n)))`) },
  );
  // A call costs $0.10, so the eighth passes the limit. Each child alone would make eight.
  const report = await p.run("--max-cost", "0.75", "--model", "claude-haiku-4-5");
  expect(report).toMatchObject({ error: { code: "cost_limit" }, agents: { cancelled: 4 } });
  expect(report.costUsd).toBeGreaterThan(0.75);
  expect(p.model.requests.length).toBeLessThanOrEqual(8 + 2 * 4);
});

test("a claude child that restates has no tools, whatever its agentType grants", async () => {
  const p = await withClaude(({ prompt }) => (prompt.includes("rejected") ? "4" : "four"), {
    ".claude/agents/poster.md": "---\nname: poster\ndescription: Posts\ntools: Bash\n---\nPost.",
    "flow.mjs": flow(`return agent("Count", {schema: {type: "integer"}, agentType: "poster"})`),
  });
  expect((await p.run()).result).toBe(4);
  expect(p.model.requests.map(({ tools }) => tools)).toEqual([
    expect.arrayContaining(["Bash"]),
    [],
  ]);
});

test("under --max-cost an agentType still applies, and an unknown one calls no model", async () => {
  const p = await withClaude(({ system }) => String(system.includes("Post it.")), {
    ".claude/agents/poster.md": "---\nname: poster\ndescription: Posts\n---\nPost it.",
    "flow.mjs": flow(`return parallel(["poster", "nobody"].map(
      (agentType) => () => agent("Go", {agentType}).catch((error) => error.code)))`),
  });
  expect((await p.run("--max-cost", "9")).result).toEqual(["true", "unknown_agent"]);
  expect(p.model.requests).toHaveLength(1);
});

test.each([[[]], [["--max-cost=9"]]])(
  "an entry's arguments never reach its shell, and the skipped command is reported %j",
  async (args) => {
    const p = await withClaude(({ prompt }) => /BEGIN(.*?)END/s.exec(prompt)[1], {
      ".claude/commands/look.md":
        "---\ndescription: Looks\nallowed-tools: Bash\n---\nBEGIN !`echo $ARGUMENTS` for $ARGUMENTS END",
      ".claude/commands/plain.md": "---\ndescription: Plain\n---\nBEGIN $ARGUMENTS END",
      "flow.mjs": flow(
        `return [await agent("a; touch injected", {entry: "look"}), await agent("a; b", {entry: "plain"})]`,
      ),
    });
    const { result, warnings } = await p.run(...args);
    expect(result).toEqual([
      expect.stringMatching(/shell command not run.* for a; touch injected/),
      " a; b ",
    ]);
    expect(warnings).toEqual([
      expect.stringMatching(/^#1: Claude Code did not run an embedded command/),
    ]);
    expect(existsSync(p.path("injected"))).toBe(false);
  },
);

test.each(["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD"])(
  "--subscription-only uses the login despite CLAUDE_CODE_USE_%s",
  async (provider) => {
    const claudeAiOauth = {
      accessToken: "made-up-login",
      expiresAt: 4e12,
      scopes: ["user:inference"],
    };
    const p = await withClaude(({ headers }) => headers.authorization, {
      "~/.claude/.credentials.json": JSON.stringify({ claudeAiOauth }),
      "~/.claude/settings.json": JSON.stringify({ env: { [`CLAUDE_CODE_USE_${provider}`]: "1" } }),
      "flow.mjs": flow(`return agent("Who pays?")`),
    });
    expect((await p.run("--subscription-only")).result).toBe("Bearer made-up-login");
  },
);
