import { spawnSync } from "node:child_process";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { substitutionFor } from "../../core/claude/arguments.ts";
import { refusePastedSyntax } from "../../core/claude/shell/pasted-arguments.ts";
import { tempDir } from "../support/files.ts";

const DOCUMENT = "cat <<'END'\n$ARGUMENTS\nEND";

function isAccepted(command: string, typed: string): boolean {
  try {
    refusePastedSyntax(command, substitutionFor(typed));
    return true;
  } catch {
    return false;
  }
}

test.each([
  ["gh pr view $ARGUMENTS", "12 --repo acme/api"],
  ["gh pr view $0", "https://example.test/pull/7?tab=files#top"],
  ["grep $ARGUMENTS", "'a; b' \"it's\""],
  ['echo "$ARGUMENTS"', "It's #12; fix (all) of it & more\nplease"],
  ["echo '$ARGUMENTS'", 'It costs $5, "net"'],
  [DOCUMENT, "Anything $(at all)\n'goes' \"here\""],
  ["git status", "$(unused); `too`"],
])("%j takes %j", (command, typed) => {
  expect(isAccepted(command, typed)).toBe(true);
});

test.each([
  ["gh pr view $ARGUMENTS", "12; uname"],
  ["gh pr view $ARGUMENTS", "#12"],
  ["ls $0", "*"],
  ["NAME=$ARGUMENTS; echo", "a uname"],
  ['echo "$ARGUMENTS"', "$HOME"],
  ["echo '$ARGUMENTS'", "it's"],
  ["true # $ARGUMENTS", "a\nuname"],
  ["cat <<END\n$ARGUMENTS\nEND", "a\nEND\nuname"],
  [DOCUMENT, "a\nEND\nuname"],
  [DOCUMENT, "```"],
  ['sh -c "echo $ARGUMENTS"', "a; uname"],
])("%j refuses %j", (command, typed) => {
  expect(isAccepted(command, typed)).toBe(false);
});

test("no argument that is accepted runs a command or makes a file, once it is pasted", async () => {
  const commands = fc.constantFrom(
    "echo $ARGUMENTS",
    "echo $0 $1",
    'echo "$0" "$1"',
    "echo '$ARGUMENTS' done",
    "echo $'$ARGUMENTS'",
    'echo "$(echo $ARGUMENTS)"',
    `echo "\${UNSET:-$ARGUMENTS}"`,
    'echo "$$ARGUMENTS"',
    "X=$0 true",
    "X=$ARGUMENTS; echo",
    "echo # $ARGUMENTS",
    "cat <<END\n$ARGUMENTS\nEND",
    DOCUMENT,
  );
  const pieces = [..."'\"\\;#$(){}&|>\n ", "END", "touch x", " touch x", ">x", "(touch x)", "a"];
  const typed = fc.array(fc.constantFrom(...pieces), { maxLength: 5 }).map((all) => all.join(""));
  const cwd = tempDir();
  await fc.assert(
    fc.property(commands, typed, (command, text) => {
      fc.pre(isAccepted(command, text));
      const pasted = substitutionFor(text).apply(command, (value) => value.text);
      spawnSync("bash", ["-c", pasted], { cwd, env: { PATH: "/usr/bin:/bin" }, stdio: "ignore" });
      const made = readdirSync(cwd);
      for (const name of made) rmSync(join(cwd, name));
      expect(made).toEqual([]);
    }),
    { numRuns: 200 },
  );
});
