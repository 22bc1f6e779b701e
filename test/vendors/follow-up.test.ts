import { beforeEach, expect, test } from "vitest";
import { unpack } from "../../harness-lib/files/archive.ts";
import { claudeSandboxes, useClaudeLeaves } from "../support/claude-leaf.ts";
import { runLastCommand } from "../support/scripts.ts";

const SECRET = "made-up-pool-token-9c41";
const local = useClaudeLeaves();
const on = claudeSandboxes({ TOKEN: SECRET, PROMOTE_SECRET_TOKEN: SECRET });

beforeEach(() => {
  local.model.script = runLastCommand("Bash");
});

test("a chain of follow-ups on Claude Code has the conversation and the files, in new folders", async () => {
  const bundle = await local.pushBuilt({
    ".claude/commands/go.md": "---\ndescription: Goes\n---\nRUN $ARGUMENTS",
  });
  const run = (fields: object, earlier?: string) =>
    local.run(fields, { bundle, on, earlier, keep: true });
  const inputs = [{ path: "given", base64: btoa("one\n") }];
  const first = await run({ prompt: "RUN cp given notes; echo FIRST $TOKEN $PWD", inputs });
  expect(first).toMatchObject({ status: "responded", kept: expect.any(String) });
  expect(local.model.requests[0].system).toContain('working directory: "given"');
  expect((await unpack(first.kept)).map(({ data }) => data).join()).not.toContain(SECRET);

  const second = await run({ entry: "go", arguments: "echo two >>notes", maxTurns: 1 }, first.kept);
  expect(second).toMatchObject({ reason: "max_turns", usage: { turns: 1 } });

  const third = await run({ prompt: "RUN cat notes", outputs: ["notes"] }, second.kept);
  expect(third).toMatchObject({ status: "responded", text: "one\ntwo", usage: { turns: 2 } });
  expect(String(third.outputs[0].data)).toBe("one\ntwo\n");
  const { body, system } = local.model.requests.at(-1);
  const answers = JSON.stringify(body.messages.filter(({ role }) => role === "assistant"));
  expect(answers).toContain(`FIRST [masked] ${third.dir}/work`);
  expect(system).toContain("goes on in a new sandbox");
  for (const { dir } of [first, second]) expect(JSON.stringify(body)).not.toContain(dir);
  expect(third.events.filter(({ type }) => type === "tool_call")).toHaveLength(1);
});
