import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { ROOT, tempDir } from "./files.ts";
import { laptop } from "./laptop.ts";

/** A PATH of stand-ins and git, from which no real agent CLI can be reached. */
export function standIns(reply: (call) => unknown = ({ prompt }) => prompt) {
  const dir = tempDir();
  const agent = join(import.meta.dirname, "stand-in-agent.cjs");
  for (const name of ["claude", "codex", "cursor-agent"]) {
    const shell = `#!/bin/sh\nexec '${process.execPath}' '${agent}' ${name} '${dir}' "$@"\n`;
    writeFileSync(join(dir, name), shell, { mode: 0o755 });
  }
  symlinkSync(execFileSync("sh", ["-c", "command -v git"]).toString().trim(), join(dir, "git"));
  const lines = (name: string) =>
    existsSync(join(dir, name))
      ? readFileSync(join(dir, name), "utf8").split("\n").slice(0, -1)
      : [];
  const agents = {
    PATH: dir,
    /** `reply` runs in the stand-in's process, so it cannot use the test's variables. */
    answer: (next) => writeFileSync(join(dir, "reply.cjs"), `module.exports = ${next}`),
    calls: () => lines("calls.jsonl").map((line) => JSON.parse(line)),
    prompts: () => agents.calls().map(({ prompt }) => prompt),
    probes: () => lines("probes"),
  };
  agents.answer(reply);
  return agents;
}

/** A laptop with `flow.mjs`, whose default export has `body`, and with stand-ins for agents. */
export function project(body: string, reply?: (call) => unknown, env = {}) {
  const { PATH, ...agents } = standIns(reply);
  return { ...withWorkflows(laptop({ "flow.mjs": flow(body) }, { PATH, ...env })), ...agents };
}

export function flow(body: string) {
  return `export default async ({agent, parallel, pipeline, stage, log, args}) => {\n${body}\n};\n`;
}

export function withWorkflows(machine: ReturnType<typeof laptop>) {
  /** Starts a command, and ends it with the test at the latest. */
  const start = (...args: string[]) => {
    const child = spawn(process.execPath, [join(ROOT, "bin/promote.js"), ...args], {
      cwd: machine.project,
      env: machine.env,
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    return child;
  };
  const launch = (script: string, ...args: string[]) => {
    const child = start("workflow", "run", script, "--json", ...args);
    const done = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]).then(
      ([stdout, stderr, [code]]) => ({ ...JSON.parse(stdout || "{}"), code, stderr }),
    );
    return { child, done };
  };
  const journalFile = (runId: string) => machine.path(`.promote/workflows/${runId}/journal.jsonl`);
  return {
    ...machine,
    start,
    launch,
    /** Gives the JSON report, with the exit code and stderr. */
    run: (...args: string[]) => launch("flow.mjs", ...args).done,
    journalFile,
    journal: (runId: string) =>
      readFileSync(journalFile(runId), "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),
    git: (...args: string[]) =>
      execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], {
        cwd: machine.project,
        env: machine.env,
        encoding: "utf8",
        stdio: "pipe",
      }),
  };
}

/** A zombie counts as gone: in a container, nothing may be there to reap it. */
export function isRunning(pid: number) {
  try {
    return !execFileSync("ps", ["-o", "stat=", "-p", String(pid)])
      .toString()
      .includes("Z");
  } catch (error) {
    if (error.status === 1) return false;
    throw error;
  }
}
