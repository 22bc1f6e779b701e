import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PromoteError } from "../../core/error.ts";
import {
  bash,
  claudeSandboxes,
  hook,
  untilTheLeafWaits,
  useClaudeLeaves,
} from "../support/claude-leaf.ts";
import { tempDir } from "../support/files.ts";
import { orders } from "../support/scripts.ts";

// Claude Code ends each of these in `success`, or with no word at all.

const local = useClaudeLeaves();
const failure = (reason: string, cause: string | RegExp) => ({
  status: "failed",
  reason,
  message: expect.stringMatching(cause),
});
const shell = (script: string) => ({ command: "sh", args: ["-c", script] });
const plugin = (files: Record<string, string>) => ({
  tree: Object.fromEntries(
    Object.entries(files).map(([path, text]) => [`plugins/kit/${path}`, text]),
  ),
  claude: { plugins: [{ name: "kit", id: "kit@market" }] },
});

/** An MCP server with no tools, which takes `seconds` to start. */
const server = (seconds: number) => ({
  command: "node",
  args: [
    "-e",
    `setTimeout(() => readline.createInterface(process.stdin).on("line", (line) => {
      const { id, method, params } = JSON.parse(line);
      const result = { protocolVersion: params?.protocolVersion, capabilities: {}, serverInfo: { name: "s", version: "1" } };
      const reply = method === "initialize" ? { result } : { error: { code: -32601, message: "No" } };
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
    }), ${seconds * 1000})`,
  ],
});

describe("before any model call, a leaf fails for", () => {
  test.each([
    [
      "a mistyped setting",
      { settings: { permissions: { deny: ["Bash(id *)"] }, cleanupPeriodDays: "soon" } },
      failure("settings_rejected", /cleanupPeriodDays in .*settings.json: /),
    ],
    [
      "a setting that changes the permission mode",
      { settings: { permissions: { disableBypassPermissionsMode: "disable" } } },
      failure("settings_rejected", "started in the permission mode"),
    ],
    [
      "an agent that the settings name and the bundle lacks",
      { settings: { agent: "nobody" } },
      failure("unknown_agent", "nobody"),
    ],
    [
      "a plugin that does not load",
      plugin({ ".claude-plugin/plugin.json": '{"name": "kit", "dependencies": ["absent"]}' }),
      failure("plugin_failed", /kit.*absent/),
    ],
    [
      "a server that dies",
      { servers: { fine: server(0), tickets: shell("echo 'No module named tickets' >&2") } },
      failure(
        "mcp_server_failed",
        /^The MCP server tickets did not start.*No module named tickets/,
      ),
    ],
    [
      "a server whose definition is invalid",
      { servers: { odd: { type: "carrier-pigeon" } } },
      failure("mcp_server_failed", /odd/),
    ],
    [
      "a plugin's server that dies after Claude Code has stopped waiting for it",
      plugin({ ".mcp.json": JSON.stringify({ mcpServers: { late: shell("sleep 2.5") } }) }),
      failure("mcp_server_failed", "plugin:kit:late did not start"),
    ],
    [
      "a prompt that a hook blocks",
      { settings: { hooks: { UserPromptSubmit: hook("echo 'Not today' >&2; exit 2") } } },
      failure("stopped_by_hook", "Not today"),
    ],
  ])("%s", async (_, contents, expected) => {
    const bundle = await local.pushRaw(contents);
    expect(await local.run({ prompt: "Go." }, { bundle })).toMatchObject(expected);
    expect(local.model.requests).toEqual([]);
  });

  test("an entry that Claude Code does not offer, or whose command fails", async () => {
    const bundle = await local.pushBuilt({
      "~/.claude/skills/later/SKILL.md": "---\ndescription: d\npaths: [src/*]\n---\nLater.",
      "~/.claude/commands/broken.md": "It gave !`echo Oops; exit 3`",
    });
    const run = (entry: string) => local.run({ entry }, { bundle });
    expect(await run("later")).toMatchObject(failure("unknown_entry", "does not offer /later"));
    expect(await run("broken")).toMatchObject(failure("expansion_failed", /failed.*Oops/s));
    expect(local.model.requests).toEqual([]);
  });
});

