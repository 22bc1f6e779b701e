import { spawn } from "node:child_process";
import {
  existsSync,
  readdirSync,
  readFileSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { Duplex } from "node:stream";
import * as fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { LeafShell } from "../../core/sandbox/leaf-shell.ts";
import { SteadyShell } from "../../harness-lib/pool/steady-shell.ts";
import { linesOf, TOO_LONG } from "../../harness-lib/runtimes/claude/lines.ts";
import { ClaudeProcess } from "../../harness-lib/runtimes/claude/process.ts";
import { Session } from "../../harness-lib/runtimes/claude/session.ts";
import { startUp } from "../../harness-lib/runtimes/claude/start-up.ts";
import { removeWorkspace, Workspace } from "../../harness-lib/workspace/workspace.ts";
import { tempDir } from "../support/files.ts";
import { SHELLS } from "../support/shell.ts";

const LAUNCH = { args: [], variables: {}, withheld: [], token: "the-token", gatewayHost: "gate" };

/** A leaf on this machine whose `claude` is a script. `cut` drops every connection, and leaves the shells. */
async function leafWith(tools: string, script?: string, env = {}) {
  const bin = tempDir();
  if (script) writeFileSync(join(bin, "claude"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const streams = new Set<Duplex>();
  const open = async () => {
    const child = spawn("sh", [], {
      env: { PATH: `${bin}:${tools}`, ...env },
      stdio: ["pipe", "pipe", "ignore"],
    });
    children.push(child);
    const stream = new Duplex({
      read() {},
      write: (chunk, _, done) => void child.stdin.write(chunk, () => done()),
    });
    child.stdin.on("error", () => {});
    child.stdout.on("data", (data) => stream.push(data));
    streams.add(stream);
    return stream;
  };
  const children = [];
  const dir = join(tempDir(), crypto.randomUUID());
  const fate = { check() {}, lose: async (message) => new Error(message) };
  const shell = new SteadyShell(new LeafShell(open), dir, fate);
  const workspace = new Workspace({ shell, dir }, { stop: new AbortController() });
  await workspace.create([]);
  onTestFinished(async () => {
    await removeWorkspace({ shell, dir });
    for (const child of children) child.stdin.end();
  });
  const cut = () => {
    for (const stream of streams) stream.destroy(new Error("reset"));
  };
  return {
    dir,
    workspace,
    cut,
    start: (more = {}) => ClaudeProcess.start(workspace, { ...LAUNCH, ...more }),
  };
}

const textOf = async (process: ClaudeProcess) =>
  Buffer.concat(await Array.fromAsync(process.output())).toString();

describe.each(SHELLS)("Claude Code's process, over %s,", (_, tools) => {
  test("gets its token, variables and input, and gives its output, stderr and exit code", async () => {
    const script = 'cat <&3; echo " $1 $A [$B] $NO_PROXY"; cat; echo Bye >&2; exit 3';
    const leaf = await leafWith(tools, script, { B: "b", HTTP_PROXY: "p", NO_PROXY: "own" });
    const process = await leaf.start({ args: ["$x"], variables: { A: "'a'" }, withheld: ["B"] });
    const large = `${"é'\\%s".repeat(50_000)}\n`;
    void process.write("first\n");
    void process.write(large);
    void process.closeInput();
    expect(await textOf(process)).toBe(`the-token $x 'a' [] own,gate\nfirst\n${large}`);
    expect(await process.exit()).toEqual({ code: 3, stderr: "Bye" });
  });

  test("loses and repeats nothing, in either direction, while its connections are reset", async () => {
    const leaf = await leafWith(tools, "exec cat");
    const process = await leaf.start();
    const lines = linesOf(process.output(), 100);
    for (let round = 0; round < 8; round++) {
      const [echoed, written] = [lines.next(), process.write(`line ${round}\n`)];
      // From before the calls are sent until after they have run.
      setTimeout(leaf.cut, round * 2);
      expect((await echoed).value).toBe(`line ${round}`);
      await written;
    }
    await process.closeInput();
    expect((await lines.next()).done).toBe(true);
  });

  test("is killed, with its children, once no harness has looked after it for minutes", async () => {
    const leaf = await leafWith(tools, 'setsid sleep 1000 & echo "$$ $!" >../tmp/pids; wait');
    await leaf.start();
    const file = join(leaf.dir, "tmp/pids");
    await expect.poll(() => existsSync(file) && readFileSync(file, "utf8")).toMatch(/\n$/);
    const pids = readFileSync(file, "utf8").trim().split(" ");
    const alive = () => pids.filter((pid) => existsSync(`/proc/${pid}/cwd`));
    expect(alive()).toEqual(pids);
    const longAgo = new Date(Date.now() - 300_000);
    utimesSync(join(leaf.dir, "run"), longAgo, longAgo);
    await expect.poll(alive).toEqual([]);
  });
});

describe("a session", () => {
  // Only the system's folders, so that no real Claude Code is found.
  const [, tools] = SHELLS.at(-1);
  const open = async (script?: string) => {
    const { workspace, start, dir } = await leafWith(tools, script);
    const events = [];
    const leaf = { workspace, emit: (event) => events.push(event) };
    return { dir, events, session: new Session(leaf, await start()) };
  };
  const started = async (script?: string) =>
    startUp((await open(script)).session, {}, { plugins: [], mcpServers: [], mode: "plan" });

  test("skips what is no message or too long, and keeps none of it on the pod's disk", async () => {
    const last = JSON.stringify({ type: "system", subtype: "informational", content: "Last" });
    const script = `echo 'Not JSON'; head -c 9000000 /dev/zero; echo; echo '${last}'`;
    const { session, events, dir } = await open(script);
    expect(await Array.fromAsync(session)).toHaveLength(1);
    expect(events.map(({ message }) => message)).toEqual([expect.stringMatching(/8 MiB/), "Last"]);
    const sizes = readdirSync(join(dir, "run")).map(
      (name) => statSync(join(dir, "run", name)).size,
    );
    expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(100_000);
  });

  test.runIf(SHELLS.length > 1)("says that the image has no Claude Code", async () => {
    await expect(started()).rejects.toMatchObject({ code: "runtime_missing" });
  });

  test("names another version, whether or not that takes our flags", async () => {
    const init = { type: "system", subtype: "init", claude_code_version: "9.9.9" };
    const line = JSON.stringify({ ...init, permissionMode: "plan", plugins: [], mcp_servers: [] });
    const refusing = '[ "$1" = --version ] && echo "9.9.9 (Claude Code)"';
    for (const script of [`echo '${line}'; exec sleep 1000`, refusing]) {
      await expect(started(script)).rejects.toMatchObject({
        code: "runtime_missing",
        message: expect.stringMatching(/version as: 9.9.9$/),
      });
    }
  });
});

test("lines are the same however the stream is cut, and one that is too long is only marked", async () => {
  const line = fc.string({ unit: fc.constantFrom("a", "é", "𝒳", "\r"), maxLength: 8 });
  await fc.assert(
    fc.asyncProperty(fc.array(line), fc.integer({ min: 1, max: 20 }), async (lines, size) => {
      const data = Buffer.from(`${lines.map((each) => `${each}\n`).join("")}unended`);
      async function* chunks() {
        for (let at = 0; at < data.length; at += size) yield data.subarray(at, at + size);
      }
      expect(await Array.fromAsync(linesOf(chunks(), 12))).toEqual(
        lines.map((each) => (Buffer.byteLength(each) > 12 ? TOO_LONG : each)),
      );
    }),
  );
});
