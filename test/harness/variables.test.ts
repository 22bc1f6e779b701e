import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { envFile } from "../../core/bundle/env.ts";
import { definition, localSandboxes, useLocalLeaves } from "../support/local-leaf.ts";
import { bash, orders, outputsOf } from "../support/scripts.ts";
import { SHELLS } from "../support/shell.ts";

const local = useLocalLeaves();

function withEnv(env, command = "Go.") {
  const { path, data } = envFile(env);
  const commands = [definition("go", "prompts/go.md")];
  return local.push({ [path]: data, "prompts/go.md": command }, { env: path, commands });
}

describe.each(SHELLS)("the settings' env, with %s", (_, PATH) => {
  const TOKEN = "made-up-pool-token";
  const on = localSandboxes({ PATH, TOKEN, PROMOTE_SECRET_TOKEN: TOKEN });

  test("reaches tools and embedded commands, exactly", async () => {
    const unit = fc.constantFrom(..."a é'\"\\$`\n;=*", "$(echo ran)", "$HOME");
    const values = await fc.sample(fc.string({ unit }), 20);
    const env = Object.fromEntries(values.map((value, at) => [`V${at}`, value]));
    const print = `printf '<%s>' ${values.map((_, at) => `"$V${at}"`).join(" ")}`;
    const bundle = await withEnv(env, `!\`${print}\``);
    const expected = values.map((value) => `<${value}>`).join("");
    const viaTool = await local.run({ prompt: orders(bash(print)) }, { bundle, on });
    expect(outputsOf(viaTool)).toEqual([expected]);
    expect((await local.run({ entry: "go" }, { bundle, on })).text).toBe(expected);
  });

  test("takes a value that did not travel from the pool, or fails before any model call", async () => {
    const prompt = orders(bash("echo $TOKEN"));
    const lacking = await withEnv({ TOKEN: null, API_KEY: null });
    expect(await local.run({ prompt }, { bundle: lacking, on })).toMatchObject({
      reason: "variable_missing",
      message: expect.stringMatching(/not set API_KEY, which.*`envFrom`.*`--deny env\/API_KEY`/),
    });
    expect(local.model.requests).toEqual([]);
    const bundle = await withEnv({ TOKEN: null });
    expect(outputsOf(await local.run({ prompt }, { bundle, on }))).toEqual(["[masked]\n"]);
  });

  test("cannot break the leaf's home, marks, programs or masks", async () => {
    const names = "HOME PROMOTE_CALL PROMOTE_SECRET_TOKEN PATH file bytes shell IFS".split(" ");
    const bundle = await withEnv(Object.fromEntries(names.map((name) => [name, "/nowhere"])));
    const prompt = orders(
      bash('echo "$HOME $TOKEN $file $PATH" | cat'),
      bash("sleep 300", { timeout: 0.5 }),
    );
    const result = await local.run({ prompt }, { bundle, on });
    expect(outputsOf(result)).toEqual([
      `${result.dir}/home [masked] /nowhere /nowhere:${PATH}\n`,
      expect.stringContaining("Killed"),
    ]);
    expect(result.events[0].message).toBe("The settings' HOME is ignored: a leaf has its own.");
  });
});
