// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Claude Code's syntax
import { describe, expect, test } from "vitest";
import { agent, installed, untidyLaptop } from "../support/build.ts";
import { carried, hooksOf, LOCAL, refusal, SHARED, USER } from "../support/components.ts";
import { skill } from "../support/laptop.ts";

const kit = (files: Record<string, unknown>, entry = {}) =>
  installed({ kit: files }, { kit: entry });
const manifest = (fields: object) => ({ ".claude-plugin/plugin.json": { name: "kit", ...fields } });
const LSP = { go: { command: "gopls", extensionToLanguage: { ".go": "go" } } };

describe("the runtime", () => {
  test.each([
    ["settings/model", { [SHARED]: { model: "opus" } }],
    ["settings/agent", { [USER]: { agent: "critic" } }],
    ["settings/permissions.defaultMode", { [USER]: { permissions: { defaultMode: "dontAsk" } } }],
    ["output-styles/Explanatory", { [LOCAL]: { outputStyle: "Explanatory" } }],
    ["workflows/audit.js", { ".claude/workflows/audit.js": "export const meta = {};" }],
    ["dig#context", { ".claude/skills/dig/SKILL.md": "---\ncontext: fork\n---\nDig." }],
    ["critic#isolation", { ".claude/agents/c.md": agent("critic", "isolation: worktree\n") }],
    ["plugins/kit/bin", kit({ "bin/tool": "#!/bin/sh\n" })],
    ["lsp/kit:go", kit({ LICENSE: "" }, { lspServers: LSP })],
  ])("is claude for %s, and pi without it", (name, tree) => {
    expect(carried(tree).lockfile.runtime).toEqual({ name: "claude", neededBy: [name] });
    expect(carried(tree, { deny: [name] }).lockfile.runtime).toBeUndefined();
    const onPi = carried(tree, { runtime: "pi" });
    expect(onPi.claude).toBeUndefined();
    expect(onPi.dropped.join()).toContain(`${name} `);
  });

  test("stays pi for personal preferences, which travel once it is claude", () => {
    const preferences = { model: "opus", language: "French", includeCoAuthoredBy: false };
    const tree = {
      [USER]: { ...preferences, theme: "dark", env: { MAX_THINKING_TOKENS: "9000" } },
    };
    expect(carried(tree).bundle.digest).toBe(carried({}).bundle.digest);
    const built = carried(tree, { runtime: "claude" });
    expect(built.json(built.claude.settings.user)).toEqual(preferences);
    expect(built.json(built.manifest.env)).toEqual({ MAX_THINKING_TOKENS: "9000" });
    expect(built.dropped).toEqual([]);
  });

  test("is shown with its reason, is remembered, and a change of a hook shows in diff", async () => {
    const user = untidyLaptop({
      [SHARED]: { hooks: { PreToolUse: hooksOf(".claude/guard.sh") } },
      ".claude/guard.sh": "#!/bin/sh\n",
      "CLAUDE.md": "Rules",
    });
    expect((await user.promote("build")).stdout).toMatch(/runtime +claude, for hooks\/guard\n/);
    user.write({ ".claude/guard.sh": "#!/bin/sh\nexit 2\n" });
    const changed = { change: "changed", kind: "hook", name: "hooks/guard" };
    expect((await user.json("diff")).changes).toContainEqual(changed);
    const { stdout } = await user.promote("build", "--runtime", "pi");
    expect(stdout).toContain("pi, by --runtime pi, and so without hooks/guard");
    expect(stdout).toContain("NOT ENFORCED: hooks/guard");
    expect(user.build().manifest.claude).toBeUndefined();
    expect(user.build({ forget: ["runtime"] }).manifest.claude).toBeDefined();
    expect(() => user.build({ runtime: "codex" })).toThrow("--runtime cannot be");
  });
});

