import * as z from "zod";

const texts = z.record(z.string(), z.string());
const serverSchema = z.union([
  z.looseObject({
    type: z.literal("stdio").optional(),
    command: z.string().min(1),
    args: z.array(z.string()).optional(),
    env: texts.optional(),
  }),
  z.looseObject({
    type: z.literal(["http", "streamable-http", "sse", "ws"]),
    url: z.string().min(1),
    headers: texts.optional(),
    headersHelper: z.string().optional(),
  }),
]);

/** Either kind, with the fields that a build looks at. */
export interface Server {
  command?: string;
  args?: string[];
  env?: Record<string, string>;
  url?: string;
  headers?: Record<string, string>;
  headersHelper?: string;
  oauth?: unknown;
}

/** Gives the definition, or why Claude Code skips it. */
export function parseServer(definition: unknown): Server | string {
  const { data } = serverSchema.safeParse(definition);
  if (!data) return 'needs a "command", or a "type" and a "url", with only text in its lists';
  // The other kind's fields mean nothing to Claude Code, and nothing would look into them here.
  const { command, args, env, url, headers, headersHelper, ...others } = data as Server;
  return data.type === undefined || data.type === "stdio"
    ? { ...others, command, args, env }
    : { ...others, url, headers, headersHelper };
}

export function wordsOf({ command, args = [] }: Server): string[] {
  return command === undefined ? [] : [command, ...args];
}
