import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync } from "node:fs";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseDocument } from "yaml";
import { readFrontmatter } from "../../core/claude/frontmatter.ts";
import { agent, build, CACHE, installed, link, untidyLaptop } from "../support/build.ts";
import { hooksOf } from "../support/components.ts";
import { ROOT } from "../support/files.ts";
import { skill } from "../support/laptop.ts";
import { run } from "../support/run.ts";

const A = "~/.claude/skills/a";
const ONE = { [`${A}/SKILL.md`]: skill("A") };
const bodyOf = (built, { path, bodyOffset }) => built.file(path).data.toString("utf8", bodyOffset);

describe("frontmatter", () => {
  test.each([
    ["clean", (text) => text],
    ["with CRLF", (text) => text.replaceAll("\n", "\r\n")],
    ["with a byte order mark", (text) => `\ufeff${text}`],
    ["with spaces after its fences", (text) => text.replaceAll("---\n", "--- \n")],
  ])("a description with a colon is whole, %s", (_, save) => {
    const text = save(skill("Review: two axes, größer", "Bödy"));
    const built = build({ [`${A}/SKILL.md`]: text });
    expect(built.manifest.skills[0].description).toBe("Review: two axes, größer");
    expect(bodyOf(built, built.manifest.skills[0]).trim()).toBe("Bödy");
    expect(built.file("skills/a/SKILL.md").data.toString()).toBe(text);
  });

  const FULL = "---\nname: a\ndescription: Prix\u00a0: 5\ntools:\n  - Read\n---\nBödy\n";
  test.each([
    ["CR line ends", FULL.replaceAll("\n", "\r"), 2],
    ["no-break spaces", FULL.replace(/(?<=[en]:) /g, "\u00a0"), 2],
    ["no-break spaces", FULL.replace("  - ", "\u00a0\u00a0-\u00a0"), 2],
    ["no-break spaces after its fences", FULL.replaceAll("---", "---\u00a0"), 0],
    ["doubled CRs", FULL.replaceAll("\n", "\r\r\n"), 0],
  ])(
    "with %s it reads as a clean one, and warns if Claude Code's does not",
    (cause, text, count) => {
      const built = build({ [`${A}/SKILL.md`]: text, ".claude/agents/a.md": text });
      const { skills, agents } = built.manifest;
      expect(skills[0].description).toBe("Prix\u00a0: 5");
      expect(agents).toMatchObject([{ name: "a", tools: ["Read"] }]);
      expect(bodyOf(built, agents[0]).trim()).toBe("Bödy");
      const warning = { code: "bad_frontmatter", detail: expect.stringContaining(cause) };
      expect(built.warnings).toMatchObject(Array(count).fill(warning));
    },
  );

  test.each([
    ["blank space before", `\n${FULL}`],
    ["no closing", FULL.replace("\n---", "")],
    ["not valid YAML", FULL.replace("name: ", "name:")],
  ])("fields that are lost to %s are a warning", (cause, text) => {
    expect(build({ ".claude/commands/a.md": text }).warnings).toMatchObject([
      { subject: ".claude/commands/a.md", detail: expect.stringContaining(cause) },
    ]);
  });

  test("a command whose hint is not YAML can be the entry, and its text is untouched", () => {
    const go =
      "---\nargument-hint: [a] [b]\narguments: [a, b]\nmodel: haiku\n---\nUse $0; it costs $125";
    const built = build({ ".claude/commands/go.md": go }, { entry: "/go" });
    expect(built.manifest).toMatchObject({
      entry: "go",
      commands: [{ argumentHint: "[a] [b]", arguments: ["a", "b"], model: "haiku" }],
    });
    expect(bodyOf(built, built.manifest.commands[0])).toBe("Use $0; it costs $125");
  });

  test("---js is never evaluated", () => {
    const built = build({
      [`${A}/SKILL.md`]: "---js\n{ description: (globalThis.ran = 'yes') }\n---\n",
    });
    expect([globalThis.ran, built.manifest.skills[0].bodyOffset]).toEqual([undefined, 0]);
  });

  test("a name is an alias, and cannot affect any path", () => {
    const built = build({
      [`${A}/SKILL.md`]: "---\nname: ../prompts\npaths: src/*.{ts,tsx}, docs/**\n---\nText",
      ".claude/agents/x.md": agent("../../y", "tools: Read, Bash(git add:*)\nmodel: inherit\n"),
    });
    expect(built.paths).toEqual(["agents/project/x.md", "skills/a/SKILL.md"]);
    expect(built.manifest.skills[0]).toMatchObject({
      name: "a",
      alias: "../prompts",
      paths: ["src/*.ts", "src/*.tsx", "docs/**"],
    });
    expect(built.manifest.agents[0]).toMatchObject({
      tools: ["Read", "Bash(git add:*)"],
      model: undefined,
    });
  });

  test("whatever is valid YAML is read as YAML reads it", async () => {
    const value = fc.array(fc.constantFrom(..."an :#'\"\\\té,[1", "true", "Null"), {
      maxLength: 6,
    });
    await fc.assert(
      fc.property(value, fc.constantFrom("", '"'), (pieces, quote) => {
        const text = `key: ${quote}${pieces.join("")}${quote}\n`;
        const document = parseDocument(text);
        fc.pre(document.errors.length === 0);
        expect(readFrontmatter(Buffer.from(`---\n${text}---\n`)).fields).toEqual(document.toJS());
      }),
      { numRuns: 1000 },
    );
  });

  test("whatever the fields hold, the body starts where it did", async () => {
    const line = fc.string({ unit: "binary" }).map((text) => text.replace(/[\r\n]/g, ""));
    await fc.assert(
      fc.property(fc.array(line), fc.uint8Array(), (values, body) => {
        const head = Buffer.from(
          `---\n${values.map((value, i) => `k${i}: ${value}\n`).join("")}---\n`,
        );
        expect(readFrontmatter(Buffer.concat([head, body])).bodyOffset).toBe(head.length);
      }),
    );
  });
});

