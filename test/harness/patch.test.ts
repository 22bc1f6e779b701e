import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { tempDir, writeTree } from "../support/files.ts";
import { startGitServer } from "../support/git-server.ts";
import { localSandboxes, useLocalLeaves } from "../support/local-leaf.ts";
import { bash, orders, outputsOf } from "../support/scripts.ts";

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
