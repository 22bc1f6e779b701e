import type { Substitution } from "./arguments.ts";
import { simpleCommands } from "./simple-commands.ts";

const ARGUMENT = "$promote_argument";
/** A variable, which may hold an argument, or the `{}` of xargs and find. */
const CARRIES_TEXT = /\$(?!\()|\{\}/;
const SHELL = /^(\S*\/)?(ba|da|k|z)?sh$/;
const READS_ARGUMENTS = /^(\S*\/)?(eval|ssh|watch)$/;
const TAKES_VALUE = /^([-+]\w*[oO]|--rcfile|--init-file)$/;

/** Whether an embedded command may hand an argument to something that reads it as shell. */
export function reachesSecondShell(command: string, substitution: Substitution): boolean {
  return simpleCommands(substitution.apply(command, () => ARGUMENT)).some(({ words }) => {
    const carriesText = words.some((word) => CARRIES_TEXT.test(word));
    if (READS_ARGUMENTS.test(words[0] ?? "")) return carriesText;
    return words.some((word, at) => {
      const source = SHELL.test(word) && sourceOf(words.slice(at + 1));
      return (source === "argument" && carriesText) || (source === "input" && at === 0);
    });
  });
}

/** Where a shell that is started with these arguments takes its commands from. */
function sourceOf(args: string[]): "argument" | "input" | "file" {
  for (let at = 0; at < args.length; at++) {
    const word = args[at] ?? "";
    if (/^-\w*c/.test(word)) return "argument";
    if (/^-\w*s/.test(word)) return "input";
    // An argument in the script's place may be a here-string, or be `-c` itself.
    if (!/^[-+]/.test(word)) return word.includes(ARGUMENT) ? "argument" : "file";
    if (TAKES_VALUE.test(word)) at++;
  }
  return "input";
}
