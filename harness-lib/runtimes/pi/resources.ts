import { posix } from "node:path";
import {
  createExtensionRuntime,
  createSyntheticSourceInfo,
  type ResourceLoader,
} from "@earendil-works/pi-coding-agent";
import type { Instructions } from "./instructions.ts";

/** Pi's own would point the model at documentation on the harness's disk. */
const PREAMBLE =
  "You are a coding agent. Carry out the task with your tools, which run in a sandbox. Be concise, and give file paths clearly.";

const UNATTENDED =
  "You run unattended: nobody can answer a question or approve a step, so decide for yourself and say what you assumed. Your last message is your result.";

const TOOL_NAMES = `Your instructions may use Claude Code's names for tools. Here Bash is bash, Read is read, Write is write, Edit and MultiEdit are edit, Grep is grep, Glob is find, LS is ls, Task and Agent are task, and Skill and SlashCommand are skill. There is no TodoWrite, WebSearch or AskUserQuestion. For WebFetch, use curl.`;

/**
 * Everything that Pi puts in a system prompt, from memory. Its own loader would read the harness's
 * disk, and run the extensions that it finds there.
 */
export function resourcesFor(instructions: Instructions, agentPrompt?: string): ResourceLoader {
  const { systemPrompt, appended, context, skills } = instructions;
  const extensions = { extensions: [], errors: [], runtime: createExtensionRuntime() };
  const listed = skills
    .filter(({ paths }) => !paths)
    .map(({ name, description, location }) => ({
      name,
      description,
      filePath: location,
      baseDir: posix.dirname(location),
      sourceInfo: createSyntheticSourceInfo(location, { source: "promote" }),
      disableModelInvocation: false,
    }));
  return {
    getExtensions: () => extensions,
    getSkills: () => ({ skills: listed, diagnostics: [] }),
    getPrompts: () => ({ prompts: [], diagnostics: [] }),
    getThemes: () => ({ themes: [], diagnostics: [] }),
    getAgentsFiles: () => ({ agentsFiles: context.filter(({ paths }) => !paths) }),
    getSystemPrompt: () => agentPrompt?.trim() || systemPrompt?.trim() || PREAMBLE,
    getSystemPromptSource: () => undefined,
    getAppendSystemPrompt: () => [UNATTENDED, TOOL_NAMES, ...appended],
    getAppendSystemPromptSources: () => [],
    extendResources() {},
    async reload() {},
  };
}
