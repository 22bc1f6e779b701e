import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { lockfileChanges } from "../../cli/changes.ts";
import { couldBeCredential } from "../../cli/resolve/credentials.ts";
import { FEATURES, whyBehind } from "../../core/claude/features/index.ts";
import { agent, build, untidyLaptop } from "../support/build.ts";
import { skill } from "../support/laptop.ts";

const ONE = { ".claude/skills/a/SKILL.md": skill("A") };
const SETTINGS = ".claude/settings.json";
const withFields = (fields: string) => `---\ndescription: D\n${fields}\n---\nText\n`;
const envOf = (built) => JSON.parse(built.file("prompt/env.json").data);

test("the feature table has each key once, and only what needs Claude Code depends on the runtime", () => {
  for (const [area, rows] of Object.entries(FEATURES)) {
    const keys = rows.flatMap((row) => row.keys);
    expect(keys).toEqual([...new Set(keys)]);
    for (const { keys, support } of rows) {
      for (const key of keys) {
        const reasons = ["pi", "claude"].map((runtime) => whyBehind(runtime, area, key));
        const onClaude = support.kind === "cannot_travel" ? support.reason : undefined;
        expect(reasons, key).toEqual([support.reason, onClaude]);
      }
    }
  }
});

describe("settings", () => {
  test("each key that stays behind is listed once, without its value, and is no warning", () => {
    const built = build(
      {
        ...ONE,
        "~/.claude/settings.json": { model: "hidden-1", theme: "dark", apiKeyHelper: "hidden-2" },
        [SETTINGS]: {
          model: "hidden-3",
          language: "hidden-4",
          langauge: "hidden-5",
          "TOKEN=hidden-6": "",
          permissions: { allow: ["Bash"], defaultMode: "acceptEdits", deyn: ["hidden-7"] },
          hooks: { Notification: [], Stop: [{ hooks: [{ type: "prompt", prompt: "hidden-8" }] }] },
        },
      },
      { runtime: "pi" },
    );
    expect(built.dropped).toEqual([
      "hooks/stop-prompt hook",
      "settings/(withheld) unknown_key",
      "settings/apiKeyHelper pool_decides",
      "settings/langauge unknown_key",
      "settings/language needs_claude_code",
      "settings/model needs_claude_code",
      "settings/permissions.deyn unknown_key",
    ]);
    expect(JSON.stringify([built.lockfile, built.configuration.dropped])).not.toContain("hidden");
    expect(built.warnings).toEqual([]);
    expect(built.bundle.digest).toBe(build(ONE).bundle.digest);
  });

  test.each([
    [{ hooks: [] }, []],
    [{ hooks: null }, []],
    [{ hooks: [{ matcher: "Bash" }] }, ["hooks/project not_loaded"]],
    [{ env: null, model: null }, []],
    [{ env: ["A=1"] }, ["settings/env not_loaded"]],
    [{ env: { PYTHONHOME: "/opt/python" } }, ["env/PYTHONHOME laptop_only"]],
    [{ effortLevel: "max" }, ["settings/effortLevel bad_value"]],
    [
      { permissions: { defaultMode: "dontAsk" } },
      ["settings/permissions.defaultMode not_enforced"],
    ],
    [{ permissions: { defaultMode: "acceptEdits" }, disableSkillShellExecution: false }, []],
    [{ sandbox: { enabled: true } }, ["settings/sandbox not_enforced"]],
    [{ sandbox: { enabled: false } }, []],
  ])("%j builds for Pi", (settings, dropped) => {
    const built = build({ ...ONE, [SETTINGS]: settings }, { runtime: "pi" });
    expect([built.dropped, built.manifest.formatVersion]).toEqual([dropped, 1]);
  });

  test("whatever a setting holds, a build works or names the file, and never shows the value", () => {
    const user = untidyLaptop(ONE);
    // The name of an output style is the name of what stays behind.
    const keys = FEATURES.setting.flatMap((row) => row.keys).filter((key) => key !== "outputStyle");
    const value = fc.letrec((tie) => ({
      json: fc.oneof(
        { maxDepth: 2 },
        fc.constantFrom("hidden", null, true, 7),
        fc.array(tie("json"), { maxLength: 2 }),
        fc.record({ A: tie("json") }),
      ),
    })).json;
    const key = fc.oneof(fc.constantFrom(...keys), fc.constantFrom("env", "hooks", "effortLevel"));
    const buildWith = (settings) => {
      user.write({ [SETTINGS]: JSON.stringify(settings) });
      try {
        return user.build().lockfile;
      } catch (error) {
        expect(error).toMatchObject({
          code: "unreadable_file",
          message: expect.stringContaining(SETTINGS),
        });
        return error.message;
      }
    };
    return fc.assert(
      fc.property(fc.dictionary(key, value, { maxKeys: 8 }), (settings) => {
        expect(JSON.stringify(buildWith(settings))).not.toContain("hidden");
      }),
      { numRuns: 40 },
    );
  });

  test("effortLevel travels, and can be denied", () => {
    const user = untidyLaptop({
      ...ONE,
      "~/.claude/settings.json": { effortLevel: "low" },
      [SETTINGS]: { effortLevel: "xhigh" },
    });
    expect(user.build().manifest).toMatchObject({ effort: "xhigh", requires: ["effort"] });
    expect(user.build({ deny: ["settings/effortLevel"] }).manifest.formatVersion).toBe(1);
  });
});