test("managed settings decide what loads, and are listed", () => {
  const user = untidyLaptop({
    ...ONE,
    "memory/MEMORY.md": "A fact",
    "~/.claude/settings.json": { autoMemoryEnabled: true, outputStyle: "Learning" },
    ".claude/settings.json": { outputStyle: "Terse" },
    "../managed/CLAUDE.md": "Policy",
    "../managed/managed-settings.json": { autoMemoryEnabled: true },
    "../managed/managed-settings.d/10-memory.json": { autoMemoryEnabled: false },
  });
  expect(user.build().paths).toEqual(["skills/a/SKILL.md"]);
  expect(user.build().dropped.filter((row) => !row.includes("not_loaded"))).toEqual([
    "managed/CLAUDE.md managed_policy",
    "managed/managed-settings.d/10-memory.json managed_policy",
    "managed/managed-settings.json managed_policy",
  ]);
  user.write({ "CLAUDE.md": "Ours", ".claude/settings.json": '{"outputStyle": "default"}' });
  expect(user.build({ scope: "project" }).dropped).toEqual([]);
});

describe("a skill's folder", () => {
  test("a script with a shebang is executable, whatever its mode", () => {
    const built = build({ ...ONE, [`${A}/run`]: "#!/bin/sh\n", [`${A}/notes`]: "text" });
    expect(["run", "notes"].map((name) => built.file(`skills/a/${name}`).executable)).toEqual([
      true,
      false,
    ]);
  });

  test("debris stays behind, and changes neither the digest nor the lockfile", () => {
    const clean = { ...ONE, [`${A}/.env.example`]: "KEY=" };
    const debris = [
      ".git/HEAD",
      "node_modules/x/i.js",
      ".env",
      ".env.local",
      "__pycache__/x.pyc",
      ".DS_Store",
      "SKILL.md~",
    ];
    const built = build({
      ...clean,
      ...Object.fromEntries(debris.map((name) => [`${A}/${name}`, "x"])),
    });
    expect(built.paths).toEqual(["skills/a/.env.example", "skills/a/SKILL.md"]);
    expect(built.dropped.filter((row) => row.endsWith("local_debris"))).toHaveLength(debris.length);
    expect(built.lockfile).toEqual(build(clean).lockfile);
  });

  test("links that leave, break or loop stay behind with a finding, and others are followed", () => {
    const built = build({
      ...ONE,
      "~/.ssh/config": "private",
      "~/.claude/settings.json": {},
      "~/.claude/.git/HEAD": "",
      "~/.claude/skills/b/SKILL.md": skill("B"),
      "~/.claude/skills/b/lib/x.md": "shared",
      "~/.claude/skills/b/.env": "A=1",
      [`${A}/lib`]: link("~/.claude/skills/b/lib"),
      [`${A}/out`]: link("~/.ssh/config"),
      [`${A}/settings`]: link("~/.claude/settings.json"),
      [`${A}/broken`]: link("~/nowhere"),
      [`${A}/self`]: link(`${A}/self`),
      [`${A}/up`]: link(A),
      [`${A}/vars`]: link("~/.claude/skills/b/.env"),
      "~/.claude/skills/gone": link("~/nowhere"),
      ".claude/commands/gone.md": link("~/nowhere"),
      "CLAUDE.md": link("~/nowhere"),
    });
    expect(built.paths.filter((path) => path.startsWith("skills/a"))).toEqual([
      "skills/a/SKILL.md",
      "skills/a/lib/x.md",
    ]);
    expect(built.warned("unsafe_path").sort()).toEqual([
      "gone",
      "project/CLAUDE.md",
      ...["broken", "out", "self", "settings", "up"].map((name) => `skills/a/${name}`),
      "skills/gone",
    ]);
  });

  test("linked dotfiles give the digest of plain files", () => {
    const files = {
      "skills/a/SKILL.md": skill("A"),
      "skills/a/lib/x": "x",
      "commands/c.md": "C",
      "CLAUDE.md": "Mine",
    };
    const under = (dir, value) =>
      Object.fromEntries(
        Object.entries(files).map(([path, data]) => [`${dir}/${path}`, value?.(path) ?? data]),
      );
    const { digest } = build(under("~/.claude")).bundle;
    for (const links of [
      { "~/.claude": link("~/dotfiles") },
      Object.fromEntries(
        ["skills/a", "commands", "CLAUDE.md"].map((path) => [
          `~/.claude/${path}`,
          link(`~/dotfiles/${path}`),
        ]),
      ),
      under("~/.claude", (path) => link(`~/dotfiles/${path}`)),
    ]) {
      expect(build({ ...under("~/dotfiles"), ...links }).bundle.digest).toBe(digest);
    }
  });

  test("accents give one digest, composed or not", () => {
    const digest = (form) =>
      build({ [`~/.claude/skills/${"café crème".normalize(form)}/SKILL.md`]: skill("C") }).bundle
        .digest;
    expect(digest("NFD")).toBe(digest("NFC"));
  });

  test("what is not a skill is listed, unless a skill names it", () => {
    const built = build({
      [`${A}/SKILL.md`]: skill("A", "Read ../_shared/style.md."),
      "~/.claude/skills/_shared/style.md": "Style",
      "~/.claude/skills/lower/skill.md": skill("Wrong case"),
      ".claude/agents/nameless.md": "Text",
    });
    expect(built.paths).toEqual(["skills/_shared/style.md", "skills/a/SKILL.md"]);
    expect(built.dropped).toEqual(["agents/nameless.md not_loaded", "skills/lower not_loaded"]);
    expect(built.warned("not_loaded")).toEqual(["skills/lower"]);
  });

  test("a pipe is not read", () => {
    const user = untidyLaptop(ONE);
    execFileSync("mkfifo", [user.path(`${A}/pipe`)]);
    expect(user.build().dropped).toEqual(["skills/a/pipe unsafe_path"]);
  });

  test("an unreadable file stops the build by name, until it is denied", async () => {
    const user = untidyLaptop({ ...ONE, [`${A}/locked.md`]: "x" });
    chmodSync(user.path(`${A}/locked.md`), 0);
    mkdirSync(user.path("~/.claude/skills/sealed"), { mode: 0 });
    // Root reads anything, unless it gives up the right to.
    const lead =
      process.getuid() === 0
        ? ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
        : ["env"];
    const promote = (...args) =>
      run(
        lead[0],
        [...lead.slice(1), process.execPath, `${ROOT}/bin/promote.js`, "build", ...args],
        { cwd: user.project, env: user.env },
      );
    expect(await promote("--deny", "sealed")).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/locked\.md.*unreadable_file/),
    });
    expect((await promote("--deny", "sealed", "--deny", "locked.md")).code).toBe(0);
  });
});

