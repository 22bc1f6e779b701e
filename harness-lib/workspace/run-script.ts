import { posix } from "node:path";
import { MiB } from "../../core/bundle/limits.ts";
import type { CallOptions, CallResult } from "../../core/sandbox/channel.ts";

export const DEFAULT_TIMEOUT_SECONDS = 120;
const OUTPUT_BYTES = 50 * 1024;
/** A pod that fills its volume is evicted, with every leaf in it. */
const MAX_LOG_BYTES = 64 * MiB;
const WATCH_MS = 1000;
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
  call(argv: string[], options?: CallOptions): Promise<CallResult>;
}

export async function runScript(
  workspace: ScriptHost,
  call: string,
  script: string,
  { args = [], timeoutSeconds = DEFAULT_TIMEOUT_SECONDS, outputBytes = OUTPUT_BYTES }: RunOptions,
): Promise<RunResult> {
  const { dir } = workspace;
  const log = `${dir}/run/${call}.log`;
  const deadline = Date.now() + timeoutSeconds * 1000;
  let killedFor: string | undefined;
  const watch = async () => {
    if (Date.now() >= deadline) killedFor ??= `it ran for over ${timeoutSeconds} seconds`;
    else if (Number(String((await workspace.call(["leaf_size", log])).output)) > MAX_LOG_BYTES) {
      killedFor ??= "it printed over 64 MiB";
    }
    if (killedFor) await workspace.call(["leaf_kill", `${posix.basename(dir)}.${call}.`]);
  };
  // A failed call stops the leaf, which the script's own call then reports.
  const watchdog = setInterval(() => void watch().catch(() => {}), WATCH_MS);
  try {
    const argv = ["leaf_run", dir, call, String(outputBytes + 1), script, ...args];
    const { exitCode, output } = await workspace.call(argv, {
      timeoutMs: timeoutSeconds * 1000 + GRACE_MS,
      maxOutputBytes: outputBytes + MiB,
    });
    const killed = killedFor ? `\n[Killed: ${killedFor}.]` : "";
    return { exitCode, output: shown(output, outputBytes, log) + killed };
  } finally {
    clearInterval(watchdog);
  }
}

function shown(output: Buffer, limit: number, log: string): string {
  const text = output.toString();
  if (output.length <= limit) return text;
  // The cut may fall in a secret, whose rest the mask would not know.
  const whole = text.slice(text.slice(0, 4096).indexOf("\n") + 1 || 4096);
  return `[This is only the end. All of the output is in ${log}]\n${whole}`;
}
