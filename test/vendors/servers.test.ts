import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { installed, untidyLaptop } from "../support/build.ts";
import { LOCAL, SHARED, USER } from "../support/components.ts";
import { output } from "../support/run.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";

const model = await startScriptedModel(() => "Done.");
afterAll(() => model.close());

const NAMES = [..."abcdefgh"];
const some = fc.subarray(NAMES, { minLength: 3 });
const few = fc.subarray(NAMES, { maxLength: 2 });
const setups = fc.record({
  defined: fc.record({ above: some, project: some, user: some, local: few, plugin: few }),
  refused: fc.record({ user: few, local: few, state: few }),
  approved: few,
  turnedOff: few,
  denied: few,
  allowed: fc.option(some, { nil: undefined, freq: 2 }),
});

test.each(await fc.sample(setups, 4))(
  "the servers that travel are those that start: %#",
  async (setup) => {
    const { defined, refused, approved, turnedOff, denied, allowed } = setup;
    // Claude Code starts only one of two servers that have the same command.
    const serversOf = (place: string) => ({
      mcpServers: Object.fromEntries(
        defined[place].map((name) => [
          name,
          { command: "sh", args: ["-c", `echo ${place}-${name} >> started`] },
        ]),
      ),
    });
    const byName = (names?: string[]) => names?.map((serverName) => ({ serverName }));
    const plugin = installed({ kit: { ".mcp.json": serversOf("plugin") } });
    const user = untidyLaptop({
      ...plugin,
      [USER]: {
        ...plugin[USER],
        disabledMcpjsonServers: refused.user,
        allowedMcpServers: byName(allowed),
      },
      [SHARED]: { enabledMcpjsonServers: approved, deniedMcpServers: byName(denied) },
      [LOCAL]: { disabledMcpjsonServers: refused.local },
      "../.mcp.json": serversOf("above"),
      ".mcp.json": serversOf("project"),
      "CLAUDE.md": "Rules",
      started: "",
    });
    const here = {
      ...serversOf("local"),
      disabledMcpjsonServers: refused.state,
      disabledMcpServers: turnedOff.flatMap((name) => [name, `plugin:kit:${name}`]),
    };
    const state = { ...serversOf("user"), projects: { [user.project]: here } };
    user.write({ "~/.claude.json": JSON.stringify(state) });

    const marksIn = (text: unknown) => [...new Set(String(text).match(/\b[a-z]+-[a-h]\b/g))].sort();
    const { file } = user.build();
    const ours = marksIn([file("prompt/mcp.json")?.data, file("plugins/kit/.mcp.json")?.data]);
    const options = { cwd: user.project, env: claudeEnv(model.url, user.env), input: "hi" };
    await output(CLAUDE, ["-p"], options);
    await expect.poll(() => marksIn(readFileSync(user.path("started")))).toEqual(ours);
  },
);
