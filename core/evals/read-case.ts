import { isUtf8 } from "node:buffer";
import { posix } from "node:path";
import { parse } from "yaml";
import type * as z from "zod";
import { type Fields, frontmatterWith } from "../claude/frontmatter.ts";
import { messageOf, PromoteError } from "../error.ts";
import {
  caseFileSchema,
  type EvalCase,
  type Grader,
  graderSchema,
  promptFieldsSchema,
} from "./case.ts";

/** A folder that holds one of these is a case. */
export const CASE_FILES = ["prompt.md", "case.yaml"];
/** Parsing takes the harness's only thread. */
const MAX_DEFINITION_BYTES = 256 * 1024;

/** A case's folder. */
export interface CaseFolder {
  /** How messages name it. The case is called after its last segment, unless it says otherwise. */
  path: string;
  /** By their paths within it. */
  files: Map<string, Buffer>;
}

/** Throws `invalid_eval_case` for whatever cannot be run as its author meant it. */
export function readCase(folder: CaseFolder): EvalCase {
  const fromYaml = folder.files.has("case.yaml") ? readCaseFile(folder) : undefined;
  const fromMarkdown = folder.files.has("prompt.md") ? readPromptFile(folder) : undefined;
  const fields = { ...fromYaml, ...fromYaml?.execution, ...fromMarkdown?.fields };
  const prompt = fromMarkdown?.body || fields.prompt;
  if (!prompt?.trim()) {
    refuse(folder, "", "has no prompt. Write one in prompt.md, below any frontmatter");
  }
  const evalCase = {
    name: (fields.name ?? posix.basename(folder.path)).normalize(),
    runs: fields.runs ?? 3,
    prompt,
    model: fields.model,
    maxTurns: fields.max_turns ?? 10,
    timeoutSeconds: fields.timeout_seconds ?? 300,
    allowedTools: fields.allowed_tools ?? [],
    appendSystemPrompt: fields.append_system_prompt,
    variables: fields.env ?? {},
    scaffoldScript: fields.context?.scaffold_script && pathInCase(fields.context.scaffold_script),
    graders: [...(fields.graders ?? []), ...readGraderFiles(folder)],
  };
  checkGraders(folder, evalCase.graders);
  if (evalCase.scaffoldScript) checkScaffold(folder, evalCase.scaffoldScript);
  return evalCase;
}

/** Spells a path that a case gives as the keys of `CaseFolder.files` do. */
export function pathInCase(written: string): string {
  return posix.normalize(written).normalize();
}

function readCaseFile(folder: CaseFolder) {
  const fields = parseYaml(folder, "case.yaml", textOf(folder, "case.yaml"));
  return validate(folder, "case.yaml", caseFileSchema, fields);
}

function readPromptFile(folder: CaseFolder) {
  const { fields, body } = readMarkdown(folder, "prompt.md");
  return { fields: validate(folder, "prompt.md", promptFieldsSchema, fields), body };
}

function readGraderFiles(folder: CaseFolder): Grader[] {
  const isMeantAsGrader = (path: string) =>
    /^graders\//i.test(path) && !/\/(\.[^/]*|readme\.md)$/i.test(path);
  return [...folder.files.keys()].filter(isMeantAsGrader).map((path) => {
    const [, name] = /^graders\/([^/]+)\.md$/.exec(path) ?? [];
    if (!name) refuse(folder, path, "would be passed over: a grader is graders/NAME.md");
    const { fields, body } = readMarkdown(folder, path);
    if (fields.type === undefined) refuse(folder, path, "has no frontmatter with a type");
    const key = BODY_KEYS.get(fields.type);
    const fromBody = key && body ? { [key]: body } : {};
    return validate(folder, path, graderSchema, { name, ...fromBody, ...fields });
  });
}

/** What the text below a grader's frontmatter is, unless the frontmatter has that key too. */
const BODY_KEYS = new Map<unknown, string>([
  ["regex", "pattern"],
  ["llm", "criteria"],
  ["baseline", "criteria"],
]);

