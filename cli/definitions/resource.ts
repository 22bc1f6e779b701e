import type { Command } from "commander";
import { examples, runs, withClusterOptions } from "./define.ts";

/** The commands that start from a PromotedBundle. */
export function defineResourceCommands(program: Command): void {
  const status = withClusterOptions(program.command("status"))
    .description("List the bundles, or explain the state of one")
    .argument("[name]", "the PromotedBundle")
    .addHelpText("after", examples("promote status", "promote status billing"));
  runs(status, async () => (await import("../commands/status.ts")).status);
}
