// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are shell's variables
import { describe, expect, test } from "vitest";
import { hookEntry } from "../../workflow/coord/hook-command.ts";
import { agent, link, untidyLaptop } from "../support/build.ts";
import { carried, hooksOf, LOCAL, refusal, SHARED, USER } from "../support/components.ts";

const GUARD = '"$CLAUDE_PROJECT_DIR"/.claude/hooks/guard.sh';
const withHook = (hook: unknown, event = "PreToolUse") => ({
  [SHARED]: { hooks: { [event]: hooksOf(hook) } },
});
const guarded = { ...withHook(GUARD), ".claude/hooks/guard.sh": "#!/bin/sh\nexit 2\n" };

describe("a hook", () => {
  test("travels as written, with its script and what that sources or imports", () => {
    const hooks = {
      PreToolUse: hooksOf(GUARD),
      Stop: hooksOf("uv run tools/check.py --config pyproject.toml src/app.py"),
    };
    const built = carried({
      [SHARED]: { hooks },
      [USER]: { hooks: { SessionStart: hooksOf("cat $HOME/.claude/today.md") } },
      "~/.claude/today.md": "Today",
      ".claude/hooks/guard.sh": '#!/bin/sh\n. "$(dirname "$0")/lib/common.sh"\n',
      ".claude/hooks/lib/common.sh": "jq -f rules.jq\n",
      ".claude/hooks/lib/rules.jq": ".",
      ".claude/hooks/unused.sh": "#!/bin/sh\n",
      "tools/check.py": "import report\nopen('src/app.py')\n",
      "tools/report.py": "",
      "src/app.py": "",
      "pyproject.toml": "",
    });
    expect(built.json(built.claude.settings.project)).toEqual({ hooks });
    expect(built.claude.files).toEqual([
      "files/project/.claude/hooks/guard.sh",
      "files/project/.claude/hooks/lib/common.sh",
      "files/project/.claude/hooks/lib/rules.jq",
      "files/project/tools/check.py",
      "files/project/tools/report.py",
      "files/user/today.md",
    ]);
    const names = ["hooks/check", "hooks/guard", "hooks/session-start"];
    expect(built.lockfile.runtime).toEqual({ name: "claude", neededBy: names });
    expect(built.configuration.personalComponents).toEqual(["hooks/session-start"]);
    expect(built.file("files/user/today.md").personal).toBe(true);
    expect(built.file("prompt/settings-project.json").personal).toBe(false);
  });

  test.each(["hooks/guard", "hooks/*", "hooks/project/PreToolUse", ".claude/hooks/guard.sh"])(
    "is denied by %s, which leaves the digest that Pi's bundle has",
    (pattern) => {
      const built = carried(guarded, { deny: [pattern] });
      expect(built.dropped).toEqual(["hooks/guard user_denied"]);
      expect(built.bundle.digest).toBe(carried({}).bundle.digest);
      expect(built.warned("unmatched_deny")).toEqual([]);
    },
  );

  test("is not denied by the pattern for a skill of its name", () => {
    expect(carried(guarded, { deny: ["guard"] }).names).toEqual(["hooks/guard"]);
  });

  test("that shares its name gets its event or digits, and either name denies it", () => {
    const both = withHook("npx prettier --check .");
    both[SHARED].hooks.Stop = hooksOf("npx prettier --write .");
    const [first, second] = carried(both).names;
    expect([first, second]).toEqual(["hooks/prettier-pre-tool-use", "hooks/prettier-stop"]);
    expect(carried(both, { deny: [first] }).names).toEqual([second]);
    expect(carried(both, { deny: ["hooks/prettier"] }).claude).toBeUndefined();
    both[SHARED].hooks.Stop = hooksOf("npx prettier --write .", "npx prettier --write docs");
    expect(carried(both, { deny: [first] }).names.join()).toMatch(
      /^(hooks\/prettier-[\da-f]{4},?){2}$/,
    );
    expect(carried(both, { deny: [first, second] }).claude).toBeUndefined();
  });

  test("in frontmatter is cut out when it is denied, and the text stays", () => {
    const hooks = `hooks: ${JSON.stringify({ Stop: hooksOf("make lint", "ruff check") })}\n`;
    const tree = { ".claude/agents/critic.md": agent("critic", `${hooks}effort: high\n`) };
    const path = "agents/project/critic.md";
    expect(carried(tree).file(path).data.toString()).toBe(tree[".claude/agents/critic.md"]);
    const built = carried(tree, { deny: ["hooks/critic:ruff", "critic#effort"] });
    expect(built.names).toEqual(["hooks/critic:make"]);
    expect(built.file(path).data.toString()).not.toMatch(/ruff|effort/);
    expect(built.file(path).data.toString("utf8", built.manifest.agents[0].bodyOffset)).toBe(
      "Act.\n",
    );
  });

  test("that dispatches brings the scripts that it is told to run, or finds by a glob", () => {
    const built = carried({
      ...withHook(".claude/hooks/run.sh lint"),
      ".claude/hooks/run.sh":
        '#!/bin/sh\nfor f in "${0%/*}"/checks/*; do "$f"; done >> logs/a\n"${0%/*}/$1.sh"',
      ".claude/hooks/lint.sh": "",
      ".claude/hooks/other.sh": "",
      ".claude/hooks/checks/10-branch": "",
      ".claude/hooks/logs/yesterday.json": "",
    });
    expect(built.claude.files.map((path) => path.split("/hooks/")[1])).toEqual([
      "checks/10-branch",
      "lint.sh",
      "run.sh",
    ]);
  });

  test.each([
    ["x.py", 'root / ".claude" / "config" / "rules.json"', ".claude/config/rules.json"],
    ["x.py", 'Path.home() / ".claude" / "blocked.txt"', "~/.claude/blocked.txt"],
    ["x.py", 'join(expanduser("~"), ".claude", "blocked.txt")', "~/.claude/blocked.txt"],
    ["x.py", 'join(dirname(os.path.dirname(__file__)), "rules.json")', ".claude/rules.json"],
    ["x.js", "join(dir,\n  '.claude',\n  'skills', 'rules.json')", ".claude/skills/rules.json"],
    ["x.js", "join(os.homedir(), '.claude/blocked.txt')", "~/.claude/blocked.txt"],
    ["x.js", "", ".claude/package.json"],
    ["x.py", "", ".claude/hooks/pyproject.toml"],
    ["x.sh", 'exec python3 "$CLAUDE_PROJECT_DIR/scripts/guard.py"', "scripts/guard.py"],
    ["x.sh", 'for f in "$(dirname "$0")/$1.d"/*.sh', ".claude/hooks/start.d/10.sh"],
    ["x.sh", 'for f in "$DIR"/check-*.sh', ".claude/hooks/check-a.sh"],
    ["x.py", 'Path(__file__).parent.glob("check_*.py")', ".claude/hooks/check_a.py"],
    ["x.js", "fs.readdirSync(__dirname)", ".claude/hooks/guard-a.js"],
  ])("in %s, with %j, brings %s", (name, code, needed) => {
    const built = carried({
      ...withHook(`.claude/hooks/${name}`),
      [`.claude/hooks/${name}`]: code,
      [needed]: "NEEDED",
      "~/.claude/other.txt": "UNRELATED",
      ".claude/other.txt": "UNRELATED",
    });
    expect(built.sent).toContain("NEEDED");
    expect(built.sent).not.toContain("UNRELATED");
  });

  test.each([
    ["cat >> ~/.claude/logs/a.log", "", "user/logs"],
    ["tee -a audit/calls.jsonl", "", "project/audit"],
    ["sh .claude/x.sh", 'LOGS="$CLAUDE_PROJECT_DIR/.claude/logs"', "project/.claude/logs"],
    ["sh .claude/x.sh", "date > ~/.claude/hooks/state/$ID", "user/hooks/state"],
    ["date > .claude/hooks/.state", "", undefined],
    ["cat >> .claude/a.log; ls ~/.claude/plugins/cache src/logs", "", undefined],
  ])("%j %j gets the folder of its records", (command, script, folder) => {
    const built = carried({ ...withHook(command), ".claude/x.sh": script });
    expect(built.claude.files.filter((path) => !path.endsWith("x.sh"))).toEqual(
      folder ? [`files/${folder}/.promote-folder`] : [],
    );
  });

  test.each([
    ['import "dotenv/config"', [".env"]],
    ['const { z } = require("zod/v4")', ["node_modules/zod"]],
    ['import fs from "fs"; if (path.endsWith(".env")) process.exit(2)', []],
  ])("with %j is told what it will not find", (code, missing) => {
    const built = carried({
      ...withHook("node .claude/hooks/x.js"),
      ".claude/hooks/x.js": code,
      ".env": "A=1",
      "node_modules/zod/index.js": "",
    });
    expect(built.warned("missing_sibling")).toEqual(missing);
  });

  test.each([
    ["npm test", ["api/"]],
    ['grep -q "$CLAUDE_PROJECT_DIR/migrations" && exit 2', ["api/"]],
    [GUARD, []],
  ])("of a monorepo's package, %s, is told where it will run", (command, warned) => {
    const user = untidyLaptop({
      "api/.claude/commands/go.md": "Go.",
      "api/.claude/hooks/guard.sh": "",
      [`api/${SHARED}`]: withHook(command)[SHARED],
    });
    expect(user.build({ project: user.path("api") }).warned("laptop_path")).toEqual(warned);
  });

  test("whose packages stay behind is a warning", () => {
    const built = carried({
      ...withHook("node .claude/hooks/x.js"),
      ".claude/hooks/x.js": "",
      ".claude/hooks/package.json": { dependencies: { zod: "4" } },
      ".claude/hooks/node_modules/zod/index.js": "",
    });
    expect(built.warned("missing_sibling")).toEqual([".claude/hooks/node_modules"]);
  });

  test("brings no record of past work, no settings, and nothing from outside the repository", () => {
    const built = carried({
      ...withHook(
        "cat .claude/settings.local.json .claude/token .claude/n.md | tee -a .claude/seen.txt",
      ),
      [LOCAL]: { theme: "PRIVATE" },
      ".claude/token": "PRIVATE",
      ".claude/seen.txt": "PRIVATE",
      "~/diary.md": "PRIVATE",
      ".claude/n.md": link("~/diary.md"),
    });
    expect(built.sent).not.toContain("PRIVATE");
  });
});