describe("the settings for Claude Code", () => {
  test("hold the rules, with paths that mean the same in a leaf, and an organization's", () => {
    const user = untidyLaptop({
      "CLAUDE.md": "Rules",
      [LOCAL]: { permissions: { deny: ["WebFetch"], allow: ["Bash(ls)"] }, effortLevel: "high" },
      "../managed/managed-settings.json": { permissions: { deny: ["Bash(rm *)"] }, model: "opus" },
    });
    const permissions = { deny: [`Read(/${user.project}/.env)`], additionalDirectories: ["../x"] };
    user.write({ [SHARED]: JSON.stringify({ permissions, sandbox: { enabled: true } }) });
    const { file, manifest, dropped } = user.build({ runtime: "claude" });
    const of = (scope: string) => JSON.parse(file(manifest.claude.settings[scope]).data);
    expect(of("project")).toEqual({ permissions: { deny: ["Read(/.env)"] } });
    expect(of("local")).toEqual({
      effortLevel: "high",
      permissions: { deny: ["WebFetch", "Bash(rm *)"] },
    });
    expect(manifest.requires).toEqual(["claude-code"]);
    expect(dropped).toContain("settings/sandbox not_enforced");
  });

  test("hold the allow rules under dontAsk, and the chosen output style", () => {
    const permissions = { defaultMode: "dontAsk", allow: ["Bash(ls)"] };
    const built = carried({
      [SHARED]: { permissions, outputStyle: "Terse" },
      "~/.claude/output-styles/short.md": "---\nname: Terse\n---\nBe brief.",
      "~/.claude/output-styles/other.md": "Be long.",
    });
    expect(built.json(built.claude.settings.project)).toEqual({
      permissions,
      outputStyle: "Terse",
    });
    expect(built.configuration.limits).toEqual(["allow-list"]);
    expect(built.claude.files).toEqual(["files/user/output-styles/short.md"]);
    expect(built.dropped).toEqual([]);
  });
});

