import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { SpawnRequest } from "./spawner.ts";

export interface Exit {
  code: number | null;
  stdout: string;
  stderr: string;
}

interface Options {
  cwd?: string;
  env: NodeJS.ProcessEnv;
  input?: string;
  signal: AbortSignal;
  stopWith?: NodeJS.Signals;
  /** Hears each line of stdout, and says whether to keep it. It must end `stdin` itself. */
  onLine?(line: string, stdin: Writable): boolean;
}

/** Time for an agent to end the commands that it started in groups of their own. */
const GRACE_MS = 2000;
const MAX_OUTPUT = 64 << 20;

/** Runs a program in its own process group, and leaves nothing of that group behind. */
export async function runProcess(
  command: string,
  args: string[],
  { cwd, env, input = "", signal, stopWith = "SIGTERM", onLine }: Options,
): Promise<Exit> {
  if (signal.aborted) return { code: null, stdout: "", stderr: "" };
  const child = spawn(command, args, { cwd, env, detached: true });
  if (child.pid === undefined) throw cannotStart(command, (await once(child, "error"))[0]);
  const group = child.pid;
  watchGroup(group, true);

  let timer: NodeJS.Timeout | undefined;
  const stop = () => {
    kill(group, stopWith);
    timer ??= setTimeout(kill, GRACE_MS, group, "SIGKILL");
  };
  signal.addEventListener("abort", stop);
  const stdout = collect(child.stdout, stop, onLine && ((line) => onLine(line, child.stdin)));
  const stderr = collect(child.stderr, stop);
  child.stdin.on("error", () => {}).write(input);
  if (!onLine) child.stdin.end();

  const closed = once(child, "close");
  const [code] = await once(child, "exit");
  signal.removeEventListener("abort", stop);
  clearTimeout(timer);
  kill(group, "SIGKILL");
  watchGroup(group, false);
  // A daemon that left the group may hold the pipes open for ever.
  timer = setTimeout(() => [child.stdout.destroy(), child.stderr.destroy()], GRACE_MS);
  await closed;
  clearTimeout(timer);
  if (stdout.overflowed() || stderr.overflowed()) {
    return { code: null, stdout: "", stderr: "It printed more than 64 MiB." };
  }
  return { code, stdout: stdout.text(), stderr: stderr.text() };
}

/** Runs an agent that has no system prompt to put a note in, and no id until it has started. */
export function runPlainAgent(
  command: string,
  args: string[],
  env: NodeJS.ProcessEnv,
  { prompt, note, cwd, signal, ...request }: SpawnRequest,
): Promise<Exit> {
  const input = note ? `${note}\n\n${prompt}` : prompt;
  void request.onStart();
  return runProcess(command, args, { cwd, env: { ...env, ...request.env }, input, signal });
}

/** For a child that gave no reply. */
export function describeExit(command: string, { code, stdout, stderr }: Exit): string {
  const how = code === null ? "was stopped" : `exited with ${code}`;
  return `${command} ${how} without a reply. ${(stderr.trim() || stdout.trim()).slice(-2000)}`.trim();
}

function collect(stream: Readable, onOverflow: () => void, keep = (_line: string) => true) {
  let kept = "";
  let rest = "";
  const overflowed = () => kept.length + rest.length > MAX_OUTPUT;
  // Not readline, which also breaks at U+2028, and JSON leaves that unescaped.
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    if (overflowed()) return onOverflow();
    const [first = "", ...others] = chunk.split("\n");
    rest += first;
    for (const next of others) {
      if (keep(rest)) kept += `${rest}\n`;
      rest = next;
    }
  });
  return { overflowed, text: () => kept + rest };
}

function kill(group: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-group, signal);
  } catch {
    // The group is already empty.
  }
}

function cannotStart(command: string, error: unknown): PromoteError {
  return new PromoteError("agent_cli_missing", `Cannot start ${command}: ${messageOf(error)}`);
}

/**
 * After `kill -9` of the engine its children would work on, and race those of a resume. This shell
 * is told the live groups, and ends them when the engine's end of its input closes.
 */
const REAPER = `while read -r line; do live=$line; done
[ -n "$live" ] || exit 0
for group in $live; do kill -s TERM -- "-$group"; done
command -p sleep ${GRACE_MS / 1000}
for group in $live; do kill -s KILL -- "-$group"; done`;

const liveGroups = new Set<number>();
let reaper: ChildProcess | undefined;

function watchGroup(group: number, live: boolean): void {
  if (!reaper) {
    reaper = spawn("/bin/sh", ["-c", REAPER], {
      detached: true,
      env: {},
      stdio: ["pipe", "ignore", "ignore"],
    });
    reaper.unref();
    (reaper.stdin as Socket).on("error", () => {}).unref();
  }
  if (live) liveGroups.add(group);
  else liveGroups.delete(group);
  reaper.stdin?.write(`${[...liveGroups].join(" ")}\n`);
}
