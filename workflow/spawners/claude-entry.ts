import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { namesIn } from "../project.ts";
import type { Reply } from "./spawner.ts";

// An entry's arguments may be a stranger's text. Claude Code skips an embedded command that would
// put such text into a shell, but only if it came by a pipe or a paste, so it always comes by one.

const SKIPPED =
  "Claude Code did not run an embedded command of the entry, since the arguments could inject shell into it. It told the model so.";

/** For an entry that came by a pipe. */
export function warningsOfPipedEntry(stderr: string): string[] {
  return stderr.includes("didn't run a shell command") ? [SKIPPED] : [];
}

/** For pasted arguments Claude Code prints no warning, and only its transcript tells. */
export function inspectPastedEntry(
  sessionId: string,
  env: NodeJS.ProcessEnv,
): Pick<Reply, "warnings" | "error"> {
  const projects = join(env.CLAUDE_CONFIG_DIR || join(homedir(), ".claude"), "projects");
  const transcript = namesIn(projects)
    .map((project) => readIfPresent(join(projects, project, `${sessionId}.jsonl`)))
    .find(Boolean);
  if (!transcript) {
    return {
      warnings: [
        "Claude Code kept no transcript, so whether it skipped an embedded command of the entry is unknown.",
      ],
    };
  }
  if (!/<command-args>(?!<\/command-args>)/.test(transcript)) {
    const message =
      "This claude dropped the entry's arguments. Upgrade it, or run without --max-cost.";
    return { error: { code: "agent_failed", message } };
  }
  return { warnings: transcript.includes("[shell command not run:") ? [SKIPPED] : [] };
}

function readIfPresent(path: string): string | undefined {
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}
