import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import * as z from "zod";

/** A tool that answers in text. What `run` throws goes to the model as an error. */
export function textTool<Shape extends z.ZodRawShape>(
  name: string,
  description: string,
  shape: Shape,
  run: (input: z.output<z.ZodObject<Shape>>) => Promise<string> | string,
): ToolDefinition {
  const schema = z.object(shape);
  const { $schema: _, ...parameters } = z.toJSONSchema(schema, { io: "input" });
  return {
    name,
    label: name,
    description,
    parameters,
    async execute(_id, input) {
      const text = await run(schema.parse(input));
      return { content: [{ type: "text", text }], details: undefined };
    },
  };
}
