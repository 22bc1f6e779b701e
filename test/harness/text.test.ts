import { execFileSync } from "node:child_process";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { joinArguments } from "../../cli/commands/run.ts";
import { splitArguments } from "../../core/claude/arguments.ts";
import { MASK, Secrets } from "../../harness-lib/workspace/mask.ts";

test("the arguments of `promote run` arrive one for one", async () => {
  const argument = fc.string({ unit: fc.constantFrom(..."ab \t\n'\"\\$é") });
  await fc.assert(
    fc.property(fc.array(argument, { minLength: 2 }), (args) => {
      expect(splitArguments(joinArguments(args))).toEqual(args);
    }),
  );
});

test("a secret is masked wherever it stands, in any of its spellings", async () => {
  const spell = fc.constantFrom(String, JSON.stringify, encodeURIComponent, btoa);
  const secret = fc.stringMatching(/^[!-~]{12,40}$/);
  await fc.assert(
    fc.property(secret, fc.string(), fc.string(), spell, (value, before, after, spelled) => {
      const masked = new Secrets({ KEY: `${value}\n` }).mask(spelled(before + value + after));
      expect(masked).toContain(MASK);
      expect(masked).not.toContain(value);
    }),
  );
});

test("a long secret is masked in the lines that base64 prints", () => {
  const KEY = `token_${"0123456789abcdefghij".repeat(4)}wxyz`;
  const printed = execFileSync("base64", { input: KEY, encoding: "utf8" });
  expect(new Secrets({ KEY }).mask(printed)).toBe(`${MASK}\n${MASK}\n`);
});