describe("variables", () => {
  test("a plain value travels, a credential's name does, and this machine's are listed", () => {
    const built = build({
      ...ONE,
      "~/.claude.json": { env: { OLD: "kept" } },
      "~/.claude/settings.json": {
        env: {
          STAGE: "dev",
          GITHUB_TOKEN: "hidden",
          ANTHROPIC_API_KEY: "hidden",
          HTTPS_PROXY: "http://me:hidden@proxy:3128",
          PATH: "/usr/bin",
          CACHE: "~/cache",
          GOOGLE_APPLICATION_CREDENTIALS: "/Users/me/key.json",
          MAX_THINKING_TOKENS: "1024",
          DISABLE_TELEMETRY: "1",
          "not-a-name": "x",
          NESTED: {},
        },
      },
      [SETTINGS]: { env: { STAGE: "test", PORT: 8080, EMPTY: "", BASE: "/api/home/" } },
    });
    expect(envOf(built)).toEqual({
      BASE: "/api/home/",
      EMPTY: "",
      GITHUB_TOKEN: null,
      OLD: "kept",
      PORT: "8080",
      STAGE: "test",
    });
    expect(built.dropped).toEqual([
      "env/ANTHROPIC_API_KEY pool_decides",
      "env/CACHE laptop_only",
      "env/GITHUB_TOKEN pool_variable",
      "env/GOOGLE_APPLICATION_CREDENTIALS laptop_only",
      "env/HTTPS_PROXY pool_decides",
      "env/MAX_THINKING_TOKENS needs_claude_code",
      "env/NESTED bad_value",
      "env/PATH laptop_only",
      "env/not-a-name bad_value",
    ]);
    expect(built.manifest).toMatchObject({ env: "prompt/env.json", requires: ["env"] });
    expect(built.lockfile).toMatchObject({ env: Object.keys(envOf(built)), personalFiles: 1 });
    expect(built.warnings).toEqual([]);
  });

  test("a cloud's variables are never asked of the pool while they are the provider's", () => {
    const env = { AWS_REGION: "eu-west-1", AWS_SECRET_ACCESS_KEY: "hidden" };
    expect(envOf(build({ ...ONE, [SETTINGS]: { env } }))).toEqual({
      AWS_REGION: "eu-west-1",
      AWS_SECRET_ACCESS_KEY: null,
    });
    const bedrock = { env: { ...env, CLAUDE_CODE_USE_BEDROCK: "1" } };
    expect(build({ ...ONE, [SETTINGS]: bedrock }).manifest.env).toBeUndefined();
  });

  test.each([
    [["env/API_TOKEN"], ["DEBUG"]],
    [["env/*"], undefined],
    [["settings.json"], undefined],
    [["debug"], ["API_TOKEN", "DEBUG"]],
    [["permissions/project"], ["API_TOKEN", "DEBUG"]],
  ])("--deny %s leaves %s", (deny, left) => {
    const settings = { env: { API_TOKEN: "x", DEBUG: "1" }, permissions: { deny: ["Bash"] } };
    expect(build({ ...ONE, [SETTINGS]: settings }, { deny }).lockfile.env).toEqual(left);
  });

  test("denying a variable does not take its file's deny rules along", () => {
    const settings = { env: { A: "1" }, effortLevel: "low", permissions: { deny: ["Bash"] } };
    const deny = ["env/A", "settings/effortLevel"];
    expect(build({ ...ONE, [SETTINGS]: settings }, { deny }).paths).toContain("prompt/deny-1.json");
  });

  test.each([
    ["PGPASSWORD", "dev"],
    ["DB_PASS", "1234"],
    ["SMTP_LOGIN", "bob:hunter2"],
    ["stripeApiKey", "correct-horse"],
    ["SLACK_WEBHOOK_URL", "https://hooks.example.com/a"],
    ["DATABASE_URL", "postgres://app:app@db/app"],
    ["MYSQL", "app:pw@tcp(db)/app"],
    ["CONNECTION", "Server=db;Password=open sesame"],
    ["HEADERS", "Authorization: Bearer abc"],
    ["FEED", "https://example.com/feed?token=abc"],
    ["VENDOR", "9f86d081884c7d65"],
    ["VENDOR", "123e4567-e89b-12d3-a456-426614174000"],
  ])("%s=%s could be a credential", (name, value) => {
    expect(couldBeCredential(name, value)).toBe(true);
  });

  test.each([
    ["GIT_AUTHOR_NAME", "Release Bot"],
    ["GIT_AUTHOR_EMAIL", "bot@example.com"],
    ["JIRA_PROJECT_KEY", "BILLING"],
    ["MAX_TOKENS", "4096"],
    ["TOKEN_URL", "https://example.com/oauth/token"],
    ["AUTH_ENABLED", "false"],
    ["NODE_OPTIONS", "--max-old-space-size=4096"],
    ["DATABASE_URL", "postgres://localhost:5432/billing_development"],
    ["MAIN_CLASS", "com.example.BillingServiceApplication"],
  ])("%s=%s is none", (name, value) => {
    expect(couldBeCredential(name, value)).toBe(false);
  });

  test("a generated value never travels, whatever its name", () => {
    const alphabets = [
      "0123456789abcdef",
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789",
    ];
    const value = fc
      .constantFrom(...alphabets)
      .chain((letters) =>
        fc.string({ unit: fc.noBias(fc.constantFrom(...letters)), minLength: 24, maxLength: 64 }),
      );
    return fc.assert(fc.property(value, (text) => couldBeCredential("VENDOR", text)));
  });
});

