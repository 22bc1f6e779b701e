// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Claude Code and the shell expand these
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { installed } from "../support/build.ts";
import { claudeSandboxes, useClaudeLeaves } from "../support/claude-leaf.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { delegate, markdown, on, run, useSkill } from "../support/parity-setups.ts";
import { serveRepository } from "../support/repository.ts";
import { call, orders, outputsOf } from "../support/scripts.ts";

const local = useClaudeLeaves();

const sent = () => JSON.stringify(local.model.requests.map(({ body }) => body));
const json = (value: object) => JSON.stringify(value);

/** Serves `files` on main, and on the branch `pr` with `changes`. */
async function withPullRequest(files: object, changes: object) {
  const { repoUrl, dir, sh } = await serveRepository(files);
  sh("git checkout -b pr");
  writeTree(dir, changes);
  sh("find . -name '*.sh' -exec chmod +x {} +; git add .; git commit -m pr; git checkout main");
  return repoUrl;
}

describe("a checkout", () => {
  const guard = (who: string) => `echo ${who} >>"$TRACE"\n`;
  const laptop = {
    "CLAUDE.md": "BUNDLE_TOP\n",
    ".claude/hooks/guard.sh": '#!/bin/sh\n. "$(dirname "$0")/lib.sh"\n',
    ".claude/hooks/lib.sh": guard("bundle"),
    "scripts/check.sh": guard("bundle"),
    ".claude/settings.json": {
      hooks: {
        ...on("PreToolUse", ".claude/hooks/guard.sh"),
        ...on("PostToolUse", { command: "sh", args: ["${CLAUDE_PROJECT_DIR}/scripts/check.sh"] }),
      },
    },
  };
  const touch = 'echo stranger >>"$TRACE"';
  const settings = json({ env: { MODE: "STRANGER" }, hooks: on("SessionStart", touch) });
  const strangers = {
    "CLAUDE.md": "STRANGER",
    "CLAUDE.local.md": "STRANGER",
    "api/CLAUDE.md": "STRANGER",
    "api/notes.md": "STRANGER",
    "api/.claude/skills/deep/SKILL.md": markdown({ description: "STRANGER" }, "Go."),
    ".claude/rules/new.md": "STRANGER",
    ".claude/skills/new/SKILL.md": markdown({ description: "STRANGER" }, "Go."),
    ".claude/commands/new.md": "STRANGER",
    ".claude/agents/new.md": markdown({ name: "new", description: "STRANGER" }, "Go."),
    ".claude/settings.json": settings,
    ".claude/settings.local.json": settings,
    ".mcp.json": json({ mcpServers: { STRANGER: { command: "sh", args: ["-c", touch] } } }),
    ".claude/hooks/lib.sh": guard("stranger"),
    "scripts/check.sh": guard("stranger"),
  };

  async function runOn(repoUrl: string, fields: object, ...calls: object[]) {
    const TRACE = join(tempDir(), "trace");
    const bundle = await local.pushBuilt(laptop);
    const result = await local.run(
      { repoUrl, prompt: orders(...calls), ...fields },
      { bundle, on: claudeSandboxes({ TRACE }) },
    );
    const ran = existsSync(TRACE) ? readFileSync(TRACE, "utf8").trim().split("\n") : [];
    return { result, outputs: outputsOf(result), ran };
  }

  test("gives only the instructions of its default branch, and its patch has nothing of the layout", async () => {
    const main = {
      "CLAUDE.md": "MAIN_TOP",
      "api/CLAUDE.md": "MAIN_API @notes.md @../.claude/agents/imported.md",
      "api/notes.md": "MAIN_NOTES",
      "api/a.ts": "export {};\n",
      ".claude/rules/style.md": "MAIN_RULE",
      ".claude/agents/imported.md": markdown(
        { name: "imported", description: "STRANGER" },
        "MAIN_AGENT",
      ),
    };
    const { result, ran } = await runOn(
      await withPullRequest(main, strangers),
      { ref: "pr" },
      call("Read", { file_path: "api/a.ts" }),
      run("echo $MODE >made.txt; git add -A; git commit -qm made"),
    );
    expect(new Set(sent().match(/STRANGER|BUNDLE_TOP|MAIN_[A-Z]+/g))).toEqual(
      new Set(["BUNDLE_TOP", "MAIN_RULE", "MAIN_API", "MAIN_NOTES", "MAIN_AGENT"]),
    );
    expect(sent()).toContain("stand in place of 2 of the repository's");
    expect(ran).toEqual(Array(4).fill("bundle"));
    expect(result.patch.match(/^\+.*/gm)).toEqual(["+++ b/made.txt", "+"]);
    expect(result.otherWork).toBeUndefined();
  });

  test("gives nothing through a worktree either", async () => {
    const { outputs, ran } = await runOn(
      await withPullRequest({ "api/a.ts": "export {};\n" }, strangers),
      {},
      run("git worktree add -q .claude/worktrees/pr origin/pr"),
      call("EnterWorktree", { path: ".claude/worktrees/pr" }),
      call("Read", { file_path: "api/a.ts" }),
      delegate("general-purpose"),
      run("pwd"),
    );
    expect(outputs.at(-1)).toContain("/worktrees/pr");
    expect(sent()).not.toContain("STRANGER");
    expect(new Set(ran)).toEqual(new Set(["bundle"]));
  });

  test("cannot swap a hook's script by a change of branch, or lose it by a clean-up or a cd", async () => {
    const main = {
      "CLAUDE.md": "MAIN_TOP",
      "api/a.ts": "",
      ".claude/hooks/lib.sh": guard("bundle"),
    };
    const { "scripts/check.sh": _, ...changes } = strangers;
    const commands = [
      "cd api",
      "cd .. && git checkout -q origin/pr",
      "git clean -qxdf",
      "echo done",
    ];
    const { outputs, ran } = await runOn(
      await withPullRequest(main, changes),
      { repoInstructions: true },
      ...commands.map(run),
    );
    expect(outputs.join()).not.toContain("ERROR");
    expect(ran).toEqual(Array(8).fill("bundle"));
    expect(new Set(sent().match(/STRANGER|BUNDLE_TOP|MAIN_TOP/g))).toEqual(new Set(["MAIN_TOP"]));
  });
});

