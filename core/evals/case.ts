import * as z from "zod";
import { messageOf } from "../error.ts";
import { toolNameProblem } from "./tools.ts";

// The format of `claude plugin eval`. Claude Code passes over some keys that it does not know. Here
// each is refused, because a misspelt one would make a case check less than its author thinks.
// The schemas are lazy, so that a build without cases does not pay for making them.

const words = z.string().regex(/\S/, "must not be blank");
const processText = z.string().regex(/^[^\0]*$/, "must not hold a NUL");

function unsupported(instead: string) {
  return z.never({ error: `is not supported: ${instead}` }).optional();
}

const innerPath = words.refine(
  (path) => !path.startsWith("/") && !path.split("/").includes(".."),
  "must be a relative path without ..",
);

/** Says why a regular expression does not compile, if it does not. */
function patternProblem(pattern: string, flags = ""): string | undefined {
  try {
    new RegExp(pattern, flags);
    return undefined;
  } catch (error) {
    const advice = pattern.startsWith("(?i)") ? ". Write `flags: i` in place of (?i)" : "";
    return messageOf(error) + advice;
  }
}

const inputMatch = z.string().superRefine((pattern, context) => {
  const message = patternProblem(pattern);
  if (message) context.addIssue({ code: "custom", message });
});

const toolName = z.string().superRefine((name, context) => {
  const message = toolNameProblem(name);
  if (message) context.addIssue({ code: "custom", message });
});

const subjectSchema = z.lazy(() =>
  z
    .union(
      [
        z.enum(["last_message", "trace", "files"]),
        z.strictObject({ source: z.literal("file"), path: innerPath }),
      ],
      {
        error: ({ input }) =>
          input === "mock_calls"
            ? "mock_calls is not supported: cases call the real MCP servers, so use trace"
            : "must be last_message, trace, files or {source: file, path: PATH}",
      },
    )
    .default("last_message"),
);

const callSchema = z.lazy(() =>
  z.preprocess(
    (call) => (typeof call === "string" ? { tool: call } : call),
    z.strictObject({ tool: toolName, input_match: inputMatch.optional() }),
  ),
);

const everyGrader = () => ({
  name: words,
  weight: z.number().positive().default(1),
  /** It matters only beside a run without the plugin, which promote does not make. */
  arm: z.enum(["with-only", "both"]).optional(),
});

export const graderSchema = z.lazy(() =>
  z.discriminatedUnion(
    "type",
    [
      z
        .strictObject({
          ...everyGrader(),
          type: z.literal("regex"),
          pattern: z.string().min(1),
          flags: z.string().default(""),
          match: z
            .string()
            .regex(
              /^(contains|not_contains|count:\d+)$/,
              "must be contains, not_contains or count:N",
            )
            .default("contains"),
          target: subjectSchema,
        })
        .superRefine(({ pattern, flags }, context) => {
          const message = patternProblem(pattern, flags);
          if (message) context.addIssue({ code: "custom", path: ["pattern"], message });
        }),
      z
        .strictObject({
          ...everyGrader(),
          type: z.literal("tool_used"),
          tool: toolName,
          input_match: inputMatch.optional(),
          min: z.int().min(0).default(1),
          max: z.int().min(0).optional(),
        })
        .refine(({ min, max = min }) => min <= max, {
          path: ["max"],
          error: "is below min, which defaults to 1. To forbid a tool, write min: 0 and max: 0",
        }),
      z.strictObject({
        ...everyGrader(),
        type: z.literal("tool_order"),
        before: callSchema,
        after: callSchema,
      }),
      z.strictObject({
        ...everyGrader(),
        type: z.literal("file_exists"),
        path: words,
        exists: z.boolean().default(true),
      }),
      z.strictObject({
        ...everyGrader(),
        type: z.literal("llm"),
        criteria: words,
        focus: subjectSchema,
      }),
      z.strictObject({
        ...everyGrader(),
        type: z.literal("baseline"),
        baseline_file: innerPath,
        criteria: words,
      }),
    ],
    { error: "must be regex, tool_used, tool_order, file_exists, llm or baseline" },
  ),
);

const aboutCase = () => ({
  schema_version: z.string().regex(/^1(\.\d+)*$/, 'must be "1.1"'),
  name: words.max(200).regex(/^\P{Cc}*$/u, "must be one line"),
  description: z.string().optional(),
  expected_outcome: z.string().optional(),
  tags: z.array(z.string()).optional(),
  runs: z.int().min(1).max(50).optional(),
  // A path that only leads up names what holds the case, which here is the bundle.
  plugins: z
    .array(
      z
        .string()
        .regex(/^(\.\.\/)*\.\.\/?$/, "is not supported: a case runs with the bundle's plugins"),
    )
    .optional(),
});

const allowedTool = z.string().superRefine((name, context) => {
  const message = name.includes("(")
    ? "has a specifier, which is not supported: list the tool, and narrow it with permissions.deny"
    : toolNameProblem(name.replace(/^(mcp__[\w-]*)\*$/, "$1").replace(/^Task$/, "Agent"));
  if (message) context.addIssue({ code: "custom", message });
});

const aboutRun = () => ({
  model: words.max(256).optional(),
  max_turns: z.int().min(1).max(200).optional(),
  timeout_seconds: z.int().min(1).max(3600).optional(),
  allowed_tools: z.array(allowedTool).optional(),
  append_system_prompt: processText.optional(),
  env: z
    .record(z.string().regex(/^EVAL_[A-Z0-9_]*$/), processText, {
      error: ({ code }) => (code === "invalid_key" ? "must match EVAL_[A-Z0-9_]*" : undefined),
    })
    .optional(),
});

export const promptFieldsSchema = z.lazy(() =>
  z.strictObject({ ...aboutCase(), ...aboutRun() }).partial(),
);

export const caseFileSchema = z.lazy(() =>
  z.strictObject({
    ...aboutCase(),
    context: z
      .strictObject({
        scaffold_script: innerPath.optional(),
        history_file: unsupported("put what came before in the prompt"),
        add_dirs: z
          .array(z.string())
          .max(0, "is not supported: copy the folders with a scaffold_script")
          .optional(),
      })
      .optional(),
    execution: z.strictObject({ ...aboutRun(), prompt: processText.optional() }).optional(),
    graders: z.array(graderSchema).optional(),
  }),
);

export type Grader = z.output<typeof graderSchema>;
export type GraderOf<Type extends Grader["type"]> = Extract<Grader, { type: Type }>;
/** What a grader looks at. */
export type Subject = z.output<typeof subjectSchema>;
export type CallPattern = z.output<typeof callSchema>;

export interface EvalCase {
  name: string;
  runs: number;
  prompt: string;
  model?: string;
  maxTurns: number;
  timeoutSeconds: number;
  allowedTools: string[];
  appendSystemPrompt?: string;
  variables: Record<string, string>;
  /** A path in the case's folder. */
  scaffoldScript?: string;
  graders: Grader[];
}
