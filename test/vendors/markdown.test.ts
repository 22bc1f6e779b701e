import { basename } from "node:path";
import * as fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { stripComments } from "../../core/claude/comments.ts";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { untidyLaptop } from "../support/build.ts";
import { anyMarkdown, everyConstruct, numbered } from "../support/markdown-cases.ts";
import { output } from "../support/run.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";

const BATCH = 100;
const GENERATED = Number(process.env.MARKDOWN_CASES ?? 600);

const model = await startScriptedModel(() => "Done.");
afterAll(() => model.close());

/** Each case is a file that CLAUDE.md imports, so one run of Claude Code reads them all. */
async function differences(templates: string[]) {
  const cases = templates.map((template, index) => ({
    id: `c${index}`,
    ...numbered(`START-c${index}\n\n${template}\n\nEND-c${index}`, `c${index}`),
  }));
  const tree = cases.flatMap(({ id, text, files }) => [
    [`cases/${id}.md`, text],
    ...files.map((name) => [`cases/${name}`, "Imported"]),
  ]);
  const user = untidyLaptop({
    "CLAUDE.md": cases.map(({ id }) => `@cases/${id}.md`).join("\n"),
    ...Object.fromEntries(tree),
  });
  const env = claudeEnv(model.url, user.env);
  await output(CLAUDE, ["-p"], { cwd: user.project, env, input: "Hello." });
  const { prompt } = model.requests.at(-1);
  const theirs = [...prompt.matchAll(/^Contents of (.*) \(project/gm)].map(([, path]) => path);
  const ours = user.build().manifest.context.map(({ path }) => path);
  expect(theirs.length).toBeGreaterThan(cases.length);

  return cases.flatMap(({ id, text, files }) => {
    const imported = (paths) =>
      paths.map((path) => basename(path)).filter((name) => files.includes(name));
    const shown = (markdown) => new RegExp(`START-${id}\\s.*END-${id}\\b`, "s").exec(markdown)?.[0];
    const claude = { imports: imported(theirs), text: shown(prompt) };
    const promote = { imports: imported(ours), text: shown(stripComments(text)) };
    return JSON.stringify(claude) === JSON.stringify(promote) ? [] : { text, claude, promote };
  });
}

test.each([
  ["each construct", everyConstruct],
  ["generated Markdown", await fc.sample(anyMarkdown, { numRuns: GENERATED })],
])("imports and comments in %s are read as in Claude Code", async (_, templates) => {
  expect(templates.length).toBeGreaterThan(BATCH);
  const found = [];
  for (let start = 0; start < templates.length; start += BATCH)
    found.push(...(await differences(templates.slice(start, start + BATCH))));
  found.sort((a, b) => a.text.length - b.text.length);
  expect(found.slice(0, 3), `${found.length} cases differ`).toEqual([]);
});
