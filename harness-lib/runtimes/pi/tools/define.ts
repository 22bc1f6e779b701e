import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import * as z from "zod";
import { onceForEach } from "../../../../core/once-for-each.ts";

/** Pi, too, compiles a validator for each `parameters` object that it has not seen. */
const parametersOf = onceForEach((schema: z.ZodObject) => {
  const { $schema: _, ...parameters } = z.toJSONSchema(schema, { io: "input" });
  return parameters;
});

/**
 * A tool that answers in text. What `run` throws goes to the model as an error. Every conversation
 * defines its tools anew, so `schema` should be a constant.
 */
export function textTool<Schema extends z.ZodObject>(
  name: string,
  description: string,
  schema: Schema,
  run: (input: z.output<Schema>) => Promise<string> | string,
): ToolDefinition {
  return {
    name,
    label: name,
    description,
    parameters: parametersOf(schema),
    async execute(_id, input) {
      const text = await run(schema.parse(input));
      return { content: [{ type: "text", text }], details: undefined };
    },
  };
}
