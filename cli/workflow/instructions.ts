import { statSync } from "node:fs";
import { homedir } from "node:os";
import { join, relative, sep } from "node:path";
import type { Contents } from "../../core/bundle/manifest.ts";
import { PromoteError } from "../../core/error.ts";
import { namesIn } from "../../workflow/project.ts";
import { locate } from "../resolve/locations.ts";
import { resolveConfiguration } from "../resolve/resolve.ts";

const BYTES_PER_TOKEN = 4;

/** Estimates what the user's own files add to each child's prompt, beyond the harness's own. */
export function localInstructionTokens(harness: "claude" | "codex" | "cursor", root: string) {
  if (harness === "claude") return claudeTokens();
  const files = harness === "codex" ? codexFiles(root) : cursorFiles(root);
  return Math.round(files.reduce((sum, file) => sum + sizeOf(file), 0) / BYTES_PER_TOKEN);
}

/** The files of a bundle that are in every prompt. */
export function promptPaths({ context, memory, systemPrompt, appendSystemPrompt }: Contents) {
  return [
    ...context.filter(({ paths }) => !paths).map(({ path }) => path),
    ...memory.filter((path) => path === "memory/MEMORY.md"),
    ...(systemPrompt ? [systemPrompt] : []),
    ...appendSystemPrompt,
  ];
}

export function promptTokens(contents: Contents, files: { path: string; data: Buffer }[]): number {
  const wanted = new Set(promptPaths(contents));
  const listed = [...contents.skills, ...contents.commands].filter(
    ({ disableModelInvocation }) => !disableModelInvocation,
  );
  const sizes = [
    ...files.filter(({ path }) => wanted.has(path)).map(({ data }) => data.length),
    ...listed.map(({ name, description }) => Buffer.byteLength(name + description)),
  ];
  return Math.round(sizes.reduce((sum, size) => sum + size, 0) / BYTES_PER_TOKEN);
}

function claudeTokens(): number | undefined {
  try {
    const { contents, files } = resolveConfiguration(locate(), { name: "local", runtime: "pi" });
    return promptTokens(contents, files);
  } catch (error) {
    // A configuration that could not be promoted can still run here.
    if (error instanceof PromoteError) return undefined;
    throw error;
  }
}

function codexFiles(root: string): string[] {
  const steps = relative(root, process.cwd()).split(sep).filter(Boolean);
  const dirs = [
    process.env.CODEX_HOME || join(homedir(), ".codex"),
    root,
    ...steps.map((_, index) => join(root, ...steps.slice(0, index + 1))),
  ];
  return dirs.flatMap(
    (dir) => ["AGENTS.override.md", "AGENTS.md"].map((name) => join(dir, name)).find(sizeOf) ?? [],
  );
}

function cursorFiles(root: string): string[] {
  const rules = namesIn(join(root, ".cursor/rules")).map((name) => `.cursor/rules/${name}`);
  return ["AGENTS.md", "CLAUDE.md", ...rules].map((name) => join(root, name));
}

function sizeOf(file: string): number {
  const stat = statSync(file, { throwIfNoEntry: false });
  return stat?.isFile() ? stat.size : 0;
}
