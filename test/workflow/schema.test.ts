import * as fc from "fast-check";
import { expect, test } from "vitest";
import { gateFor } from "../../workflow/engine/schema.ts";

test("any JSON is read from a reply, bare, fenced or after a sentence", async () => {
  const wrappers = fc.constantFrom(
    (json) => ` ${json}\n`,
    (json) => `Sure [1].\r\n\`\`\`json\r\n${json}\r\n\`\`\`\r\nAnything else?`,
    (json) => `\`\`\`sh\nls\n\`\`\`\nSo:\n\`\`\`\n${json}\n\`\`\``,
    (json) => `Here it is:\n${json}`,
  );
  await fc.assert(
    fc.property(fc.array(fc.jsonValue()), wrappers, (value, wrap) => {
      const json = JSON.stringify(value, null, 2);
      expect(gateFor({}).check(wrap(json))).toEqual({ value: JSON.parse(json) });
    }),
  );
});

test("a bracket within prose is no answer", () => {
  expect(gateFor({ type: "array" }).check("I could not finish, see [1]")).toHaveProperty("problem");
});

test.each([
  [{ required: ["a"] }, "{}"],
  [{ enum: ["a"] }, '"b"'],
  [{ type: "string", format: "date" }, '"tomorrow"'],
  [{ $defs: { n: { type: "integer" } }, items: { $ref: "#/$defs/n" } }, "[1.5]"],
  [{ $schema: "http://json-schema.org/draft-07/schema#", items: [{ type: "string" }] }, "[1]"],
])("%j rejects %s", (schema, reply) => {
  expect(gateFor(schema).check(reply)).toHaveProperty("problem");
});

test.each([{ type: "text" }, { format: "colour" }, { $ref: "other.json" }, { $async: true }])(
  "%j cannot be checked",
  (schema) => {
    expect(() => gateFor(schema)).toThrow(expect.objectContaining({ code: "schema_unsupported" }));
  },
);
