import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** Gives what git prints, and throws with what it complains of. */
export async function git(cwd: string, args: string[], signal?: AbortSignal): Promise<string> {
  const env = { ...process.env, GIT_TERMINAL_PROMPT: "0" };
  try {
    const { stdout } = await promisify(execFile)("git", args, {
      cwd,
      env,
      signal,
      maxBuffer: 256 << 20,
    });
    return stdout;
  } catch (cause) {
    const { stderr, message } = cause as Error & { stderr?: string };
    throw new Error(stderr?.trim() || message, { cause });
  }
}