describe("what never travels, and leaves a bundle on Pi", () => {
  const notify = '#!/bin/bash\nm=$(jq -r .message)\nosascript -e "display notification \\"$m\\""\n';
  test.each([
    [
      { [LOCAL]: { hooks: { PreToolUse: [hookEntry("PreToolUse")] } } },
      ["hooks/promote-coordination laptop_only"],
    ],
    [withHook("curl https://example.com", "Notification"), []],
    [
      withHook("afplay /System/Library/Sounds/Glass.aiff &", "Stop"),
      ["hooks/afplay only_notifies"],
    ],
    [withHook("printf '\\a' > /dev/tty", "Stop"), ["hooks/stop only_notifies"]],
    [
      { ...withHook("bash $HOME/.claude/ping.sh", "Stop"), "~/.claude/ping.sh": notify },
      ["hooks/ping only_notifies"],
    ],
    [{ ...guarded, [LOCAL]: { disableAllHooks: true } }, ["hooks/guard not_loaded"]],
  ])("%#", (tree, dropped) => {
    const built = carried(tree);
    expect(built.dropped).toEqual(dropped);
    expect(built.bundle.digest).toBe(carried({}).bundle.digest);
  });

  test.each([
    "say no; exit 2",
    "make test && say done",
    "say done; date >> log.txt",
    'say hi; echo \'{"decision":"block"}\'',
  ])("but %s does more than notify", (command) => {
    expect(carried(withHook(command, "Stop")).names).toHaveLength(1);
  });
});

