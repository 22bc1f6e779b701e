import { expect, test } from "vitest";
import { output } from "../support/run.ts";
import { CLAUDE, CODEX, vendorEnv } from "../support/vendors.ts";

test("the agent CLIs are the pinned ones", async () => {
  const version = async (binary) =>
    /\d+\.\d+\.\d+/.exec(await output(binary, ["--version"], { env: vendorEnv() }))[0];
  const installed = `claude-${await version(CLAUDE)}-codex-${await version(CODEX)}`;
  expect(process.env.PROMOTE_VENDORS).toContain(installed);
});