test("a start check needs no key, calls no model, and sees each server answer", async () => {
  const runtime = await local.runtimeWith({ apiKey: undefined, baseUrl: undefined });
  const secret = "made-up-pool-secret";
  const on = claudeSandboxes({ PROMOTE_SECRET_TOKEN: secret });
  const check = async (servers: object) =>
    local.run({ startCheck: true }, { runtime, on, bundle: await local.pushRaw({ servers }) });
  expect(await check({ slow: server(0.3) })).toMatchObject({ status: "responded", removed: true });
  expect(await check({ dead: shell('echo "Bad token $PROMOTE_SECRET_TOKEN" >&2') })).toMatchObject(
    failure("mcp_server_failed", /Bad token \[masked\]/),
  );
  expect(local.model.requests).toEqual([]);
});

describe("once it has begun, a leaf fails for", () => {
  const headers = { "x-should-retry": "false" };

  test.each([
    [
      "an API error",
      { error: { status: 429, message: "No quota", headers } },
      failure("model_error", "429 .*No quota"),
    ],
    ["an empty answer", {}, failure("model_error", "empty")],
    [
      "an answer that is always cut off",
      { text: "And", stopReason: "max_tokens" },
      failure("model_error", "output token maximum"),
    ],
    ["a refusal", { text: "No", stopReason: "refusal" }, failure("model_error", "safeguards")],
    [
      "its turns",
      { tools: [bash("true")] },
      { ...failure("max_turns", "after 5 turns"), usage: { turns: 5 } },
    ],
  ])("%s", async (_, reply, expected) => {
    local.model.script = () => reply;
    expect(await local.run({ prompt: "Go.", maxTurns: 5 })).toMatchObject(expected);
  });

  test("its turns, though each background task starts Claude Code's count again", async () => {
    const { command, onEvent } = untilTheLeafWaits();
    const start = { tools: [bash(command, { run_in_background: true })] };
    local.model.script = ({ turn }) => (turn % 2 === 0 ? start : "Waiting.");
    const result = await local.run({ prompt: "Go.", maxTurns: 3 }, { onEvent });
    expect(result).toMatchObject(failure("max_turns", "after 3 turns"));
  });

  const defer = {
    hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision: "defer" },
  };
  test.each([
    ["ends the run", { PostToolUse: hook({ continue: false, stopReason: "Enough" }) }, "Enough"],
    ["defers a call", { PreToolUse: hook(defer) }, "deferred a call"],
    ["never lets it end", { Stop: hook("echo 'Tests fail' >&2; exit 2") }, /never let.*Tests fail/],
  ])("a hook that %s", async (_, hooks, cause) => {
    const bundle = await local.pushRaw({ settings: { hooks } });
    const result = await local.run({ prompt: orders(bash("true")) }, { bundle });
    expect(result).toMatchObject(failure("stopped_by_hook", cause));
  });

  test("Claude Code's death", async () => {
    const result = await local.run({ prompt: orders(bash("kill -9 $PPID")) });
    expect(result).toMatchObject(failure("runtime_crashed", "exited with 137"));
  });
});

test("a leaf that is stopped in a long call has ended its processes before teardown", async () => {
  const file = join(tempDir(), "pids");
  const stop = new AbortController();
  const on = (bundleDir: string) => {
    const { shell, ...rest } = local.sandboxes(bundleDir);
    // Teardown would end them too, and so hide whether the runtime had.
    const call = (argv, options) =>
      argv[0] === "leaf_remove" ? Promise.reject() : shell.call(argv, options);
    return { ...rest, shell: { call } };
  };
  const prompt = orders(bash(`echo $PPID $$ >${file}.new; mv ${file}.new ${file}; sleep 1000`));
  const running = local.run({ prompt }, { on, signal: stop.signal });
  await expect.poll(() => existsSync(file)).toBe(true);
  stop.abort(new PromoteError("cancelled", "Cancelled."));
  expect(await running).toMatchObject({ status: "aborted", reason: "cancelled" });
  for (const pid of readFileSync(file, "utf8").trim().split(" ")) {
    await expect.poll(() => existsSync(`/proc/${pid}/cwd`)).toBe(false);
  }
});
