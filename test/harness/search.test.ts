import { spawnSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join, matchesGlob } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { tempDir, writeTree } from "../support/files.ts";
import { localSandboxes, useLocalLeaves } from "../support/local-leaf.ts";
import { call, outputsOf } from "../support/scripts.ts";
import { SHELLS } from "../support/shell.ts";

const local = useLocalLeaves();

/** GNU tools have ripgrep if the machine has it, so GNU's grep gets a PATH of its own. */
function gnuWithoutRipgrep() {
  const dir = tempDir();
  const programs =
    "sh bash cat chmod cut find grep head ln ls mkdir mkfifo rm sed setsid sha256sum sleep sort tail test tr wc xargs";
  const found = spawnSync("which", programs.split(" "), { encoding: "utf8" }).stdout.trim();
  for (const path of found.split("\n")) symlinkSync(path, join(dir, path.split("/").at(-1)));
  return dir;
}

describe.each([...SHELLS, ["GNU's grep", gnuWithoutRipgrep()]])("with %s", (_, PATH) => {
  const SECRET = "made-up-pool-token";
  const sandboxes = localSandboxes({ PATH, PROMOTE_SECRET_TOKEN: SECRET });

  /** Makes the calls in one turn. WORK in them is the working directory. */
  async function search(tree, calls: object[], bundle = undefined) {
    const sandbox = sandboxes(bundle?.dir);
    const work = join(sandbox.dir, "work");
    writeTree(work, tree);
    const tools = JSON.parse(JSON.stringify(calls).replaceAll("WORK", work));
    local.model.script = ({ turn, results }) =>
      turn === 0
        ? { tools }
        : JSON.stringify(results.map(({ text, isError }) => (isError ? `ERROR ${text}` : text)));
    return outputsOf(await local.run({ prompt: "Go." }, { bundle, on: () => sandbox }));
  }

  const FILES = ["a,b.md", "app/[id]/p.js", "src/a.ts", "src/lib/b.ts", "src/lib/c.tsx", "top.ts"];
  const tree = Object.fromEntries(FILES.map((path) => [path, "x\n"]));

  /** `find` and `grep` must both name exactly the expected files. */
  async function expectSelected(cases: [glob: string, path: string, expected: string[]][]) {
    const calls = cases.flatMap(([glob, path]) => [
      call("find", { pattern: glob, path }),
      call("grep", { pattern: "x", glob, path }),
    ]);
    for (const [at, output] of (await search(tree, calls)).entries()) {
      const [glob, path, expected] = cases[Math.floor(at / 2)];
      const files = output.replace("Nothing found.", "").replaceAll(":1:x", "").split("\n");
      expect(files.filter(Boolean).sort(), `${calls[at].name} ${glob} in ${path}`).toEqual(
        expected,
      );
    }
  }

  test("a glob is understood however it is written", async () => {
    const sources = ["src/a.ts", "src/lib/b.ts"];
    const lib = ["src/lib/b.ts", "src/lib/c.tsx"];
    await expectSelected([
      ["./src/**/*.ts", ".", sources],
      ["WORK/src/**/*.ts", ".", sources],
      ["WORK/src/**/*.ts", "app", sources],
      ["~/../work/src/*.ts", ".", ["src/a.ts"]],
      ["../*.ts", "src", ["top.ts"]],
      ["lib/*.ts", "src", ["src/lib/b.ts"]],
      ["src/lib/*.ts", "src", ["src/lib/b.ts"]],
      ["*.ts,*.tsx", "src/lib", lib],
      ["*.ts *.tsx", "src/lib", lib],
      ["{src/lib,app}/**/*.{tsx,js}", ".", ["app/[id]/p.js", "src/lib/c.tsx"]],
      ["src/lib/", ".", lib],
      ["*.ts,!lib", ".", ["src/a.ts", "top.ts"]],
      ["!*.ts", "src", ["src/lib/c.tsx"]],
      ["app/[id]/*", ".", ["app/[id]/p.js"]],
      ["app/\\[id\\]/*", ".", ["app/[id]/p.js"]],
      ["*.js", "app/[id]", ["app/[id]/p.js"]],
      ["a,b.md", ".", ["a,b.md"]],
      ["absent/*.ts", ".", []],
    ]);
  });

  test("generated globs select what Node's own matcher does", async () => {
    const folder = fc.constantFrom("src", "lib", "*", "**", "s?c", "{src,app}", "[!s]*");
    const file = fc.constantFrom("*", "*.ts", "*.ts?", "[ab].*", "**", "*.{js,tsx}");
    const parts = fc.tuple(fc.array(folder, { minLength: 1, maxLength: 2 }), file);
    const globs = (await fc.sample(parts, 20))
      .map((segments) => segments.flat().join("/"))
      // Node lets a last ** stand for nothing, so that src/*/** is also src/a.ts.
      .map((glob) => glob.replace(/\*\*$/, "**/*"));
    await expectSelected(
      globs.map((glob) => [glob, ".", FILES.filter((path) => matchesGlob(path, glob))]),
    );
  });

  test("a long line hides no other match, and shows no part of a secret", async () => {
    const long = `needle ${"y".repeat(475)}${SECRET}${"z".repeat(80_000)}\n`;
    const files = { "a.txt": "needle\n", "m.min.js": long, "z.txt": "needle\n" };
    const [output] = await search(files, [call("grep", { pattern: "needle" })]);
    expect(output.split("\n").sort()).toEqual([
      "a.txt:1:needle",
      expect.stringMatching(/^m\.min\.js:1:needle y+\[masked\.\.\. \[truncated\]$/),
      "z.txt:1:needle",
    ]);
  });

  test("too many results give the first ones, and a notice", async () => {
    const names = Array.from({ length: 3000 }, (_, at) => `src/${"n".repeat(60)}${1000 + at}.ts`);
    const files = Object.fromEntries(["node_modules/a.ts", ...names].map((name) => [name, "x\n"]));
    const outputs = await search(files, [
      call("find", { pattern: "*.ts" }),
      call("find", { pattern: "*.ts", limit: 10_000 }),
      call("grep", { pattern: "x" }),
    ]);
    const [found, all, matched] = outputs.map((output) => output.split("\n"));
    expect(found.slice(0, -1)).toEqual(names.slice(0, 1000));
    for (const lines of [found, all, matched]) {
      expect(lines.at(-1)).toContain(`more than ${lines.length - 1} lines`);
    }
  });

  test("a search that went wrong is never taken for one that found nothing", async () => {
    const outputs = await search({ a: "7\n" }, [
      call("grep", { pattern: "(" }),
      call("grep", { pattern: "x", path: "absent" }),
      call("find", { pattern: "*", path: "absent" }),
      call("grep", { pattern: "\\d" }),
    ]);
    expect(outputs).toEqual([
      expect.stringMatching(/^ERROR .*reported/),
      expect.stringMatching(/^ERROR There is no/),
      expect.stringMatching(/^ERROR There is no/),
      expect.stringMatching(/^a:1:7$|POSIX syntax/),
    ]);
  });

  test("what git ignores, and the bundle behind its links, can be found", async () => {
    const bundle = await local.push({ "skills/a/SKILL.md": "needle\n" });
    const files = { ".git/HEAD": "", ".gitignore": "dist\n", "dist/a.js": "needle\n" };
    const outputs = await search(
      files,
      [
        call("find", { pattern: "*.js" }),
        call("grep", { pattern: "needle", glob: "dist/*.js" }),
        call("find", { pattern: "~/.claude/**/SKILL.md" }),
        call("grep", { pattern: "needle", path: "~/.claude" }),
      ],
      bundle,
    );
    expect(outputs).toEqual([
      "dist/a.js",
      "dist/a.js:1:needle",
      expect.stringMatching(/^\S+\/home\/\.claude\/skills\/a\/SKILL\.md$/),
      expect.stringMatching(/^\S+\/SKILL\.md:1:needle$/),
    ]);
  });
});
