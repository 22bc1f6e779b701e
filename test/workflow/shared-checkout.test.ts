import * as fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { loadReplay } from "../../workflow/journal/replay.ts";
import { localRuns } from "../../workflow/journal/source.ts";
import { runWorkflow } from "../../workflow/run-workflow.ts";
import { leafSpawner } from "../../workflow/spawners/leaf.ts";
import { fakeRuntime } from "../support/fake-runtime.ts";
import { tempDir } from "../support/files.ts";
import { localSandboxes } from "../support/local-leaf.ts";
import { useRedis } from "../support/redis.ts";
import { startReplica } from "../support/replica.ts";
import { serveRepository, shellIn } from "../support/repository.ts";

const store = useRedis();
const runtime = fakeRuntime();
const LINES = Array.from({ length: 30 }, (_, at) => `line ${at + 1}\n`).join("");
const FILES = { "a.txt": LINES, "é b.txt": LINES, "old/c.txt": "c\n", ".gitignore": "*.log\n" };
let replica: Awaited<ReturnType<typeof startReplica>>;

beforeAll(async () => {
  replica = await startReplica({ store, runtime, sandboxes: localSandboxes() });
});
afterAll(() => replica.stop());

/** Each agent is a shell command. */
async function runOn(
  repo: string,
  run,
  { root = tempDir(), resumeFrom = undefined, ref = undefined } = {},
) {
  runtime.turns.length = 0;
  const outcome = await runWorkflow({
    script: { name: "test", path: "test.js", expectsProject: true, run },
    root,
    harness: "leaf",
    options: { repo, ref },
    limits: { maxAgents: 50, concurrency: 10, agentTimeoutMs: 100_000 },
    spawners: { leaf: leafSpawner({ client: replica.client }) },
    replay: await loadReplay(localRuns(root), resumeFrom),
    instructionTokens: async () => 0,
    observe() {},
    signal: new AbortController().signal,
  });
  return { ...outcome, root };
}

const together = ({ agent, parallel }, commands: string[]) =>
  parallel(commands.map((command, at) => () => agent(`$ ${command}`, { label: `edit ${at}` })));

/** What one folder holds after all the commands, as the patch that a leaf would give. */
function inOneFolder(dir: string, commands: string[]) {
  const sh = shellIn(tempDir());
  sh(`git clone -q '${dir}' .; ${commands.join("; ")}; git add --all`);
  return sh("git diff-tree --binary HEAD $(git write-tree)");
}

test("agents start from the changes of those that have finished, and the run gives one patch", async () => {
  const { repoUrl, dir } = await serveRepository(FILES);
  const first = [
    "sed -i 2s/line/top/ a.txt",
    "sed -i 20s/line/bottom/ a.txt && chmod +x 'é b.txt'",
    "sed -i 5s/line/other/ 'é b.txt'",
    "printf '\\0\\1' >new.bin && echo kept >x.log && git add -f x.log",
  ];
  const second = ["rm -r old && echo file >old && printf '\\2' >>new.bin", "rm 'é b.txt'"];
  const { state, error } = await runOn(repoUrl, async (context) => {
    await together(context, first);
    const seen = await context.agent("$ git diff --name-only -z");
    const apart = await context.agent("$ git status -s; echo mine >w", { isolation: "worktree" });
    await together(context, second);
    return [seen, apart];
  });
  expect(error).toBeUndefined();
  expect(state.result).toEqual(["a.txt\0new.bin\0x.log\0é b.txt\0", ""]);
  expect(state.patch).toBe(inOneFolder(dir, [...first, ...second]));
  expect(state.logs.at(-1).message).toContain("#6 had a checkout of its own");
});

