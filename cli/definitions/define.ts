import { type Command, InvalidArgumentError, Option } from "commander";
import { type Outcome, printOutcome } from "../output/print.ts";

// Definitions hold only names and help text. A command's code loads when it runs, so that
// `promote --help` stays quick.

/** Gets the parsed options, then the positional arguments. */
// biome-ignore lint/suspicious/noExplicitAny: each command types what its definition declares
type Handler = (options: any, ...args: any[]) => Promise<Outcome>;

export function runs(command: Command, load: () => Promise<Handler>): void {
  command.option("--json", "print the result as JSON").action(async () => {
    const options = command.opts();
    await import("../configure-zod.ts");
    const handler = await load();
    printOutcome(await handler(options, ...command.processedArgs), Boolean(options.json));
  });
}

export function withClusterOptions(command: Command): Command {
  return command
    .option("--kubeconfig <file>", "the kubeconfig to use")
    .option("--context <name>", "the kubeconfig context to use")
    .option("-n, --namespace <name>", "the namespace where promote is installed");
}

export function withTimeout(command: Command): Command {
  const description =
    "how long to wait for Ready, such as 30s or 5m (default: 2m, more for a large push)";
  return command.option("--timeout <duration>", description, parseDuration);
}

export function labelOption(): Option {
  return new Option(
    "--label <name=value>",
    "keep this in each leaf's record, to find it and add up usage by (repeatable)",
  ).argParser((label: string, earlier: string[] = []) => [...earlier, label]);
}

export function priorityOption(): Option {
  return new Option(
    "--priority <number>",
    "from -100 to 100; leaves with a higher one get a pod first (default: 0)",
  ).argParser((text: string) => {
    if (/^[+-]?(100|\d\d?)$/.test(text)) return Number(text) || 0;
    throw new InvalidArgumentError("Give a whole number from -100 to 100, such as 10.");
  });
}

/** For an option that may be repeated. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

/** Gives milliseconds. */
export function parseDuration(text: string): number {
  const [, count, unit = "s"] = /^(\d{1,5}(?:\.\d+)?)(s|m|h)?$/.exec(text) ?? [];
  if (!count) throw new InvalidArgumentError("Give a duration such as 30s, 5m or 1h.");
  // A timer cannot be set for more than about 24 days.
  return Math.min(Number(count) * { s: 1e3, m: 6e4, h: 36e5 }[unit as "s" | "m" | "h"], 2e9);
}

export function parseDollars(text: string): number {
  const amount = Number(/^\$?(\d*\.?\d+)$/.exec(text)?.[1]);
  if (!(amount > 0)) throw new InvalidArgumentError("Give dollars above 0, such as 2.50.");
  return amount;
}