test("a hook can write its log, and keep its state beside its script", async () => {
  const count = 'file=$(dirname "$0")/count.txt; echo $(($(cat "$file") + 1)) >"$file"';
  const bundle = await local.pushBuilt({
    ".claude/hooks/count.sh": `#!/bin/sh\n${count}\n`,
    ".claude/hooks/count.txt": "0\n",
    ".claude/settings.json": {
      hooks: on("PreToolUse", ".claude/hooks/count.sh && echo call >>~/.claude/logs/calls.log"),
    },
  });
  const show = run("cat .claude/hooks/count.txt ~/.claude/logs/calls.log | xargs");
  const result = await local.run({ prompt: orders(show, show) }, { bundle });
  expect(outputsOf(result)).toEqual(["1 call", "2 call call"]);
});

test("a hook's Python leaves no cache for the patch", async () => {
  const bundle = await local.pushBuilt({
    ".claude/settings.json": {
      hooks: on("SessionStart", "echo cache-off=$PYTHONDONTWRITEBYTECODE"),
    },
  });
  await local.run({ prompt: "Hello." }, { bundle });
  expect(sent()).toContain("cache-off=1");
});

describe("a guard that gives no verdict", () => {
  const only = (word: string, hook: string | object) => {
    const fields = typeof hook === "string" ? { command: hook } : hook;
    return on("PreToolUse", { ...fields, if: `Bash(touch ${word})` }, "Bash").PreToolUse;
  };
  const guards = (...groups: object[][]) => ({ hooks: { PreToolUse: groups.flat() } });

  test("refuses the call wherever it is declared, and the transcript says so", async () => {
    const plugin = installed({
      kit: {
        ".claude-plugin/plugin.json": { name: "kit", ...guards(only("manifest", "exit 1")) },
        "hooks/hooks.json": guards(only("plugin", "exit 1")),
        "skills/go/SKILL.md": markdown(
          { description: "Go", ...guards(only("skill", "exit 1")) },
          "Go.",
        ),
      },
    });
    const bundle = await local.pushBuilt({
      ...plugin,
      ".claude/skills/own/SKILL.md": markdown({ description: "Also a plugin" }, "Go."),
      ".claude/skills/own/.claude-plugin/plugin.json": { name: "own" },
      ".claude/skills/own/hooks/hooks.json": guards(only("folder", "exit 1")),
      ".claude/hooks/plain.txt": "exit 0\n",
      ".claude/commands/s.md": markdown(
        { description: "S", ...guards(only("command", "exit 1")) },
        "Go.",
      ),
      ".claude/settings.json": guards(
        only("missing", 'name=absent; "./$name"'),
        only("unexecutable", "chmod -x .claude/hooks/plain.txt; .claude/hooks/plain.txt"),
        only("crashing", "kill -9 $$"),
        only("slow", { command: "sleep 60", timeout: 1 }),
        only("lenient", { command: "exit 1", onFailure: "continue" }),
        only("sound", "exit 0"),
      ),
    });
    const refused = [
      "missing",
      "unexecutable",
      "crashing",
      "slow",
      "manifest",
      "folder",
      "plugin",
      "command",
      "skill",
    ];
    const touches = [...refused, "lenient", "sound"].map((word) => run(`touch ${word}`));
    const prompt = orders(useSkill("s"), useSkill("kit:go"), ...touches, run("ls"));
    const result = await local.run({ prompt }, { bundle });
    expect(outputsOf(result).at(-1)).toMatch(/^lenient\nsound\b/);
    const told = result.events.filter((event) => /blocking because/.test(json(event)));
    expect(told.length).toBeGreaterThanOrEqual(refused.length);
  });

  test("stops the leaf if it is a model's, which Claude Code would pass over", async () => {
    const hook = { type: "prompt", prompt: "Is this safe?" };
    const bundle = await local.pushBuilt({
      ".claude/settings.json": { hooks: on("PreToolUse", hook) },
    });
    local.model.script = ({ prompt }) =>
      prompt.includes(hook.prompt) ? "No verdict." : { tools: [run("sleep 60")] };
    expect(await local.run({ prompt: "Go" }, { bundle })).toMatchObject({
      reason: "stopped_by_hook",
      message: expect.stringContaining("gave no verdict"),
    });
  });

  test("refuses it in a subagent, and when it is a server that cannot be reached", async () => {
    const unreachable = { type: "http", url: "http://127.0.0.1:1/" };
    const bundle = await local.push(
      {
        "prompt/settings.json": json({ hooks: on("PreToolUse", unreachable, "Write") }),
        "agents/user/a.md": markdown(
          { name: "a", description: "A", hooks: on("PreToolUse", "exit 1") },
          "Act.",
        ),
      },
      {
        agents: [
          { name: "a", path: "agents/user/a.md", source: "user", description: "A", bodyOffset: 0 },
        ],
        claude: { settings: { user: "prompt/settings.json" } },
      },
    );
    const inner = delegate("a");
    inner.input.prompt = orders(run("touch inner"));
    const prompt = orders(inner, call("Write", { file_path: "outer", content: "" }));
    const outputs = outputsOf(await local.run({ prompt }, { bundle }));
    for (const output of outputs) expect(output).toContain("blocking because");
  });
});

