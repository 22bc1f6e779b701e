import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { type GitCall, GitError } from "../core/changes/repository.ts";

/** Gives what git prints, and throws with what it complains of. */
export async function git(cwd: string, args: string[], signal?: AbortSignal): Promise<string> {
  return (await runGit({ cwd, args, maxBytes: Number.POSITIVE_INFINITY }, signal)).toString();
}

/** Runs git on this machine, as a GitHost must. */
export async function runGit(call: GitCall, signal?: AbortSignal): Promise<Buffer> {
  const { cwd, args, input, index, maxBytes } = call;
  const env = { ...process.env, GIT_TERMINAL_PROMPT: "0", ...(index && { GIT_INDEX_FILE: index }) };
  const options = { cwd, env, signal, encoding: "buffer", maxBuffer: maxBytes } as const;
  const running = promisify(execFile)("git", args, options);
  // Git may end without reading its input, and its exit code then says why.
  running.child.stdin?.on("error", () => {}).end(input);
  try {
    return (await running).stdout;
  } catch (cause) {
    const { stdout, stderr, message } = cause as Error & { stdout?: Buffer; stderr?: Buffer };
    // Node ends a program at that limit, and the caller knows the output by its length.
    if (stdout?.length === maxBytes) return stdout;
    throw new GitError(stderr?.toString().trim() || message, { cause });
  }
}

export async function headOf(cwd: string): Promise<string> {
  return (await git(cwd, ["rev-parse", "--verify", "HEAD"])).trim();
}
