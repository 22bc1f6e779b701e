import { messageOf, PromoteError } from "../../core/error.ts";
import type { Subject } from "../../core/evals/case.ts";
import type { RunningLeaf } from "../leaf/runtime.ts";
import { CannotGrade } from "./cannot-grade.ts";
import type { Trace } from "./trace.ts";

/** What a run has left for its graders. */
export interface Evidence {
  leaf: RunningLeaf;
  lastMessage: string;
  trace: Trace;
  /** The files that the run made, as paths in its working directory. */
  created: string[];
}

export async function subjectText(subject: Subject, evidence: Evidence): Promise<string> {
  if (subject === "last_message") return evidence.lastMessage;
  if (subject === "trace") return evidence.trace.lines.join("\n");
  if (subject === "files") return evidence.created.join("\n");
  return (await readFile(subject.path, evidence)).toString();
}

export async function readFile(path: string, { leaf }: Evidence): Promise<Buffer> {
  const { workspace, signal } = leaf;
  try {
    return await workspace.read(`${workspace.cwd}/${path}`);
  } catch (error) {
    if (signal.aborted || error instanceof PromoteError) throw error;
    throw new CannotGrade(messageOf(error).replace(`${workspace.cwd}/`, ""));
  }
}

export function describeSubject(subject: Subject): string {
  if (typeof subject !== "string") return `the file ${subject.path}`;
  return { last_message: "the last message", trace: "the trace", files: "the list of new files" }[
    subject
  ];
}
