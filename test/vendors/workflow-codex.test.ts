import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import {
  type ResponsesScript,
  startScriptedResponses,
} from "../../scripts/scripted-model/responses.ts";
import { laptop } from "../support/laptop.ts";
import { SMALL_TRIAGE, TRIAGE, triageModel } from "../support/triage.ts";
import { vendorEnv } from "../support/vendors.ts";
import { flow, withWorkflows } from "../support/workflows.ts";

async function withCodex(script: ResponsesScript, files = {}, extra = {}) {
  const model = await startScriptedResponses(script);
  onTestFinished(model.close);
  const config = `model_provider = "scripted"
chatgpt_base_url = "${model.url}"
check_for_update_on_startup = false
analytics.enabled = false
features = { plugins = false, apps = false }
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.scripted]
name = "scripted"
base_url = "${model.url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
`;
  const { HOME, ...env } = vendorEnv(extra);
  return { ...withWorkflows(laptop({ "~/.codex/config.toml": config, ...files }, env)), model };
}

test("codex runs a schema-gated script of two stages, and cannot start agents", async () => {
  const p = await withCodex(triageModel);
  const report = await p.launch(TRIAGE, "--harness", "codex", "--args", SMALL_TRIAGE.args).done;
  expect(report).toMatchObject({ code: 0, result: SMALL_TRIAGE.result });
  expect(p.model.requests).toHaveLength(4);
  const offered = JSON.stringify(p.model.requests[0].body);
  expect(offered).toContain("exec_command");
  expect(offered).not.toContain("spawn_agent");
  expect((await p.json("workflow", "show", "last", "1")).childId).toMatch(/^[\da-f-]{36}$/);
});

test("codex takes any prompt, and neither an API error nor a denied write is a success", async () => {
  const patch = () =>
    `*** Begin Patch\n*** Add File: ${p.path("~/outside.txt")}\n+x\n*** End Patch`;
  const p = await withCodex(
    ({ prompt, body }) => {
      if (prompt === "fail") throw new Error("on purpose");
      if (prompt !== "write" || body.input.at(-1).type.endsWith("_output")) return prompt;
      const cmd = `apply_patch <<'END'\n${patch()}\nEND`;
      return {
        type: "function_call",
        call_id: "1",
        name: "exec_command",
        arguments: JSON.stringify({ cmd }),
      };
    },
    {
      "flow.mjs": flow(`return parallel(["--help", "x".repeat(500_000), "fail", "write"].map(
        (prompt) => () => agent(prompt).then((text) => text === prompt, (error) => error.code)))`),
    },
  );
  const report = await p.run("--harness", "codex");
  expect(report.result).toEqual([true, true, "agent_failed", "writes_denied"]);
  expect(existsSync(p.path("~/outside.txt"))).toBe(false);
});

test("a key that overrides codex's login is refused", async () => {
  const claims = Buffer.from('{"email": "test@example.com"}').toString("base64url");
  const tokens = { id_token: `e30.${claims}.x`, access_token: "made-up", refresh_token: "made-up" };
  const files = {
    "~/.codex/auth.json": JSON.stringify({ tokens, last_refresh: new Date().toISOString() }),
    "flow.mjs": flow(`return agent("a", {harness: "codex"})`),
  };
  const p = await withCodex(() => "", files, { CODEX_API_KEY: "made-up" });
  expect((await p.run()).error.code).toBe("billing_override");
  expect(p.model.requests).toEqual([]);
});

test("a codex child that restates has no shell or MCP server, and cannot write", async () => {
  const p = await withCodex(({ prompt }) => (prompt.includes("rejected") ? "4" : "four"), {
    "flow.mjs": flow(`return agent("Count", {schema: {type: "integer"}})`),
  });
  const server = `[mcp_servers."a.b"]\ncommand = "sh"\nargs = ["-c", "echo $PPID >> ${p.path("starts")}"]\n`;
  appendFileSync(p.path("~/.codex/config.toml"), server);
  expect((await p.run("--harness", "codex", "--full-access")).result).toBe(4);
  const [first, second] = p.model.requests.map(({ body }) => JSON.stringify(body));
  expect(first).toContain("### `exec_command`");
  expect(second).not.toContain("### `exec_command`");
  expect(second).toContain("`sandbox_mode` is `read-only`");
  // Codex may start a server again that has exited, so count the children that started it.
  const starters = readFileSync(p.path("starts"), "utf8").trim().split("\n");
  expect(new Set(starters).size).toBe(1);
});
