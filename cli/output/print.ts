import { messageOf, PromoteError } from "../../core/error.ts";
import { EXIT } from "../../core/reasons/define.ts";
import { reasons } from "../../core/reasons/index.ts";
import { paint, printable } from "./style.ts";

/** What a command gives back. Results go to stdout, and everything else to stderr. */
export interface Outcome {
  json: object;
  text: string;
  /** For a command that has a result to show, and still failed. */
  error?: PromoteError;
}

export function printOutcome({ json, text, error }: Outcome, asJson: boolean): void {
  if (asJson) printJson(error ? { ...json, error: describeError(error) } : json);
  else if (text) process.stdout.write(`${text}\n`);
  if (error) process.exitCode = printError(error, false);
}

/** Gives the exit code. */
export function printError(error: unknown, asJson: boolean): number {
  const described = describeError(error);
  if (asJson) printJson({ error: described });
  const { message, code, hint } = described;
  const label = (format: "red" | "cyan", text: string) => paint(format, text, process.stderr);
  process.stderr.write(`${label("red", "error:")} ${printable(message)} [${code}]\n`);
  process.stderr.write(`${label("cyan", "hint:")}  ${printable(hint)}\n`);
  if (process.env.PROMOTE_DEBUG) console.error(error);
  return (error instanceof PromoteError && reasons[error.code].exit) || EXIT.failure;
}

export function describeError(error: unknown) {
  if (error instanceof PromoteError)
    return { code: error.code, message: error.message, hint: error.hint };
  const hint = "This is a bug in promote. Set PROMOTE_DEBUG=1 for the stack, and please report it.";
  return { code: "internal", message: messageOf(error), hint };
}

function printJson(value: object): void {
  process.stdout.write(`${JSON.stringify(value, null, 2)}\n`);
}