describe("plugins", () => {
  const configure = (text) => ({ "skills/configure/SKILL.md": skill(text) });

  test("only the installed version travels, and two plugins keep their own skill of one name", () => {
    const built = build({
      ...installed({ one: configure("One"), two: configure("Two") }),
      [`${CACHE}/one/1.0.0/skills/old/SKILL.md`]: skill("Old"),
      "~/.claude/plugins/marketplaces/market/never/skills/s/SKILL.md": skill("Never"),
    });
    expect(built.manifest.skills).toMatchObject([
      {
        name: "one:configure",
        plugin: "one",
        description: "One",
        path: "plugins/one/skills/configure/SKILL.md",
      },
      { name: "two:configure", plugin: "two", description: "Two" },
    ]);
    expect(built.paths).toHaveLength(2);
  });

  test("what a plugin names under its root travels with its folder, and a dropped skill does not", () => {
    const root = "$" + "{CLAUDE_PLUGIN_ROOT}";
    const built = build(
      installed({
        kit: {
          "commands/go.md": `Run ${root}/scripts/go.py, and see ${root}/skills/pdf/SKILL.md`,
          "scripts/go.py": "import helper; open('../data/x.json')",
          "scripts/helper.py": "",
          "data/x.json": "{}",
          "docs/big.md": "Not named",
          "skills/pdf/SKILL.md": skill("Curated"),
          "hooks/hooks.json": "{}",
          ".mcp.json": "{}",
        },
      }),
    );
    expect(built.paths).toEqual([
      "plugins/kit/data/x.json",
      "plugins/kit/scripts/go.py",
      "plugins/kit/scripts/helper.py",
      "prompts/kit/go.md",
    ]);
    expect(built.dropped).toEqual(["kit:pdf no_harness_equivalent"]);
    expect(built.warned("missing_sibling")).toEqual(["skills/pdf/SKILL.md"]);
  });

  test("a command beats its plugin's skill of that name, whose files it can still read", () => {
    const built = build(
      installed({
        kit: { ...configure("S"), "commands/configure.md": "Read ../skills/configure/SKILL.md" },
      }),
    );
    expect(built.lockfile).toMatchObject({ skills: [], commands: ["kit:configure"] });
    expect(built.paths).toContain("plugins/kit/skills/configure/SKILL.md");
  });

  test("a stale record or a broken plugin is a finding, and the rest travels", () => {
    const built = build(
      installed({
        stale: {},
        broken: { ".claude-plugin/plugin.json": "{" },
        sound: configure("S"),
      }),
    );
    expect(built.warned("plugin_unavailable")).toEqual(["broken@market", "stale@market"]);
    expect(built.lockfile.skills).toHaveLength(1);
  });
});

