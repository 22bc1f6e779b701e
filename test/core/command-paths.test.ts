// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are shell's variables
import { expect, test } from "vitest";
import { pathsInArguments, pathsInCommand } from "../../core/claude/command-paths.ts";

const shown = (paths) => paths.map(({ root, rest, use }) => `${use} ${root}:${rest}`).join(", ");

test.each([
  ["$CLAUDE_PROJECT_DIR/.claude/hooks/x.sh", "run project:.claude/hooks/x.sh"],
  ['"$CLAUDE_PROJECT_DIR"/.claude/hooks/x.sh', "run project:.claude/hooks/x.sh"],
  ['python3 -u "${CLAUDE_PROJECT_DIR:-.}/my hooks/x.py" a', "run project:my hooks/x.py"],
  ['bash "$(git rev-parse --show-toplevel)/x.sh"', "run project:x.sh"],
  ["uv run --with httpx .claude/hooks/x.py", "run project:.claude/hooks/x.py"],
  ["timeout 5 npx -y tsx check.ts src/a.ts", "run project:check.ts, named project:src/a.ts"],
  ["npx @scope/tool lib/a.js", "named project:lib/a.js"],
  ["python -m pytest tests/a.py", "named project:tests/a.py"],
  ["sh -c '~/.claude/x.sh >> ~/log'", "run user:x.sh, written home:log"],
  [
    'node "$HOME"/.claude/a.js --config=.claude/c.json',
    "run user:a.js, named project:.claude/c.json",
  ],
  ["${CLAUDE_PLUGIN_ROOT}/hooks/$NAME.sh", "run plugin:hooks"],
  ["cd .claude/hooks && node x.js", "named project:.claude/hooks, run project:.claude/hooks/x.js"],
  ['cd "$CLAUDE_PROJECT_DIR" && ./x.sh', "named project:, run project:x.sh"],
  [
    "uv --directory tools/db run server.py",
    "named project:tools/db, run project:tools/db/server.py",
  ],
  ["uv run --directory=api ruff format", ""],
  ['cd "$DIR" && ./x.sh', ""],
  ["/Users/ada/bin/x", "run absolute:Users/ada/bin/x"],
  ["git diff --stat | curl -d @- https://example.com/a", ""],
])("finds the paths in %s", (command, expected) => {
  expect(shown(pathsInCommand(command))).toBe(expected);
});

test("reads a server's arguments without a shell", () => {
  const words = ["python3", "tools/it's here.py", "--root=${CLAUDE_PROJECT_DIR}"];
  expect(shown(pathsInArguments(words))).toBe("run project:tools/it's here.py, named project:");
});
