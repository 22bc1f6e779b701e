import { fork } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { CLAIM_TTL_MS, claim } from "../../workflow/coord/claims.ts";
import { heartbeat, leave } from "../../workflow/coord/peers.ts";
import { ROOT, readTree, tempDir, writeTree } from "../support/files.ts";
import { run } from "../support/run.ts";
import { project } from "../support/workflows.ts";

const HOUR = 3_600_000;
const enter = (root, id, ttl = HOUR) => heartbeat(root, { id, label: id, harness: "claude" }, ttl);

/** Runs the command that `coord init` installed, as Claude Code would. */
function hook(p, session, event, file?) {
  const { hooks } = JSON.parse(readFileSync(p.path(".claude/settings.local.json"), "utf8"));
  const input = { hook_event_name: event, session_id: session, cwd: p.project };
  return run("/bin/sh", ["-c", hooks[event].at(-1).hooks[0].command], {
    env: p.env,
    input: JSON.stringify({ ...input, tool_input: { file_path: file } }),
  });
}

test.each(["free", "abandoned"])(
  "of two processes that claim one %s file at the same instant, one wins, 200 times",
  async (kind) => {
    const root = writeTree(tempDir(), {
      "racer.mjs": `import {claim} from ${JSON.stringify(join(ROOT, "workflow/coord/claims.ts"))};
        process.on("message", ({path, at}) => {
          while (process.hrtime.bigint() < BigInt(at));
          process.send(!claim(import.meta.dirname, path, process.argv[2]));
        });
        process.send("ready");`,
    });
    const paths = Array.from({ length: 200 }, (_, trial) => `file-${trial}`);
    enter(root, "gone");
    if (kind === "abandoned") for (const path of paths) claim(root, path, "gone");
    leave(root, { id: "gone" });
    const racers = ["a", "b"].map((id) => {
      enter(root, id);
      const racer = fork(join(root, "racer.mjs"), [id], { execArgv: [] });
      onTestFinished(() => void racer.kill());
      return racer;
    });
    const answers = () =>
      Promise.all(racers.map(async (racer) => (await once(racer, "message"))[0]));
    await answers();

    const winners = [];
    for (const path of paths) {
      const at = String(process.hrtime.bigint() + 2_000_000n);
      for (const racer of racers) racer.send({ path, at });
      winners.push((await answers()).filter(Boolean).length);
    }
    expect(winners).toEqual(paths.map(() => 1));
  },
);

test("a claim ends when it expires, or when its holder's heartbeat does", () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const root = tempDir();
  enter(root, "steady");
  enter(root, "silent", 1000);
  enter(root, "other");
  claim(root, "a", "steady");
  claim(root, "b", "silent");
  const holders = () => ["a", "b"].map((path) => claim(root, path, "other")?.peer);
  expect(holders()).toEqual(["steady", "silent"]);
  vi.advanceTimersByTime(1000);
  enter(root, "silent");
  expect(holders()).toEqual(["steady", undefined]);
  vi.advanceTimersByTime(CLAIM_TTL_MS);
  expect(holders()).toEqual([undefined, undefined]);
});

test("the hook and the guard stop others, under any name of the file, until the turn ends", async () => {
  const p = project("");
  await p.json("coord", "init");
  p.write({ "src/ä b.ts": "" });
  symlinkSync("src", p.path("link"));
  expect((await hook(p, "first", "PreToolUse", p.path("src/ä b.ts"))).code).toBe(0);
  expect((await hook(p, "first", "PreToolUse", p.path("src/ä b.ts"))).code).toBe(0);
  expect(await hook(p, "second", "PreToolUse", "link/../link/ä b.ts")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("src/ä b.ts is claimed by Claude Code session first"),
  });
  expect((await p.promote("coord", "status")).stdout).toMatch(/src\/ä b.ts .* session first/);

  p.git("add", "src");
  expect(() => p.git("commit", "-m", "theirs")).toThrow(/src\/ä b.ts: Claude Code session first/);
  expect((await hook(p, "first", "Stop")).code).toBe(0);
  p.git("commit", "-m", "free");
  expect((await hook(p, "second", "PreToolUse", "src/ä b.ts")).code).toBe(0);

  const events = readFileSync(p.path(".promote/coord/v1/events.jsonl"), "utf8").trim().split("\n");
  const types = events.map((line) => JSON.parse(line).type);
  expect(types).toEqual(["join", "claim", "join", "deny", "leave", "claim"]);
  expect(p.git("status", "--porcelain", "-uall")).toBe("?? flow.mjs\n?? link\n");
});

