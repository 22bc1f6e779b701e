import { describe, expect, test } from "vitest";
import { envelopeSchema } from "../../core/leaf/envelope.ts";
import { writeTree } from "../support/files.ts";
import { useLocalLeaves } from "../support/local-leaf.ts";
import { serveRepository } from "../support/repository.ts";
import { call, orders } from "../support/scripts.ts";

const local = useLocalLeaves();

/** The words in capitals that the model had at first, and those that it had in the end. */
async function marksSeen(fields: object, laptop?: object) {
  local.model.requests.length = 0;
  const bundle = laptop && (await local.pushBuilt(laptop));
  const prompt = orders(call("read", { path: "api/a.ts" }));
  const result = await local.run({ prompt, ...fields }, { bundle });
  expect(result.status, result.message).toBe("responded");
  const [first, last] = local.model.requests.map(
    ({ body }) => JSON.stringify(body).match(/(MAIN|BUNDLE|PR)_[A-Z]+/g) ?? [],
  );
  return { first, later: last.filter((mark) => !first.includes(mark)) };
}

describe("a repository's instruction files", () => {
  const main = {
    "CLAUDE.md": "MAIN_TOP @docs/style.md, and ask @alice about @docs",
    "AGENTS.md": "MAIN_UNUSED",
    "docs/style.md": "MAIN_STYLE @more\\ notes.md",
    "docs/more notes.md": "MAIN_MORE",
    ".claude/rules/all.md": "\ufeffMAIN_RULE\r\n",
    ".claude/rules/web.md": "---\r\npaths: [web/**]\r\n---\r\nMAIN_WEB",
    "api/CLAUDE.md": "MAIN_API",
    "api/a.ts": "export {};",
    "node_modules/x/CLAUDE.md": "MAIN_DEPENDENCY",
  };
  const laptop = { "CLAUDE.md": "BUNDLE_TOP @mine.md", "mine.md": "BUNDLE_IMPORT" };

  test("load as the default branch has them, whatever the checkout's ref", async () => {
    const { repoUrl, dir, sh } = await serveRepository(main);
    sh("git checkout -b pr");
    writeTree(dir, {
      "CLAUDE.md": "PR_TOP",
      "docs/style.md": "PR_STYLE",
      "CLAUDE.local.md": "PR_NEW",
    });
    sh("git add .; git commit -m pr; git tag origin/HEAD; git checkout main");
    for (const ref of ["pr", "main"]) {
      expect(await marksSeen({ repoUrl, ref }), ref).toEqual({
        first: ["MAIN_TOP", "MAIN_STYLE", "MAIN_MORE", "MAIN_RULE"],
        later: ["MAIN_API"],
      });
    }
  });

  test("give way to the bundle's of the same path, unless the envelope lets them win", async () => {
    const { repoUrl } = await serveRepository(main);
    expect(await marksSeen({ repoUrl }, laptop)).toEqual({
      first: ["BUNDLE_TOP", "BUNDLE_IMPORT", "MAIN_RULE"],
      later: ["MAIN_API"],
    });
    expect(await marksSeen({ repoUrl, repoInstructions: true }, laptop)).toEqual({
      first: ["MAIN_TOP", "MAIN_STYLE", "MAIN_MORE", "MAIN_RULE"],
      later: ["MAIN_API"],
    });
  });

  test("may be links within the repository, and reach nothing outside it", async () => {
    const outside = writeTree(local.sandboxes().dir, { "x.md": "PR_OUTSIDE" });
    const { repoUrl, sh } = await serveRepository({
      "AGENTS.md": `MAIN_AGENTS @${outside}/x.md @../x.md @~/.gitconfig`,
      "api/a.ts": "export {};",
    });
    sh(
      `ln -s AGENTS.md CLAUDE.md; ln -s ${outside}/x.md CLAUDE.local.md; ln -s gone api/CLAUDE.md`,
    );
    sh("git add .; git commit -m links");
    expect(await marksSeen({ repoUrl })).toEqual({ first: ["MAIN_AGENTS"], later: [] });
  });

  test("fail the leaf, and are not cut, when they pass the limit", async () => {
    const { repoUrl } = await serveRepository({ "api/CLAUDE.md": "x".repeat(17 * 1024 * 1024) });
    expect(await local.run({ prompt: "Hello", repoUrl })).toMatchObject({
      reason: "checkout_failed",
      message: expect.stringContaining("pass 16 MiB"),
    });
  });

  test("cannot be asked for without a repository", () => {
    const envelope = { sessionId: "a", kind: "prompt", prompt: "Hello", repoInstructions: true };
    expect(envelopeSchema.safeParse(envelope).error.message).toContain("needs repoUrl");
  });
});
