import { appendFileSync, existsSync } from "node:fs";
import { join, relative } from "node:path";
import { shellQuote } from "../../core/shell-quote.ts";
import { writeAtomically } from "../lockfile-io.ts";
import type { Outcome } from "../output/print.ts";
import { table } from "../output/style.ts";
import { readText } from "../resolve/disk.ts";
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

const EXAMPLE = {
  "prompt.md": `---
description: An example. Ask for something that one of your skills should handle.
runs: 1
---
Which skills do you have? Load the first, and say in one sentence what it is for.
`,
  "graders/loads-a-skill.md": "---\ntype: tool_used\ntool: Skill\n---\n",
};

/** A case that travelled would make the first push wait for a model, which may not be set up yet. */
const HOLD_EXAMPLE = `# Remove the next line to make every push pass the example case. It then needs a model.
/evals/example
`;

interface Written {
  path: string;
  created: boolean;
  extended?: boolean;
}

export async function init(options: { project?: string }): Promise<Outcome> {
  const { repository, projectRoot } = locate(options.project);
  const configDir = join(repository, AUTHORING_DIR);
  const files = Object.entries(FILES).map(([name, text]): Written => {
    const path = join(configDir, name);
    const created = !existsSync(path);
    if (created) writeAtomically(path, text);
    return { path, created };
  });
  const example = addExample(join(projectRoot, ".claude"));
  files.push(...example);
  const start = `CLAUDE_CONFIG_DIR=${shellQuote(configDir)} claude`;
  const rows = files.map(({ path, created, extended }) => {
    const state = extended ? "extended" : "kept";
    return [created ? "created" : state, relative(".", path)];
  });
  const text = `${table(rows)}

Start Claude Code with none of your own skills, plugins or memory (it asks you to log in once):

  ${start}

What works there works in the sandbox, as far as configuration goes. Put the workflow in .claude/, and type /promote.
In this project promote now reads that folder in place of ~/.claude, and warnings block unless you pass --no-strict.`;
  const aboutExample = `

An eval case holds back a push that behaves worse. To try the example, remove its line from .claude/promote.deny.`;
  return {
    json: { configDir, files, start },
    text: example.length > 0 ? text + aboutExample : text,
  };
}

/** A project that has a .claude/evals needs no example. */
function addExample(claudeDir: string): Written[] {
  if (existsSync(join(claudeDir, "evals"))) return [];
  const deny = join(claudeDir, "promote.deny");
  const patterns = existsSync(deny) ? readText(deny) : undefined;
  // Another encoding would be damaged by an addition, and the next build says what is wrong with it.
  if (patterns?.includes("\0")) return [];
  if (patterns === undefined) writeAtomically(deny, HOLD_EXAMPLE);
  else if (!patterns.includes(HOLD_EXAMPLE)) appendFileSync(deny, `\n${HOLD_EXAMPLE}`);
  const written = Object.entries(EXAMPLE).map(([name, text]) => {
    const path = join(claudeDir, "evals/example", name);
    writeAtomically(path, text);
    return { path, created: true };
  });
  return [
    ...written,
    { path: deny, created: patterns === undefined, extended: patterns !== undefined },
  ];
}
