import { posix } from "node:path";
import { MiB } from "../../core/bundle/limits.ts";
import type { CallResult } from "../../core/sandbox/channel.ts";
import type { LeafCallOptions } from "../../core/sandbox/leaf-shell.ts";

export const DEFAULT_TIMEOUT_SECONDS = 120;
const OUTPUT_BYTES = 50 * 1024;
/** A pod that fills its volume is evicted, with every leaf in it. */
const MAX_LOG_BYTES = 64 * MiB;
const WATCH_MS = 1000;
/** By then a call has found its pod again, if another call has. */
const REATTACH_MS = 5000;
/** How long a killed script may take to end before its pod counts as lost. */
const GRACE_MS = 30_000;

export interface RunOptions {
  /** The script's `$1`, `$2` and so on. */
  args?: string[];
  timeoutSeconds?: number;
  /** How much of the end of the output to give. */
  outputBytes?: number;
}

export interface RunResult {
  exitCode: number;
  /** The end of stdout and stderr, with a note if it was cut or the script was killed. */
  output: string;
}

/** A leaf's directory, and the way to call leaf.sh in its pod. */
interface ScriptHost {
  dir: string;
  call(argv: string[], options?: LeafCallOptions): Promise<CallResult>;
}

export async function runScript(
  workspace: ScriptHost,
  call: string,
  script: string,
  { args = [], timeoutSeconds = DEFAULT_TIMEOUT_SECONDS, outputBytes = OUTPUT_BYTES }: RunOptions,
): Promise<RunResult> {
  const { dir } = workspace;
  const log = `${dir}/run/${call}.log`;
  let deadline = Infinity;
  let killedFor: string | undefined;
  let ended = false;
  const watch = async () => {
    const askedAt = Date.now();
    const size = await workspace.call(["leaf_size", log]);
    const now = Date.now();
    // The pod was out of reach, and the script may have ended meanwhile. Its result comes first.
    if (now - askedAt > REATTACH_MS) deadline = Math.max(deadline, now + REATTACH_MS);
    if (now >= deadline) killedFor ??= `it ran for over ${timeoutSeconds} seconds`;
    if (Number(String(size.output)) > MAX_LOG_BYTES) killedFor ??= "it printed over 64 MiB";
    if (killedFor && !ended) await workspace.call(["leaf_kill", `${posix.basename(dir)}.${call}.`]);
    if (!ended) watchdog.refresh();
  };
  // A failed call stops the leaf, which the script's own call then reports.
  const watchdog = setTimeout(() => void watch().catch(() => {}), WATCH_MS);
  try {
    const argv = ["leaf_run", dir, call, String(outputBytes + 1), script, ...args];
    const { exitCode, output } = await workspace.call(argv, {
      timeoutMs: timeoutSeconds * 1000 + GRACE_MS,
      maxOutputBytes: outputBytes + MiB,
      // The time until the pod can be reached is not the script's.
      onSend() {
        deadline = Date.now() + timeoutSeconds * 1000;
        killedFor = undefined;
      },
    });
    const killed = killedFor ? `\n[Killed: ${killedFor}.]` : "";
    return { exitCode, output: shown(output, outputBytes, log) + killed };
  } finally {
    ended = true;
    clearTimeout(watchdog);
  }
}

function shown(output: Buffer, limit: number, log: string): string {
  const text = output.toString();
  if (output.length <= limit) return text;
  // The cut may fall in a secret, whose rest the mask would not know.
  const whole = text.slice(text.slice(0, 4096).indexOf("\n") + 1 || 4096);
  return `[This is only the end. All of the output is in ${log}]\n${whole}`;
}
