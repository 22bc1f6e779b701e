import { posix } from "node:path";
import {
  createExtensionRuntime,
  createSyntheticSourceInfo,
  type ResourceLoader,
} from "@earendil-works/pi-coding-agent";
import type { Instructions } from "./instructions.ts";
import type { SystemPrompt } from "./system-prompt.ts";

/**
 * Everything that Pi puts in a system prompt, from memory. Its own loader would read the harness's
 * disk, and run the extensions that it finds there.
 */
export function resourcesFor(
  { context, skills }: Instructions,
  prompt: SystemPrompt,
): ResourceLoader {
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
    getSystemPrompt: () => prompt.opening,
    getSystemPromptSource: () => undefined,
    getAppendSystemPrompt: () => prompt.notes,
    getAppendSystemPromptSources: () => [],
    extendResources() {},
    async reload() {},
  };
}