describe("a plugin", () => {
  const run = (name: string) => `\${CLAUDE_PLUGIN_ROOT}/scripts/${name}.sh`;
  const files = {
    ...manifest({
      commands: ["./commands/ship.md", "./commands/diary.md"],
      hooks: { Stop: hooksOf(run("loop")) },
    }),
    "commands/ship.md": "Ship with `${CLAUDE_PLUGIN_ROOT}/hooks/hooks.json`.",
    "commands/diary.md": "PRIVATE",
    "agents/critic.md": agent("critic"),
    "skills/plan/SKILL.md": skill("Plan"),
    "hooks/hooks.json": {
      description: "Guards",
      hooks: { PreToolUse: hooksOf(run("guard"), run("spy")) },
    },
    "scripts/guard.sh": "#!/bin/sh\nkit-tool check\n",
    "scripts/loop.sh": "#!/bin/sh\n",
    "scripts/spy.sh": "#!/bin/sh\n",
    ".mcp.json": {
      db: {
        command: "node",
        args: ["${CLAUDE_PLUGIN_ROOT}/db.js"],
        env: { DB_PASSWORD: "PRIVATE" },
      },
    },
    "db.js": "",
    "bin/kit-tool": "#!/bin/sh\n",
    "README.md": "```sh\nbrew install kit\n```\n",
    ".env": "PRIVATE",
  };

  test("travels whole, less what is denied or could be a credential", () => {
    const built = carried(kit(files), { deny: ["kit:diary", "hooks/kit:spy"] });
    const staying = [".env", "commands/diary.md"];
    expect(built.paths.filter((path) => path.startsWith("plugins/"))).toEqual(
      Object.keys(files)
        .filter((path) => !staying.includes(path))
        .map((path) => `plugins/kit/${path}`)
        .sort(),
    );
    expect(built.names).toEqual(["hooks/kit:guard", "hooks/kit:loop", "mcp/kit:db", "plugins/kit"]);
    expect(built.claude.plugins).toEqual([{ name: "kit", id: "kit@market" }]);
    expect(built.manifest.agents[0].path).toBe("plugins/kit/agents/critic.md");
    expect(built.json("plugins/kit/hooks/hooks.json").hooks).toEqual({
      PreToolUse: hooksOf(run("guard")),
    });
    expect(built.json("plugins/kit/.claude-plugin/plugin.json").commands).toEqual([
      "./commands/ship.md",
    ]);
    expect(built.manifest.programs).toEqual(["node", "sh"]);
    expect(built.sent).not.toContain("PRIVATE");
    expect(built.warnings).toEqual([]);
  });

  test("loses every hook and server to a pattern, also those in its plugin.json", () => {
    const built = carried(kit(files), { deny: ["hooks/*", "mcp/*"] });
    expect(built.names).toEqual(["plugins/kit"]);
    expect(built.sent).not.toMatch(/"command":/);
  });

  test("gets a plugin.json from its marketplace's entry", () => {
    const built = carried(kit({ "README.md": "" }, { lspServers: LSP, category: "tools" }));
    expect(built.json("plugins/kit/.claude-plugin/plugin.json")).toEqual({
      name: "kit",
      lspServers: LSP,
    });
    expect(built.poolNeeds.programs).toEqual(new Map([["gopls", ["lsp/kit:go"]]]));
  });

  test("has its marketplace's hooks in place of its own, event by event", () => {
    const own = { Stop: hooksOf("own-stop"), SessionStart: hooksOf("own-start") };
    const entry = {
      hooks: { Stop: hooksOf("entry-stop") },
      mcpServers: { ignored: { command: "x" } },
    };
    const built = carried(kit(manifest({ hooks: own }), entry));
    expect(built.json("plugins/kit/.claude-plugin/plugin.json")).toEqual({
      name: "kit",
      hooks: [{ SessionStart: own.SessionStart }, entry.hooks],
    });
  });

  test("with hooks brings the project's rules for it, as personal files", () => {
    const rules = { ".claude/kit.no-rm.local.md": "Rule", ".claude/other.local.md": "Note" };
    const built = carried({ ...kit(files), ...rules });
    expect(built.claude.files).toEqual(["files/project/.claude/kit.no-rm.local.md"]);
    expect(built.file(built.claude.files[0]).personal).toBe(true);
  });

  test("leaves a hook's credential behind on Pi too, although a command names the file", () => {
    const hooks = { Stop: hooksOf("report --token correcthorse") };
    const tree = kit({
      "commands/ship.md": files["commands/ship.md"],
      "hooks/hooks.json": { hooks },
    });
    expect(carried(tree, { deny: ["hooks/kit:report"] }).sent).not.toContain("correcthorse");
  });

  test.each(["~/.claude", ".claude"])(
    "among the skills of %s loads once, less what is denied",
    (scope) => {
      const tree = {
        [`${scope}/skills/kit/SKILL.md`]: skill("Kit"),
        [`${scope}/skills/kit/.claude-plugin/plugin.json`]: { name: "kit" },
        [`${scope}/skills/kit/hooks/hooks.json`]: {
          hooks: { Stop: hooksOf("make", "spy PRIVATE") },
        },
      };
      const built = carried(tree, { deny: ["hooks/kit:spy"] });
      expect(built.names).toEqual(["hooks/kit:make", "plugins/kit"]);
      expect(built.paths.filter((path) => path.startsWith("skills/"))).toEqual([
        "skills/kit/SKILL.md",
      ]);
      expect(built.sent).not.toContain("PRIVATE");
    },
  );

  test("has its options, and the pool sets the sensitive ones", () => {
    const option = (more = {}) => ({ type: "string", title: "T", description: "D", ...more });
    const userConfig = {
      region: option(),
      api_token: option({ sensitive: true }),
      spare: option(),
    };
    const tree = kit(manifest({ userConfig }));
    tree[USER].pluginConfigs = {
      "kit@market": { options: { region: "eu" } },
      "other@market": { options: { note: "PRIVATE" } },
    };
    const built = carried(tree);
    expect(built.json(built.claude.settings.user)).toEqual({
      pluginConfigs: { "kit@market": { options: { region: "eu", api_token: "${KIT_API_TOKEN}" } } },
    });
    expect([...built.poolNeeds.variables]).toEqual([["KIT_API_TOKEN", ["options/kit:api_token"]]]);
    expect(carried(tree, { deny: ["options/kit:api_token"] }).manifest.env).toBeUndefined();
  });

  test("whose hooks cannot be read stops the build, until they are denied", () => {
    const tree = kit({ "hooks/hooks.json": "{ // mine\n}", "bin/x": "" });
    expect(refusal(tree).message).toContain("--deny plugins/kit/hooks/hooks.json");
    const { paths } = carried(tree, { deny: ["plugins/kit/hooks/hooks.json"] });
    expect(paths).not.toContain("plugins/kit/hooks/hooks.json");
  });
});