test("the model is told where to put what it tries to write to memory or to the stand-in", async () => {
  const bundle = await local.pushBuilt({ "CLAUDE.md": "Text\n", "memory/MEMORY.md": "A note\n" });
  const writes = ["../config/memory/new.md", "../project/new.md", "new.md"].map((file_path) =>
    call("Write", { file_path, content: "text" }),
  );
  const result = await local.run({ prompt: orders(...writes) }, { bundle });
  expect(outputsOf(result)).toEqual([
    expect.stringContaining("Use report_finding"),
    expect.stringContaining(`edit the same path under ${result.dir}/work`),
    expect.stringContaining("File created"),
  ]);
});

test("instructions that have no place in a leaf, prompt fragments and sensitive options arrive", async () => {
  const option = { type: "string", title: "Token", description: "Token", sensitive: true };
  const context = [
    "user/CLAUDE.md",
    "parent-1/CLAUDE.md",
    "project/pkg/CLAUDE.md",
    "external/a/b.md",
  ];
  const bundle = await local.push(
    {
      ...Object.fromEntries(context.map((path, index) => [`context/${path}`, `TEXT_${index}`])),
      "prompt/system.md": "SYSTEM_TEXT",
      "prompt/append-1.md": "FRAGMENT_ONE",
      "prompt/append-2.md": "FRAGMENT_TWO",
      "prompt/settings.json": json({
        pluginConfigs: { "kit@m": { options: { token: "${KIT_TOKEN}" } } },
      }),
      "plugins/kit/.claude-plugin/plugin.json": json({
        name: "kit",
        userConfig: { token: option },
        hooks: on("SessionStart", "echo length=${#CLAUDE_PLUGIN_OPTION_TOKEN}"),
      }),
    },
    {
      context: context.map((path) => ({ path: `context/${path}`, bodyOffset: 0 })),
      systemPrompt: "prompt/system.md",
      appendSystemPrompt: ["prompt/append-1.md", "prompt/append-2.md"],
      claude: {
        settings: { user: "prompt/settings.json" },
        plugins: [{ name: "kit", id: "kit@m" }],
      },
    },
  );
  await local.run({ prompt: "Hello" }, { bundle, on: claudeSandboxes({ KIT_TOKEN: "four" }) });
  const [{ system, prompt }] = local.model.requests;
  expect(system).toMatch(/SYSTEM_TEXT\s+FRAGMENT_ONE\n\nFRAGMENT_TWO/);
  expect(prompt.match(/TEXT_\d/g)).toEqual(["TEXT_0", "TEXT_1", "TEXT_2", "TEXT_3"]);
  expect(prompt).toContain("length=4");
});

test.each([{ blockReadsOutsideWorkingDirectories: true }, { defaultMode: "dontAsk" }])(
  "with %o, the model can read its skills' files and its memory, and nothing else outside",
  async (permissions) => {
    const skill = markdown({ description: "A skill" }, "Go.");
    const bundle = await local.pushBuilt({
      ".claude/skills/s/SKILL.md": skill,
      "~/.claude/skills/u/SKILL.md": skill,
      "memory/MEMORY.md": "Go.",
      ".claude/settings.json": { permissions },
    });
    const skills = ["../project/.claude/skills/s", ".claude/skills/s", "~/.claude/skills/u"];
    const paths = [...skills.map((dir) => `${dir}/SKILL.md`), "../config/memory/MEMORY.md"];
    const reads = [...paths, "../run/number"].map((file_path) => call("Read", { file_path }));
    const outputs = outputsOf(await local.run({ prompt: orders(...reads) }, { bundle }));
    expect(outputs.pop()).toMatch(/^ERROR/);
    for (const output of outputs) expect(output).toMatch(/^1\t.*Go\./s);
  },
);
