import { posix } from "node:path";
import ignore from "ignore";
import type { Definition } from "../../../core/bundle/manifest.ts";
import { stripComments } from "../../../core/claude/comments.ts";
import type { PermissionRules } from "../../../core/claude/permissions.ts";
import type { BundleConfig } from "../../leaf/bundle-config.ts";
import type { MemoryFile } from "../../leaf/memory.ts";
import type { TurnRequest } from "../../leaf/runtime.ts";
import { gatherInstructions } from "../../workspace/instructions/gather.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import { CLAUDE_NAMES } from "./agents.ts";

const MEMORY_INDEX_LINES = 200;

/** `path` opens in the sandbox. */
interface Instruction {
  path: string;
  content: string;
  /** Globs. It is held back until the model reads or changes a matching file. */
  paths?: string[];
}

/** What a bundle and the checkout's repository tell the model. */
export interface Instructions {
  systemPrompt?: string;
  appended: string[];
  context: Instruction[];
  skills: (Definition & { location: string })[];
}

export async function loadInstructions(
  request: TurnRequest,
  memory: MemoryFile[],
  workspace: Workspace,
  denied: PermissionRules,
): Promise<Instructions> {
  const { config } = request;
  const files = (await gatherInstructions(workspace, request)).map((file) => ({
    path: file.location,
    content: stripComments(new TextDecoder().decode(file.data.subarray(file.bodyOffset))),
    paths: file.paths,
  }));
  if (!config) return { appended: [], context: files, skills: [] };
  const { systemPrompt, appendSystemPrompt, skills } = config.manifest;
  // Pi tells the model to read the skills that it lists, which would get round a rule on the tool.
  const isAllowed = ({ name, alias = name }: Definition) =>
    [name, alias].every((each) => denied.mayName(CLAUDE_NAMES.skill, each));
  return {
    systemPrompt: systemPrompt && (await config.text({ path: systemPrompt })),
    appended: [
      ...(memory.length > 0 ? [memoryNote(workspace.locate("memory"))] : []),
      ...(await Promise.all(appendSystemPrompt.map((path) => config.text({ path })))),
    ],
    context: [...files, ...memoryIndex(memory, workspace)],
    skills: skills
      .filter((skill) => !skill.disableModelInvocation && isAllowed(skill))
      .map((skill) => ({ ...skill, location: workspace.locate(skill.path) })),
  };
}

/** Gives a function from a file that the model has touched to the rules and skills that this reveals. */
export function revealer(
  { context, skills }: Instructions,
  cwd: string,
): (file: string) => string[] {
  const hidden = new Set(
    [
      ...context.map(({ path, content, paths }) => ({
        paths,
        text: `<project_instructions path="${path}">\n${content}\n</project_instructions>`,
      })),
      ...skills.map(({ name, description, location, paths }) => ({
        paths,
        text: `The skill ${name} is now available, at ${location}: ${description}`,
      })),
    ].flatMap(({ paths, text }) => (paths ? { text, globs: ignore().add(paths) } : [])),
  );
  return (file) => {
    const relative = posix.relative(cwd, file);
    if (!ignore.isPathValid(relative)) return [];
    const matching = [...hidden].filter(({ globs }) => globs.ignores(relative));
    for (const item of matching) hidden.delete(item);
    return matching.map(({ text }) => text);
  };
}

/** An agent's own memory, for its system prompt. `folder` is in the bundle. */
export function agentMemory(config: BundleConfig, folder: string, workspace: Workspace): string {
  const index = config.privateFiles.find(({ path }) => path === posix.join(folder, "MEMORY.md"));
  const note = memoryNote(workspace.locate(folder));
  return index ? `${note} Its MEMORY.md:\n\n${startOfIndex(index.data)}` : note;
}

function memoryIndex(memory: MemoryFile[], workspace: Workspace): Instruction[] {
  const index = memory.find(({ name }) => name === "MEMORY.md");
  if (!index) return [];
  return [{ path: workspace.locate("memory/MEMORY.md"), content: startOfIndex(index.data) }];
}

function startOfIndex(data: Buffer): string {
  const lines = stripComments(new TextDecoder().decode(data)).trim().split("\n");
  const rest = lines.length > MEMORY_INDEX_LINES ? ["[Read the file for the rest.]"] : [];
  return [...lines.slice(0, MEMORY_INDEX_LINES), ...rest].join("\n");
}

function memoryNote(folder: string): string {
  return `Your memory from earlier work is in ${folder}/. MEMORY.md is its index: read the files that it links when they bear on the task. Memory is read-only, so use report_finding for whatever should be added or corrected.`;
}
