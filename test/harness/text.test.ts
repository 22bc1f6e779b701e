import * as fc from "fast-check";
import { expect, test } from "vitest";
import { joinArguments } from "../../cli/commands/run.ts";
import { splitArguments } from "../../harness-lib/entry/arguments.ts";
import { MASK, maskerFor } from "../../harness-lib/sandbox/mask.ts";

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
      const masked = maskerFor([`${value}\n`])(spelled(before + value + after));
      expect(masked).toContain(MASK);
      expect(masked).not.toContain(value);
    }),
  );
});