test("a write is denied, with the cause, if its claim cannot be recorded", async () => {
  const p = project("");
  await p.json("coord", "init");
  p.write({ ".promote/coord": "not a folder" });
  const { code, stderr } = await hook(p, "one", "PreToolUse", "a.txt");
  expect([code, stderr]).toEqual([2, expect.stringMatching(/cannot check .* a.txt: E[A-Z]+/)]);
});

test("a repository that git cannot use is named, and is no bug of promote's", async () => {
  const p = project("");
  p.write({ ".git/HEAD": "damaged" });
  const { stderr } = await p.promote("coord", "status");
  expect(stderr).toMatch(/Git cannot use the repository .*\[unreadable_file\]/s);
});

test("status says so if the hook names a promote that has moved", async () => {
  const p = project("");
  await p.json("coord", "init");
  expect((await p.json("coord", "status")).stale).toBe(false);
  const settings = readFileSync(p.path(".claude/settings.local.json"), "utf8");
  p.write({ ".claude/settings.local.json": settings.replaceAll("/dist/", "/gone/") });
  expect((await p.promote("coord", "status")).stdout).toContain("Run `promote coord init` again");
});

test("a run's children are peers, with its id, while they work", async () => {
  const p = project(`await agent("a", {label: "editor"})`, ({ until }) =>
    until("go").then(() => ""),
  );
  const { done } = p.launch("flow.mjs");
  await expect.poll(p.calls).toHaveLength(1);
  const { peers } = await p.json("coord", "status");
  p.write({ go: "" });
  expect(peers).toMatchObject([{ label: "editor", runId: (await done).runId, enforced: true }]);
  expect((await p.json("coord", "status")).peers).toEqual([]);
});

test.each([
  ["shell", "#!/bin/sh\necho > ran\nexit 0\n"],
  ["Node", `#!${process.execPath}\nrequire("fs").writeFileSync("ran", "")\n`],
])("init keeps the settings and a %s hook working, and undo restores them", async (_, script) => {
  const p = project("");
  const own = [{ matcher: "Bash", hooks: [{ type: "command", command: "true" }] }];
  const settings = { model: "m", hooks: { PreToolUse: own }, env: { A: "1" } };
  p.write({
    ".claude/settings.local.json": `${JSON.stringify(settings, null, "\t")}\n`,
    ".git/hooks/pre-commit": script,
    ".git/info/exclude": "mine",
  });
  chmodSync(p.path(".git/hooks/pre-commit"), 0o755);
  const snapshot = () => [".claude", ".git/hooks", ".git/info"].map((dir) => readTree(p.path(dir)));
  const before = snapshot();

  await p.json("coord", "init");
  const installed = snapshot();
  expect(await p.json("coord", "init")).toEqual({ hook: true, guard: "installed" });
  expect(snapshot()).toEqual(installed);
  expect(JSON.parse(installed[0]["settings.local.json"]).hooks.PreToolUse).toMatchObject([
    ...own,
    {},
  ]);
  p.git("commit", "--allow-empty", "-m", "one");
  expect(existsSync(p.path("ran"))).toBe(true);

  await p.json("coord", "init", "--undo");
  expect(snapshot()).toEqual(before);
});

test("init leaves a shared hooks folder and broken settings alone", async () => {
  const p = project("");
  p.git("config", "core.hooksPath", ".githooks");
  expect((await p.json("coord", "init")).guard).toBe("manual");
  expect(existsSync(p.path(".githooks"))).toBe(false);

  p.write({ ".claude/settings.local.json": "{oops" });
  expect((await p.promote("coord", "init")).stderr).toContain("unreadable_file");
  expect(readFileSync(p.path(".claude/settings.local.json"), "utf8")).toBe("{oops");
});
