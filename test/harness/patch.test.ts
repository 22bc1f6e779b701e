import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { tempDir, writeTree } from "../support/files.ts";
import { startGitServer } from "../support/git-server.ts";
import { localSandboxes, useLocalLeaves } from "../support/local-leaf.ts";
import { bash, call, orders, outputsOf } from "../support/scripts.ts";

const local = useLocalLeaves();
const on = localSandboxes({ PROMOTE_SECRET_STAGE: "production" });

/** Runs a leaf on a repository that holds `files`. */
async function change(files: Record<string, string | Buffer>, ...calls: object[]) {
  const cwd = tempDir();
  const git = (args: string, input?: string) =>
    execFileSync("git", args.split(" "), { cwd, input, encoding: "utf8", stdio: "pipe" });
  writeTree(cwd, files);
  git("init");
  git("add .");
  git("-c user.name=test -c user.email=test@example.com commit -m start");
  const { url } = await startGitServer(cwd, undefined, { listen: "127.0.0.1", name: "127.0.0.1" });
  const result = await local.run({ repoUrl: `${url}/.git`, prompt: orders(...calls) }, { on });
  return { result, git };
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

test.each([
  ["beside it", edit("\na\n", "\nA\n")],
  ["on its line", edit("stage", "tier")],
  ["in Latin-1", bash("printf '\\351 %s' $PROMOTE_SECRET_STAGE >new")],
])("a change %s fails by name, and keeps the answer", async (_, tool) => {
  const { result } = await change(settings, tool);
  expect(result).toMatchObject({ reason: "checkout_failed", text: expect.stringMatching(/./) });
  expect(result.message).toContain("Secrets");
  expect(JSON.stringify(result)).not.toContain("production");
});

test("a value that a leaf adds is masked, with a notice", async () => {
  const { result } = await change(settings, bash("echo key=$PROMOTE_SECRET_STAGE >new"));
  expect(result.patch).toContain("+key=[masked]");
  expect(result.events.at(-1).message).toContain("The patch adds [masked]");
});

test("a mask is not written over a value", async () => {
  const write = call("write", { path: "env", content: "stage=[masked]\n" });
  const { result } = await change(settings, write, edit("c\n", "[masked]\n"));
  expect(outputsOf(result)).toEqual(Array(2).fill(expect.stringContaining("nothing was written")));
  expect(result.patch).toBe("");
});