function checkGraders(folder: CaseFolder, graders: Grader[]): void {
  if (graders.length === 0) refuse(folder, "", "has no grader. Add one as graders/NAME.md");
  const names = new Set<string>();
  for (const grader of graders) {
    if (names.has(grader.name)) refuse(folder, "", `has two graders named "${grader.name}"`);
    names.add(grader.name);
    if (grader.type === "baseline") textOf(folder, pathInCase(grader.baseline_file), Infinity);
  }
}

function checkScaffold(folder: CaseFolder, path: string): void {
  if (/^[^\n]*\r/.test(textOf(folder, path, Infinity))) {
    refuse(folder, path, "has CR or CRLF line ends, which bash cannot run. Save it with LF");
  }
}

function readMarkdown(folder: CaseFolder, path: string): { fields: Fields; body: string } {
  const data = Buffer.from(textOf(folder, path).replace(/\r+\n?/g, "\n"));
  const read = (yaml: string) => ({ fields: parseYaml(folder, path, yaml) });
  const { fields, bodyOffset, problem } = frontmatterWith(read, data);
  if (problem) refuse(folder, path, problem);
  return { fields, body: data.subarray(bodyOffset).toString().trim() };
}

function parseYaml(folder: CaseFolder, path: string, text: string): Fields {
  if (/^[ \t-]*([\w-]+:?)?\u00a0/m.test(text)) {
    refuse(folder, path, "has a no-break space where YAML needs a plain one");
  }
  let value: unknown;
  try {
    value = parse(text.replace(/\r+\n?/g, "\n"), { logLevel: "error", merge: true }) ?? {};
  } catch (error) {
    refuse(folder, path, `is not valid YAML: ${messageOf(error).replace(/:?\n.*/s, "")}`);
  }
  if (typeof value === "object" && !Array.isArray(value)) return value as Fields;
  return refuse(folder, path, "must hold keys and their values");
}

function textOf(folder: CaseFolder, path: string, maxBytes = MAX_DEFINITION_BYTES): string {
  const data = folder.files.get(path);
  if (!data) refuse(folder, path, "is missing, or stays behind");
  if (data.length > maxBytes) refuse(folder, path, "is over the limit of 256 KiB");
  if (!isUtf8(data) || data.includes(0)) refuse(folder, path, "is not UTF-8 text. Save it as that");
  return new TextDecoder().decode(data);
}

function validate<T>(folder: CaseFolder, path: string, schema: z.ZodType<T>, fields: Fields): T {
  const { data, error } = schema.safeParse(fields, { error: describeIssue });
  if (!error) return data;
  const problems = error.issues.map((issue) =>
    [issue.path.join("."), issue.message].filter(Boolean).join(" "),
  );
  throw new PromoteError("invalid_eval_case", `${folder.path}/${path}: ${problems.join("; ")}.`);
}

const describeIssue: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === "unrecognized_keys") return `has the unknown key ${issue.keys.join(", ")}`;
  if (issue.code === "too_big") return `must be at most ${issue.maximum}`;
  if (issue.code === "too_small") {
    if (issue.origin === "string") return "must not be empty";
    return `must be ${issue.inclusive ? "at least" : "over"} ${issue.minimum}`;
  }
  if (issue.code === "invalid_value") return `must be ${issue.values.join(" or ")}`;
  if (issue.code !== "invalid_type") return undefined;
  if (issue.input === undefined) return "is required";
  return `must be ${TYPE_NAMES[issue.expected] ?? `a ${issue.expected}`}`;
};

const TYPE_NAMES: Record<string, string> = {
  string: "text, in quotes if YAML would take it for something else",
  array: "a list, such as [one, two]",
  int: "a whole number",
  boolean: "true or false",
  object: "keys and their values",
  record: "keys and their values",
};

function refuse(folder: CaseFolder, path: string, problem: string): never {
  throw new PromoteError("invalid_eval_case", `${posix.join(folder.path, path)} ${problem}.`);
}
