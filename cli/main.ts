import { basename } from "node:path";
import { Command, CommanderError } from "commander";
import { PromoteError } from "../core/error.ts";
import { EXIT } from "../core/reasons/define.ts";
import { VERSION } from "../core/versions.ts";
import { defineBundleCommands } from "./definitions/bundle.ts";
import { defineCopyCommand } from "./definitions/copy.ts";
import { defineEvalCommand } from "./definitions/eval.ts";
import { defineLeafCommands } from "./definitions/leaves.ts";
import { defineResourceCommands } from "./definitions/resource.ts";
import { defineSetupCommands } from "./definitions/setup.ts";
import { defineUiCommand } from "./definitions/ui.ts";
import { defineWorkflowCommands } from "./definitions/workflow.ts";
import { printError } from "./output/print.ts";

const isPlugin = basename(process.argv[1] ?? "").startsWith("kubectl-");
const program = new Command(isPlugin ? "kubectl promote" : "promote")
  .description("Carry a Claude Code workflow to a pool of sandbox pods on Kubernetes.")
  .version(VERSION)
  .exitOverride()
  .configureOutput({ outputError: () => {} });
defineBundleCommands(program);
defineCopyCommand(program);
defineResourceCommands(program);
defineSetupCommands(program);
defineLeafCommands(program);
defineEvalCommand(program);
defineWorkflowCommands(program);
defineUiCommand(program);

// `promote status | head` closes the pipe early, which is no failure.
process.stdout.on("error", () => {});

// Node exits with 0 when a command is left waiting for something that can never happen.
const failUnfinished = () => {
  process.exitCode = EXIT.failure;
};
process.on("beforeExit", failUnfinished);
void program
  .parseAsync()
  .catch((error) => {
    process.exitCode = exitCodeFor(error);
  })
  .finally(() => process.off("beforeExit", failUnfinished));

function exitCodeFor(error: unknown): number {
  const json = process.argv.includes("--json");
  if (!(error instanceof CommanderError)) return printError(error, json);
  // Commander has already printed the help or the version.
  if (error.exitCode === 0 || error.code === "commander.help") return error.exitCode && 2;
  return printError(new PromoteError("usage", error.message.replace(/^error: /, "")), json);
}
