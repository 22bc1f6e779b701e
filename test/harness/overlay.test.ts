import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { startGitServer } from "../../scripts/git-server.ts";
import { readTree, tempDir, writeTree } from "../support/files.ts";
import { definition, localSandboxes, useLocalLeaves } from "../support/local-leaf.ts";
import { bash, orders, outputsOf } from "../support/scripts.ts";
import { SHELLS } from "../support/shell.ts";

const local = useLocalLeaves();

const NAMED = {
  "context/project/.claude/scripts/state.sh": "#!/bin/sh\necho our-script",
  "context/project/.claude/templates/the [plan].md": "our-template",
  "context/user/commands/lib/.util": "our-util",
  "context/user/scripts/hello": "#!/bin/sh\necho our-hello",
};
const ENTRY =
  '!`.claude/scripts/state.sh` !`cat .claude/skills/a/data` @".claude/templates/the [plan].md"';
const EXPANDED = /^our-script our-data @.*\n\n<file .*\nour-template\n<\/file>$/;

const push = () =>
  local.push(
    { ...NAMED, "prompts/go.md": ENTRY, "skills/a/SKILL.md": "A", "skills/a/data": "our-data" },
    {
      namedFiles: Object.keys(NAMED),
      commands: [definition("go", "prompts/go.md")],
      skills: [definition("a", "skills/a/SKILL.md", { source: "project" })],
    },
  );

async function serve(files: Record<string, string>, links: Record<string, string> = {}) {
  const cwd = writeTree(tempDir(), { "README.md": "Read me.\n", ...files });
  for (const [path, target] of Object.entries(links)) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    symlinkSync(target, join(cwd, path));
  }
  const identity = "-c user.name=test -c user.email=test@example.com";
  for (const args of ["init", "add -f .", `${identity} commit -m start`]) {
    execFileSync("git", args.split(" "), { cwd, stdio: "pipe" });
  }
  const { url } = await startGitServer(cwd, undefined, { listen: "127.0.0.1", name: "127.0.0.1" });
  return `${url}/.git`;
}

const filesOf = (patch = "") => patch.match(/(?<=^diff --git a\/).*(?= b\/)/gm) ?? [];

describe.each(SHELLS)("with %s", (_, tools) => {
  // BusyBox has no git, and its own programs come first.
  const on = localSandboxes({ PATH: `${tools}:${process.env.PATH}` });

  test("the files that a bundle names are where they were on the laptop", async () => {
    const prompt = orders(
      bash("cd / && $CLAUDE_PROJECT_DIR/.claude/scripts/state.sh && ~/.claude/scripts/hello"),
      bash("cat ~/.claude/commands/lib/.util; ls ~/.claude/commands"),
      bash("realpath .claude/scripts/state.sh"),
    );
    const result = await local.run({ prompt }, { bundle: await push(), on });
    expect(outputsOf(result)).toEqual([
      "our-script\nour-hello\n",
      "our-utilgo.md\nlib\n",
      `${result.dir}/work/.claude/scripts/state.sh\n`,
    ]);
  });

  const outside = writeTree(tempDir(), { "state.sh": "echo theirs" });
  test.each([
    ["nothing there", {}, {}],
    [
      "other files",
      {
        ".claude/scripts/state.sh": "echo theirs",
        ".claude/templates/the [plan].md": "theirs",
        ".claude/skills/a/data": "theirs",
      },
      {},
    ],
    ["a .gitignore that wants them tracked", { ".gitignore": "!/.claude/**\n" }, {}],
    ["links for files", {}, { ".claude/scripts/state.sh": `${outside}/state.sh` }],
    ["links for folders", {}, { ".claude/scripts": outside, ".claude/skills/a": outside }],
    ["a link for .claude", {}, { ".claude": outside }],
    ["a file for .claude", { ".claude": "theirs" }, {}],
    ["a folder for a file", { ".claude/scripts/state.sh/inner": "theirs" }, {}],
  ])("an entry gets the bundle's files, and no patch, if a checkout has %s", async (_, ...repo) => {
    const [repoUrl, bundle] = [await serve(...repo), await push()];
    expect(await local.run({ entry: "go", repoUrl }, { bundle, on })).toMatchObject({
      status: "responded",
      text: expect.stringMatching(EXPANDED),
      patch: "",
      otherWork: undefined,
    });
    expect(readTree(outside)).toEqual({ "state.sh": "echo theirs" });
  });

  test("removing a file that the checkout tracks is work, and cleaning up the others is not", async () => {
    const repoUrl = await serve({ ".claude/scripts/state.sh": "echo theirs" });
    const prompt = orders(bash("git clean -fdxq; rm .claude/scripts/state.sh"));
    const { patch, otherWork } = await local.run({ prompt, repoUrl }, { bundle: await push(), on });
    expect([patch, filesOf(otherWork[0].patch)]).toEqual(["", [".claude/scripts/state.sh"]]);
  });
});

test("a change to the checkout's own file comes back, and one to the bundle's apart from it", async () => {
  const repoUrl = await serve({
    ".claude/scripts/state.sh": "echo theirs",
    ".claude/templates/the [plan].md": "our-template",
  });
  const prompt = orders(
    bash("git status --short; git ls-files -t .claude/scripts"),
    bash("echo more | tee -a .claude/scripts/* .claude/templates/* .claude/new"),
  );
  const result = await local.run({ prompt, repoUrl }, { bundle: await push() });
  expect(outputsOf(result)[0]).toBe("S .claude/scripts/state.sh\n");
  expect(local.model.requests[0].system).toContain("in place of 1 of the repository's");
  expect(filesOf(result.patch)).toEqual([".claude/new", ".claude/templates/the [plan].md"]);
  expect(result.otherWork).toMatchObject([{ kind: "bundle", name: ".claude" }]);
  const script = ".claude/scripts/state.sh";
  const cwd = writeTree(tempDir(), { [script]: NAMED[`context/project/${script}`] });
  execFileSync("git", ["apply"], { cwd, input: result.otherWork[0].patch, stdio: "pipe" });
  expect(readTree(cwd)).toEqual({ [script]: "#!/bin/sh\necho our-scriptmore\n" });
});

test("a new file where a link was comes back apart from the patch", async () => {
  const repoUrl = await serve({}, { ".claude/scripts": "elsewhere" });
  const prompt = orders(
    bash("cd .claude && rm skills/a && mkdir skills/a && touch scripts/new skills/a/SKILL.md"),
  );
  const { otherWork } = await local.run({ prompt, repoUrl }, { bundle: await push() });
  expect(filesOf(otherWork[0].patch)).toEqual([".claude/scripts/new", ".claude/skills/a/SKILL.md"]);
});
