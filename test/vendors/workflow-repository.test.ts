import { expect, onTestFinished, test } from "vitest";
import { loadReplay } from "../../workflow/journal/replay.ts";
import { localRuns } from "../../workflow/journal/source.ts";
import { runWorkflow } from "../../workflow/run-workflow.ts";
import { loadScript } from "../../workflow/scripts/load.ts";
import { leafSpawner } from "../../workflow/spawners/leaf.ts";
import { CACHE, installed, untidyLaptop } from "../support/build.ts";
import { bash, useClaudeLeaves } from "../support/claude-leaf.ts";
import { tempDir } from "../support/files.ts";
import { startReplica } from "../support/replica.ts";
import { serveRepository, shellIn } from "../support/repository.ts";
import { run } from "../support/run.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";
import { withWorkflows } from "../support/workflows.ts";

const local = useClaudeLeaves();

const FILES = { "a.js": "// TODO one\n1\n2\n3\n// TODO two\n", "lib/b.js": "// TODO three\n" };
// Each edit waits for the lock, as Claude Code's own Edit tool would read the file again.
const SCRIPT = `export const meta = { name: "mend", description: "Finds, mends and checks" }
  const schema = { type: "array", items: { type: "string" } }
  const found = await agent("RUN git grep TODO | jq -R . | jq -sc .", { schema })
  await parallel(found.map((finding) => () => {
    const [, file, word] = /(.*):.* (\\w+)/.exec(finding)
    return agent("RUN flock .git/HEAD sed -i 's/TODO " + word + "/done " + word + "/' " + file, { effort: "low" })
  }))
  return { found, changed: await agent("RUN git diff --shortstat") }`;

function runsItsCommand({ prompt, results }) {
  if (results[0]) return results[0].text.trim() || "Done.";
  return { tools: [bash(/RUN (.*)/.exec(prompt)[1])] };
}

function laptopWithPlugin() {
  const { HOME: _, ...env } = claudeEnv(local.model.url, { IS_SANDBOX: "1" });
  const plugin = { ".claude-plugin/plugin.json": { name: "kit" }, "workflows/file.js": SCRIPT };
  return withWorkflows(untidyLaptop({ ...FILES, ...installed({ kit: plugin }) }, env));
}

test("a script that scans a project and edits it gives the same findings and patch on leaves", async () => {
  local.model.script = runsItsCommand;
  const laptop = laptopWithPlugin();
  const sh = shellIn(laptop.project);
  sh("git init -q; git add .; git commit -qm start");
  const here = await laptop.launch("kit:mend", "--full-access").done;
  expect(here.result, here.stderr).toEqual({
    found: ["a.js:// TODO one", "a.js:// TODO two", "lib/b.js:// TODO three"],
    changed: "2 files changed, 3 insertions(+), 3 deletions(-)",
  });

  local.model.requests.length = 0;
  const { store, runtime, sandboxes } = local;
  const { dir, ...revision } = await local.push();
  const resources = [
    { metadata: { name: "a" }, spec: revision, status: { revisions: [revision] } },
  ];
  const replica = await startReplica({
    store,
    runtime,
    resources,
    sandboxes: () => sandboxes(dir),
  });
  onTestFinished(replica.stop);
  const root = tempDir();
  const { state, error } = await runWorkflow({
    script: await loadScript(laptop.path(`${CACHE}/kit/1.1.0/workflows/file.js`), []),
    root,
    harness: "leaf",
    options: { repo: (await serveRepository(FILES)).repoUrl },
    limits: { maxAgents: 5, concurrency: 4, agentTimeoutMs: 100_000 },
    spawners: { leaf: leafSpawner({ client: replica.client, digest: revision.digest }) },
    replay: await loadReplay(localRuns(root), undefined),
    instructionTokens: async () => 0,
    observe() {},
    signal: new AbortController().signal,
  });
  expect(error).toBeUndefined();
  expect(state.result).toEqual(here.result);
  expect(state.patch).toBe(sh("git diff"));
  const edit = local.model.requests.find(({ prompt }) => prompt.includes("RUN flock"));
  expect(edit.body.output_config.effort).toBe("low");
});

test("Claude Code knows a plugin's workflow by the same name", async () => {
  const laptop = laptopWithPlugin();
  local.model.script = ({ prompt, results }) =>
    prompt.includes("START") && results.length === 0
      ? { tools: [{ name: "Workflow", input: { name: "nothing" } }] }
      : results[0].text;
  const how = { cwd: laptop.project, env: laptop.env, input: "START" };
  expect((await run(CLAUDE, ["-p", "--allowedTools=Workflow"], how)).stdout).toContain("kit:mend");
  expect((await laptop.launch("nothing").done).error.message).toContain("kit:mend");
});
