import { describe, expect, test } from "vitest";
import { envFile } from "../../core/bundle/env.ts";
import { envelopeSchema } from "../../core/leaf/envelope.ts";
import { localSandboxes, useLocalLeaves } from "../support/local-leaf.ts";
import { SHELLS } from "../support/shell.ts";

const local = useLocalLeaves();

function needing(programs: string[], env = {}) {
  const { path, data } = envFile(env);
  return local.push({ [path]: data }, { env: path, programs });
}

describe.each(SHELLS)("with %s", (_, PATH) => {
  const on = localSandboxes({ PATH, TOKEN: "made-up-pool-token" });

  test("a start check needs no entry, model call or model key", async () => {
    const bundle = await needing(["cat", process.execPath], { TOKEN: null });
    const models = await local.modelsWith({ apiKey: undefined });
    const result = await local.run({ startCheck: true }, { bundle, on, models });
    expect(result).toMatchObject({ status: "responded", usage: { turns: 0 } });
    expect(local.model.requests).toEqual([]);
  });

  test.each([{ startCheck: true }, { prompt: "Go." }])("%o names what is lacking", async (leaf) => {
    const absent = ["no-such-tool", "-v", "two words", "/etc/passwd", "/etc"];
    expect(await local.run(leaf, { bundle: await needing(["cat", ...absent]), on })).toMatchObject({
      reason: "program_missing",
      message: expect.stringContaining(`lacks ${absent.join(", ")},`),
    });
    const bundle = await needing(["cat"], { API_KEY: null });
    expect((await local.run(leaf, { bundle, on })).reason).toBe("variable_missing");
    expect(local.model.requests).toEqual([]);
  });
});

test("a start check takes a bundle, and nothing to run", () => {
  const check = { sessionId: "a", kind: "prompt", startCheck: true };
  const configRef = `sha256:${"0".repeat(64)}`;
  const refused = (fields) =>
    envelopeSchema.safeParse({ ...check, ...fields }).error?.issues[0].path;
  expect(refused({ configRef })).toBeUndefined();
  expect(refused({})).toEqual(["configRef"]);
  expect(refused({ configRef, prompt: "Go." })).toEqual(["prompt"]);
});
