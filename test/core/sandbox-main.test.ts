import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { ROOT, tempDir } from "../support/files.ts";
import { SHELLS } from "../support/shell.ts";

const SCRIPT = readFileSync(join(ROOT, "charts/promote/files/sandbox-main.sh"), "utf8");

describe.each(SHELLS)("a sandbox's process 1 over %s", (_, PATH) => {
  /** Tells it to stop, in a pod with a leaf whose harness was last heard so long ago. */
  async function terminate(silentSeconds: number) {
    const run = join(tempDir(), "leaf/run");
    const heardAt = Date.now() / 1000 - silentSeconds;
    mkdirSync(run, { recursive: true });
    utimesSync(run, heardAt, heardAt);
    const script = SCRIPT.replace("/workspace/leaves", join(run, "../..")).replace(
      "& wait",
      "& echo started; wait",
    );
    const child = spawn("sh", ["-c", script], { env: { PATH }, detached: true });
    const exited = once(child, "exit");
    // In a pod, its `sleep` ends with the container.
    onTestFinished(() => void process.kill(-child.pid, "SIGKILL"));
    await once(child.stdout, "data");
    child.kill();
    return { child, run, exited };
  }

  test("waits for a leaf, also through an outage of two minutes", async () => {
    const { child, run, exited } = await terminate(140);
    await sleep(300);
    expect(child.exitCode).toBeNull();
    rmSync(run, { recursive: true });
    expect(await exited).toEqual([0, null]);
  });

  test("does not wait for the leaf of a harness that has died", async () => {
    expect(await (await terminate(185)).exited).toEqual([0, null]);
  });
});

test("the manual gives users' own pods the chart's command", () => {
  const manual = readFileSync(join(ROOT, "docs/leaves.md"), "utf8");
  expect(manual).toContain(SCRIPT.replace(/^(?=.)/gm, " ".repeat(10)));
});