describe("what stays behind", () => {
  const TREE = {
    ...ONE,
    [`${A}/data/big.csv`]: "x",
    "~/.claude/skills/diary/SKILL.md": skill("Private"),
    ".claude/commands/ops/deploy.md": "Deploy",
    ".claude/agents/file.md": agent("critic"),
    "CLAUDE.local.md": "Local",
    "memory/MEMORY.md": "- [Pay](salary.md)",
    "memory/salary.md": "Private",
    ...installed({ kit: { "skills/tool/SKILL.md": skill("Tool") } }),
  };
  const ALL = build(TREE).paths;

  test.each([
    ["diary", "skills/diary/SKILL.md"],
    ["skills/diary/", "skills/diary/SKILL.md"],
    ["~/.claude/skills/diary", "skills/diary/SKILL.md"],
    ["*.csv", "skills/a/data/big.csv"],
    ["ops:deploy", "prompts/ops/deploy.md"],
    ["commands/ops", "prompts/ops/deploy.md"],
    ["critic", "agents/project/file.md"],
    ["memory/salary.md", "memory/salary.md"],
    ["CLAUDE.local.md", "context/project/CLAUDE.local.md"],
    ...["kit:tool", "tool", "kit", "kit@market", "plugins/kit"].map((pattern) => [
      pattern,
      "plugins/kit/skills/tool/SKILL.md",
    ]),
  ])("--deny %s keeps back %s and nothing else", (pattern, path) => {
    const built = build(TREE, { deny: [pattern] });
    expect(built.paths).toEqual(ALL.filter((other) => other !== path));
    expect(built.lockfile.dropped).toMatchObject([{ reason: "user_denied" }]);
    expect(built.warned("unmatched_deny")).toEqual([]);
  });

  test("the lists add up, and the lockfile only counts what the personal one denies", () => {
    const built = build(
      {
        ...TREE,
        "~/.claude/promote.deny": "\ufeff# mine\r\ndiary \r\ntypo\r\n",
        ".claude/promote.deny": "critic",
      },
      { memory: false },
    );
    expect(built.lockfile).toMatchObject({ deniedPrivately: 1, memory: [], agents: [] });
    expect(JSON.stringify(built.lockfile)).not.toMatch(/diary|typo|salary/);
    expect(built.warned("unmatched_deny")).toEqual(["typo"]);
  });

  test("--no-memory holds against an import of a memory file", () => {
    const user = untidyLaptop(TREE);
    user.write({ "~/.claude/CLAUDE.md": `@${user.path("memory/salary.md")}` });
    expect(user.build({ memory: false }).paths.join()).not.toContain("salary");
  });

  test("no link, import or mention brings along what is denied", () => {
    const built = build({
      ...TREE,
      "~/.claude/promote.deny": "diary\nsalary.md",
      "~/.claude/CLAUDE.md": "@skills/diary/SKILL.md",
      [`${A}/copy.md`]: link("~/.claude/skills/diary/SKILL.md"),
      [`${A}/more.md`]: "See ../diary/SKILL.md",
      "memory/alias.md": link("memory/salary.md"),
    });
    expect(built.configuration.files.filter(({ data }) => data.includes("Private"))).toEqual([]);
  });

  test.each([
    ["a negation", "*\n!a", "allow-list"],
    ["UTF-16", Buffer.from("\ufeffdiary", "utf16le"), "UTF-8"],
    ["a broken link", link("~/nowhere"), "Fix the file"],
  ])("a deny-list that is %s stops the build", (_, list, hint) => {
    expect(() => build({ ...TREE, "~/.claude/promote.deny": list })).toThrow(
      expect.objectContaining({ hint: expect.stringContaining(hint) }),
    );
  });

  test("on Pi, curated skills, duplicates, hooks and servers each have their code", () => {
    const built = build(
      {
        ...ONE,
        ".claude/skills/a/SKILL.md": skill("Second"),
        ".claude/skills/docx/SKILL.md": skill("D"),
        ".claude/skills/docx-notes/SKILL.md": skill("Only a similar name"),
        ".claude/skills/subagent-driven-development/SKILL.md": skill("S"),
        ".claude/settings.json": {
          hooks: { Stop: hooksOf("make") },
          permissions: { deny: ["Bash(rm:*)"] },
        },
        ".mcp.json": { mcpServers: { db: { command: "db" } } },
      },
      { runtime: "pi" },
    );
    expect(built.dropped).toEqual([
      "a shadowed",
      "docx no_harness_equivalent",
      "hooks/make hook",
      "mcp/db mcp_server",
    ]);
    expect(built.paths).toEqual([
      "prompt/deny-1.json",
      "skills/a/SKILL.md",
      "skills/docx-notes/SKILL.md",
      "skills/subagent-driven-development/SKILL.md",
    ]);
  });

  test("broken settings stop the build without being quoted", () => {
    expect(() => build({ ...ONE, "~/.claude/settings.json": '{"key": hunter2}' })).toThrow(
      /settings.json: it is not valid JSON$/,
    );
  });
});

