// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Claude Code and the shell expand these
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { installed } from "../support/build.ts";
import { useClaudeLeaves } from "../support/claude-leaf.ts";
import { onBothSides, type Setup } from "../support/parity.ts";
import {
  delegate,
  generatedSetups,
  markdown,
  on,
  read,
  run,
  SERVER,
  trace,
  useSkill,
  write,
} from "../support/parity-setups.ts";
import { call } from "../support/scripts.ts";

const GENERATED = await fc.sample(generatedSetups, { numRuns: Number(process.env.SETUPS ?? 6) });
const local = useClaudeLeaves();

/** Gives what happened in the leaf, so that a test can show that it was not nothing on both sides. */
async function expectParity(setup: Setup) {
  const { laptop, leaf } = await onBothSides(local, setup);
  for (const [index, request] of laptop.requests.entries())
    expect(leaf.requests[index], `request ${index}`).toEqual(request);
  expect(leaf).toEqual(laptop);
  return { ...leaf, text: leaf.requests.flat().join("\n") };
}

const callServer = (name: string) => [
  call("ToolSearch", { query: `select:mcp__${name}__where` }),
  call(`mcp__${name}__where`, {}),
];

// On a laptop, Claude Code loads a subfolder's skills beside its next request, so on a busy machine it
// may list them a request later. A real difference shows in every try.
describe("a leaf behaves as `claude -p` does on the laptop", { retry: 2 }, () => {
  test("with a team's hooks and servers, of which the repository lacks some", async () => {
    const { text, hooks, patch } = await expectParity({
      prompt: "/fix 4711",
      untracked: ["scripts/format.sh", "/.claude/hooks/guard*", "tools"],
      files: {
        "CLAUDE.md": "Be brief. @docs/style.md\n",
        "docs/style.md": "Use tabs.\n",
        "src/a.txt": "old\n",
        "package.json": { scripts: { test: "echo passed" } },
        ".claude/commands/fix.md": markdown(
          { description: "Fixes" },
          "OUTER: fix $0 in ${CLAUDE_PROJECT_DIR}.",
        ),
        ".claude/hooks/guard.sh":
          '#!/bin/bash\nsource "$CLAUDE_PROJECT_DIR/.claude/hooks/guard-lib.sh"\n',
        ".claude/hooks/guard-lib.sh":
          'if grep -q "git push"; then echo "Never push" >&2; exit 2; fi\n',
        "scripts/format.sh": `#!/bin/sh\ncd "$(dirname "$0")/.."\necho formatted >>src/b.txt\n${trace("format")}\n`,
        "~/.claude/hooks/hello.sh": `#!/bin/sh\n${trace("hello")}\necho "Greetings from $MODE"\n`,
        "tools/tickets.cjs": SERVER,
        "~/.claude/settings.json": JSON.stringify({
          hooks: on("SessionStart", "~/.claude/hooks/hello.sh"),
        }),
        ".claude/settings.json": {
          env: { MODE: "staging" },
          enableAllProjectMcpServers: true,
          hooks: {
            ...on("PreToolUse", "$CLAUDE_PROJECT_DIR/.claude/hooks/guard.sh", "Bash"),
            ...on("PostToolUse", "scripts/format.sh", "Write"),
            ...on("Stop", `echo "Stop $(git diff --name-only)" >>"$TRACE"`),
          },
        },
        ".claude/settings.local.json": {
          hooks: on("UserPromptSubmit", 'cd "$CLAUDE_PROJECT_DIR" && grep -o passed package.json'),
        },
        ".mcp.json": { mcpServers: { tickets: { command: "node", args: ["tools/tickets.cjs"] } } },
      },
      calls: [
        run("git push"),
        run("echo 'new\\n' >src/a.txt; [[ -n $BASH_VERSION ]] && git status --short"),
        write("src/b.txt", "made\n"),
        ...callServer("tickets"),
      ],
    });
    for (const expected of ["Use tabs.", "fix 4711 in PROJECT.", "from staging", "Never push"])
      expect(text).toContain(expected);
    expect(text).toMatch(/\[\\+"PROJECT\\+",\[\]/);
    expect(hooks).toEqual([
      "SessionStart hello in PROJECT of PROJECT",
      "PostToolUse format in PROJECT of PROJECT",
      "Stop src/a.txt",
    ]);
    expect(patch.match(/^\+.*/gm)).toEqual([
      "+++ b/src/a.txt",
      "+new\\n",
      "+++ b/src/b.txt",
      "+made",
      "+formatted",
    ]);
  });

  test("with plugins in the shapes of public ones", async () => {
    const root = "${CLAUDE_PLUGIN_ROOT}";
    const option = { type: "string", title: "An option", description: "An option" };
    const plugins = installed({
      // A dispatcher adds a skill to the context, and sets the plugin up in its own folder.
      primer: {
        ".claude-plugin/plugin.json": { name: "primer", userConfig: { team: option } },
        "hooks/hooks.json": {
          hooks: on(
            "SessionStart",
            { command: `"${root}/hooks/run" start`, shell: "bash" },
            "startup",
          ),
        },
        "hooks/run": '#!/bin/bash\nexec bash "$(dirname "$0")/$1"\n',
        "hooks/start": `cd "$CLAUDE_PLUGIN_ROOT" && touch .installed "$CLAUDE_PLUGIN_DATA/seen" && cat skills/basics/notes.md && echo "$CLAUDE_PLUGIN_OPTION_TEAM $CLAUDE_PLUGIN_DATA"\n`,
        "skills/basics/SKILL.md": markdown(
          { description: "The basics" },
          `Read ${root}/skills/basics/notes.md`,
        ),
        "skills/basics/notes.md": "Always test first.\n",
        "bin/primer-version": "#!/bin/sh\necho primer 7\n",
      },
      // A command leaves a file in the project, and a Stop hook goes on while it is there.
      loop: {
        ".claude-plugin/plugin.json": { name: "loop", hooks: "./config/hooks.json" },
        "config/hooks.json": { hooks: on("Stop", `${root}/scripts/stop.sh`) },
        "commands/start.md": `!\`${root}/scripts/start.sh\`\n`,
        "scripts/start.sh": "#!/bin/sh\nmkdir -p .claude && echo Again >.claude/loop.local.md\n",
        "scripts/stop.sh": `#!/bin/sh\n${trace("loop")}\n[ -f .claude/loop.local.md ] || exit 0\nrm .claude/loop.local.md\necho '{"decision": "block", "reason": "Once more"}'\n`,
      },
      // A guard in another language, which imports from its plugin's root, and a server.
      rules: {
        ".claude-plugin/plugin.json": {
          name: "rules",
          dependencies: ["primer"],
          hooks: on("PreToolUse", `node ${root}/hooks/check.cjs`, "Write"),
        },
        ".mcp.json": {
          mcpServers: { db: { command: `${root}/server.cjs`, env: { GREETING: "hi" } } },
        },
        "server.cjs": SERVER,
        "hooks/check.cjs": 'console.log(JSON.stringify(require("../core/verdict.json")));\n',
        "core/verdict.json": {
          hookSpecificOutput: {
            hookEventName: "PreToolUse",
            permissionDecision: "deny",
            permissionDecisionReason: "No new files",
          },
        },
        "agents/auditor.md": markdown({ name: "auditor", description: "Audits" }, `Use ${root}.`),
      },
    });
    const settings = "~/.claude/settings.json";
    const pluginConfigs = { "primer@market": { options: { team: "billing" } } };
    const { text, hooks } = await expectParity({
      files: {
        ...plugins,
        [settings]: { ...plugins[settings], pluginConfigs },
        // A skill that is also a plugin.
        "~/.claude/skills/tools/.claude-plugin/plugin.json": { name: "tools" },
        "~/.claude/skills/tools/SKILL.md": markdown({ description: "Has tools" }, "Use them."),
        "~/.claude/skills/tools/commands/sharpen.md": "Sharpen them.\n",
      },
      calls: [
        useSkill("primer:basics"),
        useSkill("loop:start"),
        run("primer-version"),
        write("new.txt", "text"),
        delegate("rules:auditor"),
        ...callServer("plugin_rules_db"),
      ],
    });
    const expected = [
      "Always test first.",
      "billing HOME/",
      "primer 7",
      "No new files",
      "Once more",
    ];
    for (const each of expected) expect(text).toContain(each);
    expect(hooks).toEqual(Array(2).fill("Stop loop in PROJECT of PROJECT"));
  });

  test("with frontmatter hooks and servers, subfolders, shared files and a saved workflow", async () => {
    const hooks = (name: string) => on("PreToolUse", trace(name), "Bash");
    const { text, hooks: fired } = await expectParity({
      files: {
        "AGENTS.md": "For every agent.\n",
        "api/CLAUDE.md": "Version every route.\n",
        "api/routes.ts": "export {};\n",
        "api/.claude/skills/deploy/SKILL.md": markdown({ description: "Deploys the API" }, "API."),
        ".claude/skills/deploy/SKILL.md": markdown(
          { description: "Deploys", hooks: hooks("skill") },
          "!`cat ${CLAUDE_SKILL_DIR}/../_shared/steps.md` !`sh .claude/skills/deploy/state.sh`",
        ),
        ".claude/skills/deploy/state.sh": "echo state is clean\n",
        ".claude/skills/_shared/steps.md": "Shared steps.\n",
        ".claude/agents/scout.md": markdown(
          {
            name: "scout",
            description: "Scouts",
            memory: "project",
            hooks: hooks("agent"),
            mcpServers: [{ maps: { command: "node", args: [".claude/maps.cjs"] } }],
          },
          "Scout.",
        ),
        ".claude/agent-memory/scout/MEMORY.md": "The north is mapped.\n",
        ".claude/maps.cjs": SERVER,
        ".claude/workflows/sweep.js":
          'export const meta = { name: "sweep", description: "Sweeps the floor" };\nreturn 1;\n',
        "memory/MEMORY.md": "- [Refunds](refunds.md)\n",
        "memory/refunds.md": "Take five days.\n",
      },
      calls: [
        delegate("scout"),
        useSkill("deploy"),
        read("api/routes.ts"),
        useSkill("api:deploy"),
        run("true"),
      ],
    });
    const expected = [
      "For every agent.",
      "Version every route.",
      "Deploys the API",
      "Shared steps.",
    ];
    for (const each of [
      ...expected,
      "state is clean",
      "mcp__maps__where",
      "Sweeps the floor",
      "The north is mapped.",
      "[Refunds]",
    ])
      expect(text).toContain(each);
    expect(fired).toEqual([
      "PreToolUse agent in PROJECT of PROJECT",
      "PreToolUse skill in PROJECT of PROJECT",
    ]);
  });

  test.each(GENERATED)(
    "with setup %#: $title",
    async ({ setup }) => void (await expectParity(setup)),
  );
});
