import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { shellQuote } from "../../core/shell-quote.ts";
import { writeAtomically } from "../lockfile-io.ts";
import type { Outcome } from "../output/print.ts";
import { table } from "../output/style.ts";
import { AUTHORING_DIR, locate } from "../resolve/locations.ts";

const FILES = {
  ".gitignore": "# Claude Code keeps its login, history and memory here.\n*\n",
  "promote.deny": "# What stays on this machine, in gitignore syntax.\n/commands/promote.md\n",
  "commands/promote.md": `---
description: Push this workflow to the sandbox pool
argument-hint: "[options of promote push]"
disable-model-invocation: true
---
Run \`promote push $ARGUMENTS\` once, and show its output.

If it fails, explain the error and its hint, and stop. Do not add an option or change a file to get past it.
`,
};

export async function init(options: { project?: string }): Promise<Outcome> {
  const { repository } = locate(options.project);
  const configDir = join(repository, AUTHORING_DIR);
  const files = Object.entries(FILES).map(([name, text]) => {
    const path = join(configDir, name);
    const created = !existsSync(path);
    if (created) writeAtomically(path, text);
    return { path, created };
  });
  const start = `CLAUDE_CONFIG_DIR=${shellQuote(configDir)} claude`;
  const text = `${table(files.map(({ path, created }) => [created ? "created" : "kept", relative(".", path)]))}

Start Claude Code with none of your own skills, plugins or memory (it asks you to log in once):

  ${start}

What works there works in the sandbox, as far as configuration goes. Put the workflow in .claude/, and type /promote.
In this project promote now reads that folder in place of ~/.claude, and warnings block unless you pass --no-strict.`;
  return { json: { configDir, files, start }, text };
}