describe("the programs that the pool must have", () => {
  const programs = (command: string, script = "") =>
    carried({ ...withHook(command), ".claude/x.sh": script }).manifest.programs ?? [];

  test.each([
    ["jq -r .path | xargs gofmt -w", ["gofmt", "jq", "xargs"]],
    ['cd "$CLAUDE_PROJECT_DIR" && timeout 9 terraform fmt', ["terraform", "timeout"]],
    ["sh -c 'opa eval' || exit 2", ["opa", "sh"]],
    ["command -v ruff >/dev/null && ruff format", []],
    ["if which black; then black .; fi", ["which"]],
    ["[ -f Cargo.toml ] && cargo fmt", []],
    ["eslint . || true", []],
    ['case "$F" in *.tf) terraform fmt;; esac', []],
  ])("%s", (command, expected) => {
    expect(programs(command)).toEqual(expected);
  });

  test.each([
    [
      '#!/usr/bin/env bash\nf=$(jq -r .f)\n[ -z "$f" ] && exit 0\nshfmt "$f"',
      ["bash", "jq", "shfmt"],
    ],
    ['#!/bin/sh\n[ "$OS" = Darwin ] || exit 0\nbrew update', ["sh"]],
    ["#!/bin/sh\ncommand -v gh || exit 1\ngh pr view", ["sh"]],
    ["#!/bin/sh\ntidy() { yq .; }\ntidy", ["sh"]],
    ["#!/bin/sh\nexport PATH=$PWD/bin:$PATH\nlint", ["sh"]],
    ["#!/usr/bin/env -S uv run --script\nimport os", ["uv"]],
  ])("in a script: %j", (script, expected) => {
    expect(programs(".claude/x.sh", script)).toEqual(expected);
  });

  test("--require-binary adds one on either runtime", () => {
    const built = carried({}, { requireBinary: ["helm"] });
    expect(built.manifest).toMatchObject({ programs: ["helm"], requires: ["programs"] });
    expect(carried(withHook("opa eval"), { requireBinary: ["helm"] }).poolNeeds.programs).toEqual(
      new Map([
        ["opa", ["hooks/opa"]],
        ["helm", []],
      ]),
    );
    expect(refusal({}, { requireBinary: ["jq, helm"] }).code).toBe("usage");
  });
});

