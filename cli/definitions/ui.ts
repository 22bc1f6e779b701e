import { type Command, InvalidArgumentError, Option } from "commander";
import { examples, runs, withClusterOptions } from "./define.ts";

export function defineUiCommand(program: Command): void {
  const ui = withClusterOptions(program.command("ui"))
    .description("Serve a live, read-only page of bundles, pools, leaves, runs and spending")
    .addOption(portOption())
    .addHelpText("after", examples("promote ui", "promote ui --context staging --port 7777"));
  runs(ui, async () => (await import("../commands/ui.ts")).clusterUi);
}

export function portOption(): Option {
  return new Option("--port <n>", "the port, on loopback (default: any free one)").argParser(
    (text) => {
      if (/^[1-9]\d*$/.test(text) && Number(text) <= 65_535) return Number(text);
      throw new InvalidArgumentError("Give a port from 1 to 65535.");
    },
  );
}