test("a conflict fails the later agent by name, and a resume does it again on the same commit", async () => {
  const { repoUrl, dir, sh } = await serveRepository(FILES);
  const edits = ["sed -i '2s/$/ ok/' a.txt", "sed -i '2s/^/ok /' a.txt"];
  const check = "$ sed -n 2p a.txt";
  const script = (context) => together(context, edits).then(() => context.agent(check));
  const { state, error, root } = await runOn(repoUrl, script);
  const [winner, loser] = state.endOrder.map((number) => state.agents[number - 1]);
  expect(error).toMatchObject({ code: "changes_conflict" });
  expect(loser.error.message).toBe(
    `#${loser.agent} "${loser.label}" conflicts with #${winner.agent} "${winner.label}". Two patches change the same lines of a.txt.`,
  );
  expect(loser.patch).toContain("ok");
  expect(state.patch).toBe(winner.patch);

  const expected = inOneFolder(dir, edits);
  sh("echo moved >a.txt; git commit -qam moved");
  const resumed = await runOn(repoUrl, script, { root, resumeFrom: "last" });
  expect(resumed.error).toBeUndefined();
  expect(runtime.turns).toEqual([loser.prompt, check]);
  expect(resumed.state.result).toBe("ok line 2 ok\n");
  expect(resumed.state.patch).toBe(expected);
});

test.each([
  ["a file and a folder of one name", ["echo a >x", "mkdir x && echo b >x/y"]],
  ["two new files of one name", ["echo a >x", "echo b >x"]],
  ["an edit and a deletion", ["echo more >>a.txt", "rm a.txt"]],
])("%s conflict", async (_, edits) => {
  const { repoUrl } = await serveRepository(FILES);
  const { state, error } = await runOn(repoUrl, (context) => together(context, edits));
  expect(error).toMatchObject({ code: "changes_conflict" });
  expect(state.patch).toBe(state.agents[state.endOrder[0] - 1].patch);
});

const REFUSED = { schema: { type: "integer" }, maxAttempts: 1 };

test("a run whose patch lacks the changes of a failed agent gives that patch, and fails", async () => {
  const { repoUrl } = await serveRepository(FILES);
  const { state, error } = await runOn(repoUrl, async ({ agent }) => {
    await agent("$ echo kept >kept");
    await agent("$ echo lost >lost; exit", REFUSED).catch(() => {});
  });
  expect(error).toMatchObject({ code: "agents_failed", message: expect.stringContaining("#2") });
  expect(state.patch.match(/^diff .*/gm)).toEqual(["diff --git a/kept b/kept"]);
  expect(state.agents[1].patch).toContain("+lost");
});

test("an agent that fails having changed nothing is only counted", async () => {
  const { repoUrl } = await serveRepository(FILES);
  const { state, error } = await runOn(repoUrl, async ({ agent }) => {
    await agent("$ echo kept >kept");
    await agent("$ echo words", REFUSED).catch(() => {});
  });
  expect(error).toBeUndefined();
  expect(state.logs.at(-1).message).toMatch(/^1 of 2 agents failed/);
});

test("a ref that is not there fails the run before any agent", async () => {
  const { repoUrl } = await serveRepository(FILES);
  const { error } = await runOn(repoUrl, ({ agent }) => agent("$ true"), { ref: "nope" });
  expect(error).toMatchObject({
    code: "checkout_failed",
    message: expect.stringContaining("nope"),
  });
  expect(runtime.turns).toEqual([]);
});

test("edits to different lines give what one folder would, in any order", async () => {
  const { repoUrl, dir } = await serveRepository(FILES);
  const edit = fc.tuple(fc.constantFrom("a.txt", "é b.txt"), fc.constantFrom(1, 3, 5, 15, 30));
  const edits = fc.uniqueArray(edit, { selector: String, minLength: 3, maxLength: 5 });
  const property = fc.asyncProperty(edits, fc.nat(3), async (places, split) => {
    const commands = places.map(([file, line]) => `sed -i 's/^line ${line}$/&!\\nnew/' '${file}'`);
    const { state, error } = await runOn(repoUrl, async (context) => {
      await together(context, commands.slice(0, split));
      await together(context, commands.slice(split));
    });
    expect(error).toBeUndefined();
    expect(state.patch).toBe(inOneFolder(dir, commands));
  });
  await fc.assert(property, { numRuns: 4 });
});
