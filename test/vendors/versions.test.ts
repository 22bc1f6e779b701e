import { expect, test } from "vitest";
import { CLAUDE_CODE_VERSION } from "../../core/versions.ts";
import { output } from "../support/run.ts";
import { CLAUDE, CODEX, vendorEnv } from "../support/vendors.ts";

test("the agent CLIs are the pinned ones", async () => {
  const version = async (binary) =>
    /\d+\.\d+\.\d+/.exec(await output(binary, ["--version"], { env: vendorEnv() }))[0];
  const installed = `claude-${await version(CLAUDE)}-codex-${await version(CODEX)}`;
  expect(process.env.PROMOTE_VENDORS).toContain(installed);
  // The scripts take the pin from the sandbox image, and the harness refuses any other version.
  expect(await version(CLAUDE)).toBe(CLAUDE_CODE_VERSION);
});
