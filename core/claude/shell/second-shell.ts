import { names } from "./options.ts";
import { type ReadCommand, readScript } from "./script.ts";
import { innerScript, programOf, shellSource } from "./wrappers.ts";

/** These run their words as shell in ways that we do not follow. */
const HANDS_TO_SHELL = names("parallel ssh");
/** How far into a command's words a shell is looked for, so that a long one stays quick to read. */
const MAX_WORDS_BEFORE_SHELL = 64;

/** Whether a script may hand the value of a variable to something that reads it as shell. */
export function reachesSecondShell(script: string): boolean {
  return readScript(script, "/").commands.some(
    (command) => runsItsInput(command) || runsItsWords(command),
  );
}

function runsItsInput({ words, usesVariable }: ReadCommand): boolean {
  const shell = shellSource(words);
  // Anything may have been piped to it, or be added to its words by xargs.
  if (shell && (shell.from === "input" || shell.operand === undefined)) return true;
  if (shell?.from !== "file" && !["source", "."].includes(programOf(words))) return false;
  const file = shell?.operand ?? words[1] ?? "";
  // A variable in the file's place may also be `-c`.
  const isComputed = file.startsWith("<(") || (file.startsWith("$") && !file.includes("/"));
  return file === "/dev/stdin" || (usesVariable && isComputed);
}

function runsItsWords({ words, usesVariable }: ReadCommand): boolean {
  // xargs and find put text in the place of `{}`.
  if (!usesVariable && !words.some((word) => word.includes("{}"))) return false;
  if (HANDS_TO_SHELL.includes(programOf(words))) return true;
  return innerScript(words) !== undefined || namesShell(words);
}

/** As in `docker exec app sh -c …`. */
function namesShell(words: string[]): boolean {
  return words
    .slice(0, MAX_WORDS_BEFORE_SHELL)
    .some((_, at) => shellSource(words.slice(at))?.from === "argument");
}
