import { type Command, InvalidArgumentError } from "commander";
import { examples, parseDollars, runs, withClusterOptions } from "./define.ts";

export function defineEvalCommand(program: Command): void {
  const command = withClusterOptions(program.command("eval"))
    .description("Run the cases of .claude/evals across the pool, and score them")
    .argument("[cases...]", "their names or folders, which may hold * (default: all)")
    .option(
      "--bundle <name>",
      "a PromotedBundle's name, or a digest (default: this project as it is)",
    )
    .option(
      "--against <revision>",
      "current, or a digest: run the same cases on it too, and compare",
    )
    .option("--runs <count>", "how often to run each case (default: as for a push)", parseRuns)
    .option("--threshold <score>", "the score to reach (default: as for a push)", parseScore)
    .option(
      "--max-cost <usd>",
      "the limit for each revision (default: as for a push)",
      parseDollars,
    )
    .option("--model <name>", "a model's alias or id, in place of each case's")
    .option("--pool <name>", "the pool, for a digest that is warm in several")
    .option("--junit <file>", "also write the results here, as JUnit XML")
    .addHelpText(
      "after",
      examples(
        "promote push --candidate && promote eval --against current",
        "promote eval 'refund-*' --runs 10",
        "promote eval --bundle billing --junit evals.xml",
      ),
    );
  runs(command, async () => (await import("../commands/eval.ts")).evaluate);
}

function parseRuns(text: string): number {
  if (/^[1-9]\d?$/.test(text) && Number(text) <= 50) return Number(text);
  throw new InvalidArgumentError("Give a number from 1 to 50.");
}

function parseScore(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) <= 1) return Number(text);
  throw new InvalidArgumentError("Give a score from 0 to 1, such as 0.8.");
}
