import type { Command } from "unbash";
import { gitSubcommand } from "./files.ts";
import { names } from "./options.ts";
import { skimShell } from "./syntax.ts";

/** With these, 1 means "no match", "they differ" or "false". */
const ANSWERS_WITH_ONE = names("[ diff egrep fgrep find grep rg test");

/** As in Claude Code, the last command decides, unless it is wrapped or within another. */
export function isFailure(script: string, exitCode: number): boolean {
  if (exitCode !== 1) return exitCode !== 0;
  const words = lastCommand(script);
  const [program = ""] = words;
  if (program === "git") return !["diff", "grep"].includes(gitSubcommand(words)[0] ?? "");
  return !ANSWERS_WITH_ONE.includes(program);
}

function lastCommand(script: string): string[] {
  let last: Command | undefined;
  skimShell(script, (node, { descend }) => {
    if (["Script", "Statement", "AndOr", "Pipeline"].includes(node.type)) descend();
    else last = node.type === "Command" ? node : undefined;
  });
  const args = last?.name ? [last.name, ...last.args] : [];
  return args.map((arg) => (arg.type === "Word" ? arg.value : arg.text));
}
