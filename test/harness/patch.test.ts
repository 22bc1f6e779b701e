import { expect, test } from "vitest";
import { localSandboxes, useLocalLeaves } from "../support/local-leaf.ts";
import { serveRepository } from "../support/repository.ts";
import { bash, call, orders, outputsOf } from "../support/scripts.ts";

const local = useLocalLeaves();
const on = localSandboxes({ STAGE: "production", PROMOTE_SECRET_FROM0_STAGE: "production" });

/** Runs a leaf on a repository that holds `files`. */
async function change(files: Record<string, string | Buffer>, ...calls: object[]) {
  const { repoUrl, git } = await serve(files);
  return { result: await local.run({ repoUrl, prompt: orders(...calls) }, { on }), git };
}

async function serve(files: Record<string, string | Buffer>) {
  const { repoUrl, sh } = await serveRepository(files);
  return { repoUrl, git: (args: string, input?: string) => sh(`git ${args}`, input) };
}

test.each([
  ["yes | head -c 9000000 >big", "over the limit"],
  ["echo broken >.git/index", "Cannot make the patch"],
])("the answer is kept when %j leaves no patch", async (script, message) => {
  const { result } = await change({ a: "a\n" }, bash(`${script}; echo done`));
  expect(result).toMatchObject({ status: "failed", reason: "checkout_failed" });
  expect(result.message).toContain(message);
  expect(outputsOf({ ...result, status: "responded" })).toEqual(["done\n"]);
});

const settings = { env: "stage=production\na\nb\nc\n" };
const edit = (oldText: string, newText: string) =>
  call("edit", { path: "env", edits: [{ oldText, newText }] });

test("a patch near a Secret's value applies, and does not show it", async () => {
  const { result, git } = await change(settings, edit("b\n", "B\n"));
  expect(JSON.stringify(result)).not.toContain("production");
  git("apply --index", result.patch);
  expect(git("show :env")).toBe("stage=production\na\nB\nc\n");
});

const binary = Buffer.from(`\0${"padding ".repeat(100)}production\n`);

test.each([
  ["beside it", "env", edit("\na\n", "\nA\n")],
  ["on its line", "env", edit("stage", "tier")],
  ["that adds it", "a b", bash("echo key=$STAGE >'a b'")],
  ["in Latin-1", "new", bash("printf '\\351 %s' $STAGE >new")],
  ["in a new binary file", "new", bash("printf '\\0\\377%s\\1' $STAGE >new")],
  ["in UTF-16", "new", bash("echo $STAGE | iconv -t UTF-16 >new")],
  ["that takes it out of a binary file", "old.db", bash("printf '\\0' >old.db")],
  ["that deletes a binary file with it", "old.db", bash("rm old.db")],
])("a change %s fails by name, and keeps the answer and the other files", async (_, path, tool) => {
  const others = bash("echo fine >a.txt; printf '\\0\\1' >b.bin; printf '\\351\\n' >z.txt");
  const { result, git } = await change({ ...settings, "old.db": binary }, tool, others);
  expect(result).toMatchObject({ reason: "checkout_failed", text: expect.stringMatching(/./) });
  expect(result.message).toContain(`withheld: ${path} would show the value of STAGE. `);
  expect(result.patch).toBeUndefined();
  expect(JSON.stringify(result)).not.toContain("production");
  git("apply --index", result.partialPatch);
  expect(git("status --short")).toBe("A  a.txt\nA  b.bin\nA  z.txt\n");
});

test("a file in another encoding does not bring the others along whole", async () => {
  const { result } = await change(settings, edit("c\n", "C\n"), bash("printf '\\351' >latin"));
  expect(result.patch).toContain("\n b\n-c\n+C\n");
  expect(result.patch.match(/GIT binary patch/g)).toHaveLength(1);
});

test("a mask that the model copies is refused, but the word itself can be written", async () => {
  const write = call("write", { path: "copy", content: "stage=[masked]\n" });
  expect((await change(settings, write)).result.patch).toContain("+stage=[masked]");

  const { result } = await change(settings, bash("cat env"), write, bash("echo '[masked]' >new"));
  expect(result.text).toContain("nothing was written to");
  expect(result).toMatchObject({ reason: "checkout_failed", partialPatch: undefined });
  expect(result.message).toContain("withheld: new has [masked] for a value. ");
});

test.each([
  ["max_turns", { maxTurns: 1 }],
  ["timed_out", { timeoutSeconds: 3 }],
])("a leaf that ends as %s keeps its changes, apart from `patch`", async (reason, limit) => {
  const { repoUrl } = await serve(settings);
  const prompt = orders(bash("echo half >new; echo $STAGE >key"), bash("sleep 600"));
  const result = await local.run({ repoUrl, prompt, ...limit }, { on });
  expect(result).toMatchObject({ reason, partialPatch: expect.stringContaining("+half") });
  expect(result.patch).toBeUndefined();
  expect(JSON.stringify(result)).not.toContain("production");
});

test("a mask is not written over a value", async () => {
  const write = call("write", { path: "env", content: "stage=[masked]\n" });
  const { result } = await change(settings, write, edit("c\n", "[masked]\n"));
  expect(outputsOf(result)).toEqual(Array(2).fill(expect.stringContaining("nothing was written")));
  expect(result.patch).toBe("");
});

const onBranch = (name: string, script: string) =>
  `git checkout -qb ${name} main; ${script}; git add -A; git commit -qm "Reach $STAGE"; git checkout -q main`;

test("other work comes back, unless it was pushed", async () => {
  const { result, git } = await change(
    settings,
    bash(`${onBranch("pushed", "echo >pushed")}; git push -q origin pushed`),
    bash(`${onBranch("kept", "echo >kept")}; git init -q app; echo >app/new`),
  );
  expect(result).toMatchObject({
    status: "responded",
    otherWork: [{ kind: "branch", name: "kept", commits: [{ message: "Reach [masked]" }] }],
  });
  git("apply --index", result.patch + result.otherWork[0].patch);
  expect(git("status --short")).toBe("A  app/new\nA  kept\n");
});

test("a Secret's value is withheld from other work as it is from the patch", async () => {
  const { result } = await change(
    settings,
    bash(onBranch("$STAGE", "echo $STAGE >key; echo >fine")),
    bash("git clone -q . copy; printf '\\0%s' $STAGE >copy/key.bin"),
  );
  expect(result.reason).toBe("checkout_failed");
  expect(result.message).toContain(
    "in repository copy, key.bin would show the value of STAGE; in branch [masked], key would show",
  );
  expect(result.otherWork.map(({ patch }) => patch.match(/^diff.*/gm))).toEqual([
    null,
    ["diff --git a/fine b/fine"],
  ]);
  expect(JSON.stringify(result)).not.toContain("production");
});

test("a leaf that is cut short keeps its other work too", async () => {
  const { repoUrl } = await serve(settings);
  const prompt = orders(bash("echo half >>env; git stash -q"), bash(":"));
  const result = await local.run({ repoUrl, prompt, maxTurns: 2 });
  expect(result).toMatchObject({ reason: "max_turns", otherWork: [{ kind: "stash" }] });
});
