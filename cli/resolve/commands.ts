import { basename, dirname, join, resolve } from "node:path";
import type { Definition } from "../../core/bundle/manifest.ts";
import { pathProblem } from "../../core/bundle/paths.ts";
import { isWithin, portablePath } from "./disk.ts";
import { markdownFiles } from "./markdown-files.ts";
import { keyOf, placeInPlugin, qualify, type Scope } from "./scopes.ts";
import { keepPrompt, type PromptContext } from "./skills.ts";

interface Command {
  /** With `/` between its namespaces. */
  name: string;
  origin: string;
  /** A plugin's manifest can give these itself. */
  content?: string;
  description?: string;
  argumentHint?: string;
  model?: string;
  /** Set for a file beside a SKILL.md, which alone stands for its folder. */
  hidden?: boolean;
}

export function collectCommands(scope: Scope, context: PromptContext): Definition[] {
  return commandsOf(scope).flatMap((command) => collectCommand(command, scope, context) ?? []);
}

function commandsOf({ dir, plugin }: Scope): Command[] {
  const declared = plugin?.commands ?? ["commands"];
  const commands = Array.isArray(declared)
    ? declared.flatMap((path) => commandsUnder(resolve(dir, path)))
    : Object.entries(declared).map(([name, { source, ...rest }]) => {
        return { ...rest, name, origin: resolve(dir, source ?? `commands/${name}.md`) };
      });
  return commands.filter(({ origin }) => isWithin(dir, origin));
}

function commandsUnder(root: string): Command[] {
  const files = markdownFiles(root);
  const isSkillFile = (file: string) => basename(file) === "SKILL.md";
  const folders = new Set(files.filter(isSkillFile).map((file) => dirname(file)));
  return files.map((origin) => {
    const stem = isSkillFile(origin) ? dirname(origin) : origin.replace(/\.md$/, "");
    const name = portablePath(origin === root || stem === root ? join(stem, "..") : root, stem);
    return { name, origin, hidden: folders.has(dirname(origin)) && !isSkillFile(origin) };
  });
}

function collectCommand(command: Command, scope: Scope, context: PromptContext) {
  const { collector, claim } = context;
  const { origin, content } = command;
  const name = qualify(scope, command.name.replaceAll("/", ":"));
  const candidate = { kind: "command", origin, key: keyOf(scope, origin), name } as const;
  if (command.hidden) return collector.drop(candidate, "not_loaded");
  const inPlugin = content === undefined ? placeInPlugin(scope, origin, collector) : undefined;
  const path = inPlugin ?? `prompts/${name.replaceAll(":", "/")}.md`;
  const problem = pathProblem(path);
  if (problem) return collector.drop(candidate, "unsafe_path", problem);
  if (!claim(candidate) || !collector.admits(candidate)) return undefined;
  const file =
    content === undefined
      ? collector.read(candidate, path)
      : { origin, path, data: Buffer.from(content), executable: false, personal: false };
  const definition = file && keepPrompt(candidate, file, scope, context)?.definition;
  if (!definition) return undefined;
  return {
    ...definition,
    description: command.description ?? definition.description,
    argumentHint: command.argumentHint ?? definition.argumentHint,
    model: command.model ?? definition.model,
  };
}