describe("frontmatter", () => {
  const TREE = {
    ".claude/skills/a/SKILL.md": withFields("disallowed-tools: Bash, Edit\neffort: max"),
    ".claude/commands/c.md": withFields("disallowedTools: [Bash(git push:*)]\neffort: Med"),
    ".claude/agents/critic.md": agent(
      "critic",
      "skills: a, b\nmemory: project\neffort: xhigh\nmaxTurns: '3'\n",
    ),
    ".claude/agent-memory/critic/MEMORY.md": "- [Pay](pay.md)",
    ".claude/agent-memory/critic/pay.md": "Private",
    ".claude/agent-memory/other/MEMORY.md": "Nobody's",
  };
  const NOTES = ["MEMORY.md", "pay.md"].map((name) => `context/agent-memory/critic/${name}`);
  const notesOf = (built) => built.paths.filter((path) => path.includes("agent-memory"));

  test("the fields that a leaf honours reach the manifest", () => {
    const built = build(TREE);
    expect(built.manifest).toMatchObject({
      requires: ["agent-max-turns", "agent-memory", "agent-skills", "disallowed-tools", "effort"],
      skills: [{ disallowedTools: ["Bash", "Edit"], effort: "max" }],
      commands: [{ disallowedTools: ["Bash(git push:*)"], effort: "medium" }],
      agents: [
        { skills: ["a", "b"], memory: "context/agent-memory/critic", effort: "xhigh", maxTurns: 3 },
      ],
    });
    expect([notesOf(built), built.dropped]).toEqual([NOTES, []]);
  });

  test("each can be denied, and only by a pattern that means a field", () => {
    const deny = ["*#effort", "critic#skills", "critic#memory", "critic#maxTurns", "*#disallowed*"];
    const built = build(TREE, { deny });
    expect([built.manifest.formatVersion, built.paths.length]).toEqual([1, 3]);
    expect(build(TREE, { deny: ["*-tools"] }).manifest.skills[0].disallowedTools).toHaveLength(2);
  });

  test("on Pi other fields are listed, and an unknown one once for all files", () => {
    const built = build(
      {
        ".claude/skills/a/SKILL.md": withFields("license: MIT\ntriggers: x\ncontext: fork"),
        ".claude/skills/b/SKILL.md": withFields("triggers: y\ncontext: inline\neffort: 30"),
        ".claude/agents/x.md": agent(
          "x",
          "color: red\nisolation: worktree\nmaxTurns: 0\nmemory: all\n",
        ),
        ".claude/rules/r.md": withFields("globs: '*.ts'"),
      },
      { runtime: "pi" },
    );
    expect(built.dropped).toEqual([
      "a#context needs_claude_code",
      "b#effort bad_value",
      "frontmatter/globs unknown_key",
      "frontmatter/triggers unknown_key",
      "x#isolation needs_claude_code",
      "x#maxTurns bad_value",
      "x#memory bad_value",
    ]);
    expect(built.warnings).toEqual([]);
  });

  test.each([
    [{ memory: false }, []],
    [{ deny: ["memory/"] }, []],
    [{ deny: ["agent-memory/critic"] }, []],
    [{ deny: ["pay.md"] }, NOTES.slice(0, 1)],
  ])("an agent's memory is memory: %j", (options, notes) => {
    const built = build(TREE, options);
    expect(notesOf(built)).toEqual(notes);
    expect(built.manifest.agents[0].memory !== undefined).toBe(notes.length > 0);
  });

  test("the user's and local memory of agents is personal, and not of the project scope", () => {
    const user = untidyLaptop({
      ".claude/agents/u.md": agent("u", "memory: user\n"),
      ".claude/agents/l.md": agent("l.1", "memory: local\n"),
      "~/.claude/agent-memory/u/MEMORY.md": "Mine",
      ".claude/agent-memory-local/l-1/MEMORY.md": "Here",
    });
    expect(user.build().lockfile).toMatchObject({
      agentMemory: ["l-1/MEMORY.md", "u/MEMORY.md"],
      personalFiles: 2,
    });
    expect(user.build({ scope: "project" }).dropped).toEqual([
      "l.1#memory outside_repository",
      "u#memory outside_repository",
    ]);
  });
});

test("diff names the settings, notes and named files that came, went or changed", () => {
  const user = untidyLaptop({
    ".claude/agents/x.md": `${agent("x", "memory: project\n")}Read .claude/plan.md`,
    [SETTINGS]: { effortLevel: "low", env: { A: "1" } },
  });
  const before = user.build().lockfile;
  user.write({
    [SETTINGS]: JSON.stringify({ effortLevel: "high", env: { B: "1" } }),
    ".claude/plan.md": "Plan",
    ".claude/agent-memory/x/MEMORY.md": "Note",
  });
  const changes = lockfileChanges(before, user.build().lockfile);
  expect(changes.map((row) => Object.values(row).join(" "))).toEqual([
    "added memory agent-memory/x/MEMORY.md",
    "added file project/.claude/plan.md",
    "removed setting env/A",
    "added setting env/B",
    "changed setting effortLevel",
    "added part context",
    "changed part prompt",
  ]);
});