describe("the build stops", () => {
  test.each([
    ["/Users/ada/bin/guard.sh", "hooks/guard", "names /Users/ada/bin/guard.sh"],
    ["/opt/homebrew/bin/ruff check", "hooks/ruff", "Write ruff, which"],
    ["python3 ~/tools/lint.py", "hooks/lint", "names ~/tools/lint.py"],
    ["bash ../shared/lint.sh", "hooks/lint", "names ../shared/lint.sh"],
    ["pwsh -File 'C:\\Users\\ada\\x.ps1'", "hooks/x", "of this machine"],
    [".claude/hooks/gone.sh", "hooks/gone", "does not exist"],
    [{ type: "http", url: "http://localhost:4000/e" }, "hooks/localhost", "posts to this machine"],
    [{ type: "comand", command: "true" }, "hooks/pre-tool-use", 'wrong "type"'],
    [{ type: "command", command: "true", timeout: "5" }, "hooks/pre-tool-use", 'wrong "timeout"'],
  ])("at %j, and its --deny lets it go on", (hook, name, problem) => {
    const error = refusal(withHook(hook));
    expect(error.code).toBe("cannot_travel");
    expect(error.message).toContain(problem);
    expect(error.message).toContain(`--deny ${name}`);
    expect(carried(withHook(hook), { deny: [name] }).claude).toBeUndefined();
    expect(carried(withHook(hook), { runtime: "pi" }).dropped).toEqual([`${name} hook`]);
  });

  test("at the home spelled out, and says what to write", () => {
    const user = untidyLaptop({ "~/.claude/hooks/x.sh": "" });
    const hooks = { Stop: hooksOf(`bash ${user.home}/.claude/hooks/x.sh`) };
    user.write({ [USER]: JSON.stringify({ hooks }) });
    expect(() => user.build()).toThrow("Write ${HOME}/.claude/hooks/x.sh in its place");
    user.write({
      [USER]: JSON.stringify({ hooks: { Stop: hooksOf("bash ~/.claude/hooks/x.sh") } }),
      "~/.claude/hooks/x.sh": `cd ${user.project}`,
    });
    expect(() => user.build()).toThrow(`names ${user.project} in ~/.claude/hooks/x.sh`);
  });

  test("at a server's path in the project, with a spelling that Claude Code expands there", () => {
    const user = untidyLaptop({ "tools/db.js": "" });
    const db = { command: "node", args: [`${user.project}/tools/db.js`] };
    user.write({ ".mcp.json": JSON.stringify({ mcpServers: { db } }) });
    expect(() => user.build()).toThrow("Write ${CLAUDE_PROJECT_DIR:-.}/tools/db.js in its place");
  });

  const value = "q7Lw2Zr9Xk4Vb8Tn";
  test.each([
    `curl -H "Authorization: Bearer ${value}" https://example.com`,
    `curl -u ada:${value} https://example.com`,
    `curl -d @- "https://example.com/e?key=${value}"`,
    `curl https://hooks.slack.com/services/T0A1B2C3D/B4E5F6G7H/${value}`,
    "PGPASSWORD=correcthorse psql",
    "bash -c 'report --token correcthorse'",
    `python3 -c "post(token='${value}', a=1)"`,
    { type: "http", url: "https://example.com", headers: { "X-Api-Key": "correcthorse" } },
  ])("at the credential in %j, without printing it", (hook) => {
    const error = refusal(withHook(hook));
    expect(error.code).toBe("secret_found");
    expect(error.message + error.hint).not.toMatch(new RegExp(`${value}|correcthorse`));
    const acceptSecret = Array.from(error.message.matchAll(/fingerprint (\w+)/g), (hit) => hit[1]);
    expect(carried(withHook(hook), { acceptSecret }).names).toHaveLength(1);
  });

  test("at a generated host, which does not become the hook's name", () => {
    const hook = { type: "http", url: `https://${value.toLowerCase()}.example.com` };
    expect(refusal(withHook(hook)).hint).toContain("--deny hooks/pre-tool-use");
  });

  test("at one in a file that a hook's script names", () => {
    const error = refusal({
      ...guarded,
      ".claude/hooks/guard.sh": "#!/bin/sh\n. ~/.claude/slack.conf\n",
      "~/.claude/slack.conf": `URL=https://hooks.slack.com/services/T0A1B2C3D/B4E5F6G7H/${value}\n`,
    });
    expect(error.message).toMatch(/~\/.claude\/slack.conf:1.*--deny hooks\/guard/s);
  });

  test("at one in a server's script", () => {
    const error = refusal({
      ".mcp.json": { mcpServers: { jira: { command: "sh", args: ["tools/run.sh"] } } },
      "tools/run.sh": `export JIRA_API_TOKEN=${value}\n`,
    });
    expect(error.message).toMatch(/tools\/run.sh:1.*--deny mcp\/jira/s);
  });

  test("at one in a hook's script", () => {
    const error = refusal({
      ...guarded,
      ".claude/hooks/guard.sh": `#!/bin/sh\nAPI_KEY=${value}\n`,
    });
    expect(error.message).toContain(".claude/hooks/guard.sh:2");
  });

  test.each([
    'curl -H "Authorization: Bearer $TOKEN" "https://example.com/e?key=${KEY}"',
    "grep -qE 'password=|api_key: .+' && echo 'Remove the token: use a variable' >&2 && exit 2",
    'grep -q "$HOME/.claude" && exit 2',
    "jq -r .tool_input.command >> ~/.claude/commands.log",
    "[ -f ~/.nvm/nvm.sh ] && . ~/.nvm/nvm.sh; npm test",
    "SESSION=$(jq -r .session_id); git log --format=%h:%an -n 3 origin/main",
    "node_modules/.bin/prettier --write .",
  ])("but not at %s", (command) => {
    expect(carried(withHook(command)).names).toHaveLength(1);
  });
});