describe("scopes", () => {
  const REPOSITORY = {
    "CLAUDE.md": "@AGENTS.md",
    "AGENTS.md": "Imported",
    ".claude/skills/a/SKILL.md": skill("The project's"),
    ".claude/memory/MEMORY.md": "Shared",
    ".gitignore": "*.log",
    "src/x.ts": "",
  };

  test("--scope project gives a teammate the same lockfile", () => {
    const [mine, theirs] = [
      {
        ...ONE,
        "CLAUDE.local.md": "L",
        "../CLAUDE.md": "Above",
        "memory/MEMORY.md": "M",
        ".claude/skills/a/run.log": "ignored",
        ...installed({ kit: { "commands/c.md": "C" } }),
      },
      {},
    ].map((own) => {
      const user = untidyLaptop({ ...REPOSITORY, ...own });
      execFileSync("git", ["init", "-q"], { cwd: user.project, env: user.env });
      return user.build({ scope: "project", memoryDir: user.path(".claude/memory") });
    });
    expect(mine.lockfile).toEqual(theirs.lockfile);
    expect(mine.lockfile).toMatchObject({
      context: ["project/CLAUDE.md", "project/AGENTS.md"],
      memory: ["MEMORY.md"],
      personalFiles: undefined,
      options: { memoryDir: ".claude/memory" },
    });
  });

  test("a plain subfolder builds its project", () => {
    const user = untidyLaptop({
      ...REPOSITORY,
      "memory/MEMORY.md": "M",
      "src/.claude/settings.local.json": {},
    });
    const { locations, manifest } = user.build({ project: user.path("src") });
    expect(locations.lockfile).toBe(user.path(".claude/promoted.lock.json"));
    expect(manifest).toEqual(user.build().manifest);
  });

  test("prompt fragments travel in order, and are remembered until forgotten", async () => {
    const user = untidyLaptop({
      ...ONE,
      "p/s.md": "System",
      "p/b.md": "First",
      "p/a.md": "Second",
    });
    await user.json(
      "build",
      "--system-prompt",
      "p/s.md",
      "--append-system-prompt",
      "p/b.md",
      "--append-system-prompt",
      "p/a.md",
    );
    const { manifest, file } = user.build({ project: user.path("p") });
    expect(
      [manifest.systemPrompt, ...manifest.appendSystemPrompt].map((path) =>
        String(file(path).data),
      ),
    ).toEqual(["System", "First", "Second"]);
    expect((await user.json("build", "--forget", "system-prompt")).lockfile.options).toEqual({
      name: "billing",
      appendSystemPrompt: ["p/b.md", "p/a.md"],
    });
  });
});

test("a skill never gets another scope's shared file in place of its own", () => {
  const user = untidyLaptop({
    [`${A}/SKILL.md`]: skill("A", "Read ../shared/style.md"),
    "~/.claude/skills/shared/style.md": "Mine",
    ".claude/skills/b/SKILL.md": skill("B", "Read ../shared/style.md"),
    ".claude/skills/shared/style.md": "Ours",
  });
  expect(() => user.build()).toThrow("both would travel as skills/shared/style.md");
  expect(String(user.build({ deny: ["a"] }).file("skills/shared/style.md").data)).toBe("Ours");
});
