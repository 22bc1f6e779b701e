import * as fc from "fast-check";
import { expect, test } from "vitest";
import { envFile, parseEnv } from "../../core/bundle/env.ts";

const name = fc.stringMatching(/^[A-Z_][A-Za-z0-9_]*$/);
const value = fc.string({ unit: "binary" }).filter((text) => !text.includes("\0"));

test("what is written is read back, and the order of the names does not matter", async () => {
  await fc.assert(
    fc.property(fc.dictionary(name, fc.option(value), { noNullPrototype: true }), (env) => {
      const { data } = envFile(env);
      expect(parseEnv(data)).toEqual(env);
      expect(envFile(Object.fromEntries(Object.entries(env).reverse())).data).toEqual(data);
    }),
  );
});

test.each(["{", "[]", '{"A B": "x"}', '{"A": 1}', '{"A": "\\u0000"}'])("%s is refused", (text) => {
  expect(() => parseEnv(Buffer.from(text))).toThrow("prompt/env.json is not valid");
});
