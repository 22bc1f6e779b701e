import type { Substitution } from "../../../../core/claude/arguments.ts";
import { reachesSecondShell } from "../../../../core/claude/second-shell.ts";
import { messageOf, PromoteError } from "../../../../core/error.ts";
import { shellQuote } from "../../../../core/shell-quote.ts";
import type { EntryContext } from "../leaf-context.ts";

/** Programs for which exit code 1 is an answer. */
const ONE_IS_NO_FAILURE = /(^|[|;&])\s*(grep|rg|diff|find|test|\[|git (diff|grep))\s[^|;&]*$/;
const PLAIN_TEXT = /^[\p{L}\p{M}\p{N} _.,:/@%+=-]*$/u;

/** Runs an entry's !`command`, and gives the text that takes its place. */
export async function runEmbedded(
  command: string,
  substitution: Substitution,
  { workspace, denied }: EntryContext,
): Promise<string> {
  try {
    denied.checkCommand(
      substitution.apply(command, ({ words }) => words.map(shellQuote).join(" ")),
    );
  } catch (error) {
    throw new PromoteError("expansion_failed", `!\`${command}\`: ${messageOf(error)}`);
  }
  const { script, args } = bindArguments(command, substitution);
  const { exitCode, output } = await workspace.run(script, { args });
  if (exitCode === 0 || (exitCode === 1 && ONE_IS_NO_FAILURE.test(command))) {
    return output.trim() || "(Bash completed with no output)";
  }
  const message = `!\`${command}\` exited with ${exitCode}: ${output.trim().slice(-1000)}`;
  throw new PromoteError("expansion_failed", message);
}

/**
 * Each placeholder becomes a reference to a variable, so the shell never parses an argument. The
 * quoting around a reference decides only how it is split.
 */
function bindArguments(command: string, substitution: Substitution) {
  const args: string[] = [];
  const reparsed = reachesSecondShell(command, substitution);
  const reference = (text: string) => {
    // Bash runs a command in an array subscript wherever it evaluates a value as arithmetic.
    const isSubscript = /\w\[/.test(text) && /\$\(|`/.test(text);
    if (isSubscript || (reparsed && !PLAIN_TEXT.test(text))) {
      const remedy = isSubscript
        ? "Leave out its [ or $(."
        : "Leave out its shell syntax, or do not hand it to a second shell.";
      const message = `An argument for !\`${command}\` could run as a command, and was refused. ${remedy}`;
      throw new PromoteError("expansion_failed", message);
    }
    return `\${promote_arg${args.push(text)}}`;
  };
  const body = substitution.apply(command, ({ text, words }, before) => {
    const quote = openQuote(before);
    if (quote === '"') return reference(text);
    if (quote === "'") return `'"${reference(text)}"'`;
    return words.map((word) => `"${reference(word)}"`).join(" ");
  });
  const bindings = args.map((_, index) => `promote_arg${index + 1}=\${${index + 1}}; `);
  return { script: `${bindings.join("")}set --; ${body}`, args };
}

/** The quote that is open at the end of some shell, if any. `$(` starts afresh. */
function openQuote(shell: string): string | undefined {
  const open: string[] = [];
  for (const [token] of shell.matchAll(/'|"|\$\(|\)|\\[^']/g)) {
    const inside = open.at(-1);
    if (token === inside || (token === ")" && inside === "$(")) {
      if (token === "$(") open.push(token);
      else open.pop();
    } else if (opens(token, inside)) open.push(token);
  }
  return open.at(-1);
}

function opens(token: string, inside: string | undefined): boolean {
  if (inside === "'") return false;
  return token === "$(" || (inside !== '"' && (token === '"' || token === "'"));
}
