import { spawn } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { describe, expect, onTestFinished, test } from "vitest";
import { LeafShell } from "../../core/sandbox/leaf-shell.ts";
import { SteadyShell } from "../../harness-lib/pool/steady-shell.ts";
import { removeWorkspace, Workspace } from "../../harness-lib/workspace/workspace.ts";
import { tempDir } from "../support/files.ts";
import { SHELLS } from "../support/shell.ts";

/**
 * A workspace on this machine, behind a path that can break. `path.onRequest` sees what goes to a
 * shell, and may keep it back by giving false.
 */
async function workspaceOn(PATH: string, patienceMs?: number) {
  const streams = new Set<Duplex>();
  const path = {
    isAway: false,
    refused: 0,
    onRequest: (_text: string, _deliver: (text?: string) => void): unknown => true,
    /** Drops every connection. As in a pod, the shells are left to run. */
    cut() {
      for (const stream of streams) stream.destroy(new Error("reset"));
    },
  };
  const open = async () => {
    if (path.isAway) throw new Error(`refused ${++path.refused}`);
    const child = spawn("sh", [], { env: { PATH }, stdio: ["pipe", "pipe", "ignore"] });
    onTestFinished(() => void child.stdin.end());
    const stream = new Duplex({
      read() {},
      write(chunk, _, done) {
        const deliver = (data = chunk) => child.stdin.write(data);
        if (path.onRequest(String(chunk), deliver) !== false) deliver();
        done();
      },
    });
    child.stdin.on("error", () => {});
    child.stdout.on("data", (data) => stream.push(data));
    child.on("exit", () => stream.destroy());
    streams.add(stream);
    return stream;
  };
  const dir = join(tempDir(), crypto.randomUUID());
  const fate = { check() {}, lose: async (message) => new Error(message) };
  const shell = new SteadyShell(new LeafShell(open), dir, fate, patienceMs);
  const stop = new AbortController();
  const workspace = new Workspace({ shell, dir }, { stop });
  await workspace.create([]);
  const file = (name: string) => join(dir, "work", name);
  const appears = (name: string) => expect.poll(() => existsSync(file(name))).toBe(true);
  const cleanUp = () => removeWorkspace({ shell, dir });
  return { workspace, path, stop, file, appears, cleanUp };
}

const UNTIL_GO = "until [ -e go ]; do sleep 0.02; done";

describe.each(SHELLS)("a call over %s", (_, PATH) => {
  test("that is cut off as it runs gives its output and exit code, and runs once", async () => {
    const { workspace, path, file, appears } = await workspaceOn(PATH);
    const result = workspace.run(`echo x >>count; echo before; ${UNTIL_GO}; echo after; exit 7`);
    await appears("count");
    let settles = 0;
    path.onRequest = (text) => {
      if (text.includes("'call_settle'")) settles += 1;
    };
    for (const expected of [1, 2]) {
      path.cut();
      await expect.poll(() => settles).toBe(expected);
    }
    await workspace.write(file("go"), "");
    expect(await result).toEqual({ exitCode: 7, output: "before\nafter\n" });
    expect(readFileSync(file("count"), "utf8")).toBe("x\n");
  });

  test("whose request is delayed past its second attempt runs once", async () => {
    const { workspace, path, file, appears } = await workspaceOn(PATH);
    let deliverLate: (more?: string) => void;
    path.onRequest = (text, deliver) => {
      if (deliverLate || !text.includes("echo x")) return true;
      deliverLate = () => deliver(`${text}touch ${file("arrived")}\n`);
      path.cut();
      return false;
    };
    const argv = ["sh", "-c", 'echo x >>"$0"; echo ran', file("count")];
    expect(String((await workspace.call(argv)).output)).toBe("ran\n");
    deliverLate();
    await appears("arrived");
    expect(readFileSync(file("count"), "utf8")).toBe("x\n");
  });

  test("whose input is cut short writes the whole file", async () => {
    const { workspace, path, file } = await workspaceOn(PATH);
    const content = "0123456789".repeat(1000);
    let wasCut = false;
    path.onRequest = (text, deliver) => {
      if (wasCut || text !== content) return true;
      wasCut = true;
      deliver(content.slice(0, 5000));
      path.cut();
      return false;
    };
    await workspace.write(file("long"), content);
    expect([wasCut, String(await workspace.read(file("long")))]).toEqual([true, content]);
  });
});

const [[, PATH]] = SHELLS;

test("a script that waits for the path keeps all of its time limit", async () => {
  const { workspace, path } = await workspaceOn(PATH);
  path.isAway = true;
  path.cut();
  const result = workspace.run("sleep 1.5; echo done", { timeoutSeconds: 3 });
  setTimeout(() => Object.assign(path, { isAway: false }), 3000);
  expect(await result).toEqual({ exitCode: 0, output: "done\n" });
});

test("a call that waits for the path is never sent once its leaf has stopped", async () => {
  const { workspace, path, stop, cleanUp } = await workspaceOn(PATH);
  const sent = [];
  path.onRequest = (text) => sent.push(text);
  path.isAway = true;
  path.cut();
  const result = workspace.run("echo unwanted");
  await expect.poll(() => path.refused).toBeGreaterThan(1);
  stop.abort(new Error("Cancelled."));
  await expect(result).rejects.toThrow("Cancelled.");
  const removed = cleanUp();
  const refused = path.refused;
  await expect.poll(() => path.refused).toBeGreaterThan(refused + 4);
  path.isAway = false;
  expect(await removed).toBe(true);
  expect(sent.join()).not.toContain("unwanted");
});

test("a path that stays away loses the leaf, and says what was in the way", async () => {
  const { workspace, path } = await workspaceOn(PATH, 100);
  path.isAway = true;
  path.cut();
  await expect(workspace.run("true")).rejects.toMatchObject({
    code: "sandbox_lost",
    message: expect.stringMatching(/No way into the pod.*refused/),
  });
});

test("a command whose shell is killed is not run again", async () => {
  const { workspace, path, file, appears, cleanUp } = await workspaceOn(PATH);
  const result = workspace.run(`echo x >>count; ${UNTIL_GO}`);
  await appears("count");
  process.kill(Number(readFileSync(file("../run/call-1"), "utf8")), "SIGKILL");
  path.cut();
  await expect(result).rejects.toMatchObject({ message: expect.stringContaining("was killed") });
  expect(readFileSync(file("count"), "utf8")).toBe("x\n");
  await cleanUp();
});

test.each(["read", "write"])("a leaf whose directory was taken from it cannot %s", async (verb) => {
  const { workspace } = await workspaceOn(PATH);
  const elsewhere = join(tempDir(), "file");
  rmSync(workspace.dir, { recursive: true });
  await expect(workspace[verb](elsewhere, "text")).rejects.toMatchObject({ code: "sandbox_lost" });
  expect(existsSync(elsewhere)).toBe(false);
});
