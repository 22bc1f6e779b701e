import { realpathSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import ignore from "ignore";
import { afterAll, expect, test } from "vitest";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { agent, CACHE, installed, link, untidyLaptop } from "../support/build.ts";
import { skill } from "../support/laptop.ts";
import {
  MANIFEST_CASES,
  movedHome,
  pluginsWith,
  underPluginRoot,
} from "../support/plugin-cases.ts";
import { output } from "../support/run.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";

const model = await startScriptedModel(() => ({ text: "ok" }));
afterAll(() => model.close());
const builtIn = await ask(untidyLaptop({}));

/** What the real Claude Code loads. Its first message and its request each omit some skills. */
async function ask(user, cwd = user.project) {
  const env = claudeEnv(model.url, user.env);
  const args = ["-p", "--output-format", "stream-json", "--verbose"];
  const lines = (await output(CLAUDE, args, { cwd, env, input: "hi" })).split("\n");
  const init = lines.map((line) => JSON.parse(line)).find(({ subtype }) => subtype === "init");
  const { prompt } = model.requests.at(-1);
  const listing = prompt.split(/skills are available[^\n]*\n/)[1].split("</system-reminder>")[0];
  const listed = [...listing.matchAll(/^- (.+?)(?: \(\S+\))?(?:: (.*))?$/gm)];
  return {
    prompts: [...new Set([...init.slash_commands, ...listed.map((match) => match[1])])],
    descriptions: new Map(listed.map(([, name, description = ""]) => [name, description])),
    agents: init.agents,
    prompt,
    files: [...prompt.matchAll(/^Contents of (.*) \((?:user|project).*\):$/gm)].map((match) =>
      realpathSync(match[1]),
    ),
  };
}

/** Reasons for which Claude Code loads a thing, and a leaf goes without it. */
const OURS = ["no_harness_equivalent", "user_denied", "local_debris"];

async function expectAgreement(user, project = user.project) {
  const theirs = await ask(user, project);
  const { manifest, configuration, file } = user.build({ project });
  const dropped = (...kinds) =>
    configuration.dropped.filter((row) => kinds.includes(row.kind) && OURS.includes(row.reason));
  const names = (rows) => [...new Set(rows.map(({ name }) => name))].sort();
  const added = (key) => theirs[key].filter((name) => !builtIn[key].includes(name)).sort();
  // What waits for a matching read is not loaded yet.
  const prompts = [...manifest.skills.filter(({ paths }) => !paths), ...manifest.commands];
  const context = manifest.context.filter(({ paths }) => !paths).map(({ path }) => path);

  expect(names([...prompts, ...dropped("skill", "command")])).toEqual(added("prompts"));
  expect(names([...manifest.agents, ...dropped("agent")])).toEqual(added("agents"));
  // A plugin's command with no description of its own is listed with that of the skill it shadows.
  const wrapped = names(
    configuration.dropped.filter((row) => row.kind === "skill" && row.name.includes(":")),
  );
  for (const { name, description, disableModelInvocation } of prompts) {
    const shown = theirs.descriptions.get(name);
    if (disableModelInvocation) expect(shown, name).toBeUndefined();
    else if (shown !== undefined && description && !wrapped.includes(name))
      expect(description, name).toBe(shown);
  }
  for (const { name, description } of manifest.agents)
    expect(theirs.prompt).toContain(`- ${name}: ${description}`);

  const ours = [...context, ...manifest.memory.filter((path) => path === "memory/MEMORY.md")].map(
    (path) => realpathSync(file(path).origin),
  );
  const behind = dropped("instructions").map(({ origin }) => realpathSync(origin));
  expect([...ours, ...behind].sort()).toEqual(theirs.files.toSorted());
  // Claude Code takes rules in the file system's order, so only their place as a group is compared.
  const order = (files) =>
    files
      .filter((path) => !behind.includes(path))
      .map((path) => path.replace(/\/rules\/.*/, "/rules"));
  expect(order(ours)).toEqual(order(theirs.files));
}

const fields = (text: string) => `---\n${text}\n---\nThe body.\n`;

const FIXTURES = {
  "both scopes, and frontmatter as people write it": {
    "~/.claude/skills/same/SKILL.md": skill("The user's"),
    ".claude/skills/same/SKILL.md": skill("The project's"),
    "~/.claude/commands/beaten.md": "A command",
    ".claude/skills/beaten/SKILL.md": skill("A skill"),
    "~/.claude/skills/colon/SKILL.md": skill("Review: two axes"),
    "~/.claude/skills/windows/SKILL.md": `\ufeff${skill("Use when: x")}`.replaceAll("\n", "\r\n"),
    "~/.claude/skills/größe und maß/SKILL.md": skill("Größen"),
    "~/.claude/skills/twice/SKILL.md": fields("description: one\ndescription: two"),
    "~/.claude/skills/tabs/SKILL.md": fields("description: Tabs\nmetadata:\n\ta: b"),
    "~/.claude/skills/when/SKILL.md": fields("description: What\nwhen_to_use: When"),
    "~/.claude/skills/hidden/SKILL.md": fields("description: H\ndisable-model-invocation: yes"),
    "~/.claude/skills/later/SKILL.md": fields("description: L\npaths: src/*.ts"),
    "~/.claude/skills/hopeless/SKILL.md": fields('description: "a" and b'),
    "~/.claude/skills/js/SKILL.md": "---js\n{ description: 'evaluated' }\n---\nText",
    "~/.claude/skills/long/SKILL.md": `## ${"x".repeat(120)}`,
    "~/.claude/skills/lower/skill.md": skill("Wrong case"),
    "~/.claude/skills/group/nested/SKILL.md": skill("Too deep"),
    "~/.claude/skills/synced/SKILL.md": skill("Reserved"),
    "~/.claude/skills/pdf/SKILL.md": skill("Curated"),
    "~/.claude/skills/off/SKILL.md": skill("Off"),
    "~/.claude/skills/private/SKILL.md": skill("Denied"),
    "~/.claude/promote.deny": "private\n",
    "~/.claude/settings.json": { skillOverrides: { off: "off" } },
    "~/dotfiles/linked/SKILL.md": skill("Linked"),
    "~/.claude/skills/linked": link("~/dotfiles/linked"),
    "~/.claude/skills/linked-again": link("~/dotfiles/linked"),
    "~/.claude/skills/broken": link("~/nowhere"),
    ".claude/commands/go.md": fields("description: Go #1\nargument-hint: [a] [b]"),
    ".claude/commands/ns/deep/cmd.md": "Nested",
    ".claude/commands/folder/SKILL.md": skill("A folder"),
    ".claude/commands/folder/notes.md": "Not a command",
    "~/.claude/agents/a.md": agent("both"),
    ".claude/agents/sub/b.md": fields("name: both\ndescription: The project's"),
    ".claude/agents/nameless.md": skill("No name"),
    ".claude/agents/mute.md": fields("name: mute"),
    ".claude/agents/colon.md": agent("a:b"),
  },
  "instructions, rules, imports and memory": {
    "~/.claude/CLAUDE.md": link("~/dotfiles/claude.md"),
    "~/dotfiles/claude.md": "Mine @beside.md @~/notes.md",
    "~/dotfiles/beside.md": "Beside the real file",
    "~/notes.md": "Notes",
    "~/.claude/rules/a/b.md": "A rule",
    "../CLAUDE.md": "Above @outside.md",
    "../outside.md": "Outside",
    "CLAUDE.md":
      "See @1.md, and **@bold.md** @with\\ space.md#part @.env @../outside.md\n\n`@span.md` a@mail.md <!-- @comment.md -->\n\n```\n@fence.md\n```\n\n    @indent.md\n",
    ...Object.fromEntries(
      [1, 2, 3, 4, 5, 6].map((n) => [`${n}.md`, `Hop @${n + 1}.md @CLAUDE.md`]),
    ),
    ...Object.fromEntries(
      ["bold", "with space", "span", "mail", "comment", "fence", "indent"].map((name) => [
        `${name}.md`,
        name,
      ]),
    ),
    ".env": "A=1",
    "AGENTS.md": "Not with a CLAUDE.md",
    ".claude/CLAUDE.md": "Dotted",
    ".claude/rules/always.md": "Always",
    ".claude/rules/ts.md": fields("paths: src/**/*.{ts,tsx}"),
    ".claude/rules/excluded.md": "Excluded",
    ".claude/settings.json": { claudeMdExcludes: ["**/excluded.md"] },
    "CLAUDE.local.md": "Local",
    "memory/MEMORY.md": "- a fact",
  },
  "AGENTS.md and moved memory": {
    "AGENTS.md": "For agents @more.md",
    "more.md": "More",
    "CLAUDE.md": "\n",
    ".claude/rules/r.md": "A rule",
    ".claude/AGENTS.md": "A rule\r\n",
    "~/.claude/settings.json": { autoMemoryDirectory: "~/notes" },
    "~/notes/MEMORY.md": "Moved",
  },
  plugins: {
    ...installed(
      {
        one: {
          "skills/configure/SKILL.md": skill("One"),
          "commands/ns/run.md": skill("Run"),
          "agents/sub/file.md": agent("named"),
          "agents/bare.md": "No frontmatter",
          "CLAUDE.md": "Not loaded",
        },
        two: {
          ".claude-plugin/plugin.json": { name: "renamed" },
          "skills/configure/SKILL.md": skill("Two"),
        },
        custom: {
          ".claude-plugin/plugin.json": {
            name: "custom",
            skills: ["./more", "./single"],
            commands: ["./cmds", "./one.md"],
            agents: ["./x/q.md"],
          },
          "skills/standard/SKILL.md": skill("Standard"),
          "more/extra/SKILL.md": skill("Extra"),
          "single/SKILL.md": fields("name: solo\ndescription: Solo"),
          "commands/replaced.md": "Replaced",
          "cmds/a/b.md": "B",
          "one.md": "One",
          "agents/replaced.md": agent("replaced"),
          "x/q.md": agent("q"),
        },
        inline: {
          ".claude-plugin/plugin.json": {
            name: "inline",
            commands: {
              about: { source: "./README.md", description: "About" },
              hi: { content: "Hello" },
            },
          },
          "README.md": "Read",
        },
        root: { "SKILL.md": fields("name: top\ndescription: At the root") },
        subset: { "skills/in/SKILL.md": skill("In"), "skills/out/SKILL.md": skill("Out") },
        broken: { ".claude-plugin/plugin.json": "{", "skills/s/SKILL.md": skill("S") },
        stale: {},
        off: { "skills/s/SKILL.md": skill("S") },
      },
      { subset: { source: "./", strict: false, skills: ["./skills/in"] } },
    ),
    [`${CACHE}/one/1.0.0/skills/old/SKILL.md`]: skill("Old"),
    "~/.claude/plugins/marketplaces/market/never/skills/s/SKILL.md": skill("Never installed"),
    ".claude/settings.local.json": { enabledPlugins: { "off@market": false } },
    "~/.claude/skills/kit/.claude-plugin/plugin.json": { name: "kit" },
    "~/.claude/skills/kit/skills/tool/SKILL.md": skill("Among the skills"),
  },
  "manifests that do and do not load": pluginsWith(MANIFEST_CASES),
  "plugins that were installed under another home": movedHome("/Users/old/.claude"),
  "a name under pluginRoot": underPluginRoot("live"),
  "a directory marketplace, with a path beside pluginRoot": underPluginRoot("./live"),
  "a path without ./ beside pluginRoot": {
    ...underPluginRoot("plugins/live"),
    "CLAUDE.md": "Ours",
  },
  "hooks that are no object": {
    "~/.claude/settings.json": { hooks: [], skillOverrides: { a: "off" } },
    ".claude/settings.json": { hooks: null, skillOverrides: { b: "off" } },
    ...Object.fromEntries(
      [..."abc"].map((name) => [`.claude/skills/${name}/SKILL.md`, skill("S")]),
    ),
  },
};

test.each(Object.entries(FIXTURES))("Claude Code loads what we do: %s", (_, tree) =>
  expectAgreement(untidyLaptop(tree)),
);

test("and an import from outside the project, once the user has approved it", async () => {
  const user = untidyLaptop({ "CLAUDE.md": "@~/shared.md", "~/shared.md": "Shared" });
  const projects = { [user.project]: { hasClaudeMdExternalIncludesApproved: true } };
  user.write({ "~/.claude.json": JSON.stringify({ projects }) });
  await expectAgreement(user);
  expect(user.build().paths).toContain("context/home/shared.md");
});

test("and from a subfolder, a worktree and a very long path", async () => {
  const user = untidyLaptop({
    "CLAUDE.md": "Root",
    ".claude/skills/a/SKILL.md": skill("Root"),
    ".claude/skills/b/SKILL.md": skill("Root only"),
    "api/CLAUDE.md": "Package",
    "api/.claude/skills/a/SKILL.md": skill("Package"),
    "memory/MEMORY.md": "Shared",
  });
  await expectAgreement(user, user.path("api"));

  const git = (...args) =>
    output("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], {
      cwd: user.project,
      env: user.env,
    });
  await git("init", "-q");
  await git("add", ".");
  await git("commit", "-qm", "Start");
  await git("worktree", "add", "-q", "../tree");
  await expectAgreement(user, user.path("../tree"));
  expect(user.build({ project: user.path("../tree") }).manifest.memory).toHaveLength(1);

  const long = user.path(`../${"é-long/".repeat(32)}end`);
  user.write({ [join("..", `${"é-long/".repeat(32)}end`, "CLAUDE.md")]: "Far" });
  const { memoryDir } = user.build({ project: long }).locations;
  user.write({ [`~/${memoryDir.slice(user.home.length)}/MEMORY.md`]: "Found" });
  await expectAgreement(user, long);
});

test.each([
  ["with", { "CLAUDE.md": "Root" }],
  ["without", {}],
])("and after each read in a subfolder, %s a CLAUDE.md at the root", async (_, root) => {
  const reads = ["top.ts", "web/x.ts", "api/x.md", "api/lib/x.ts", "api/src/x.ts", "api/deep/x.ts"];
  const texts = [
    "api/CLAUDE.local.md",
    "api/.claude/CLAUDE.md",
    "api/AGENTS.md",
    "web/AGENTS.md",
    "api/deep/CLAUDE.md",
    "api/.claude/rules/all.md",
    "shared.md",
    "api/.claude/commands/c.md",
  ];
  const marked = (path, head = "", tail = "") => [
    path,
    `${head}MARK_${path.replace(/\W/g, "_")} ${tail}`,
  ];
  const rule = (name, glob) =>
    marked(`api/.claude/rules/${name}.md`, `---\npaths: "${glob}"\n---\n`);
  const user = untidyLaptop({
    ...root,
    ...Object.fromEntries([
      ...reads.map((path) => [path, "Read"]),
      ...texts.map((path) => marked(path)),
      marked("api/CLAUDE.md", "", "@../shared.md"),
      rule("anchored", "src/*.ts"),
      rule("anywhere", "*.ts"),
      rule("from-root", "api/src/*.ts"),
      marked("api/.claude/skills/s/SKILL.md", "---\npaths: src/**\ndescription: ", "\n---\n"),
      marked("web/.claude/skills/s/SKILL.md", "---\ndescription: ", "\n---\n"),
    ]),
  });
  const marksIn = (text) => [...new Set(text.match(/MARK_\w+/g))].sort();
  // Claude Code looks for a folder's skills in the background, so they may miss the next request.
  // Each read is therefore followed by a pause and a read that reveals nothing.
  const reader = await startScriptedModel(async ({ results }) => {
    const isPause = results.length % 2 === 1;
    if (isPause) await sleep(400);
    const next = isPause ? "top.ts" : reads[results.length / 2];
    return next ? { tools: [{ name: "Read", input: { file_path: user.path(next) } }] } : "Done.";
  });
  await output(CLAUDE, ["-p", "--permission-mode", "default"], {
    cwd: user.project,
    env: claudeEnv(reader.url, user.env),
    input: "hi",
  }).finally(() => reader.close());

  const { manifest, file } = user.build();
  const oursAfter = (read) =>
    [...manifest.context, ...manifest.skills]
      .filter(({ paths }) => !paths || read.some((path) => ignore().add(paths).ignores(path)))
      .map(({ path }) => file(path).data)
      .join();
  const theirs = reader.requests
    .filter(({ results }) => results.length % 2 === 0)
    .map(({ body }) => marksIn(JSON.stringify(body)));
  expect(theirs.at(-1).length).toBeGreaterThan(9);
  expect(theirs.map((_, count) => marksIn(oursAfter(reads.slice(0, count))))).toEqual(theirs);
});

test("and in generated trees", async () => {
  const name = fc.constantFrom("alpha", "beta", "two words", "été", "xlsx", "v1.2");
  const scope = fc.constantFrom("~/.claude", ".claude", `${CACHE}/kit/1.1.0`);
  const header = fc.constantFrom(
    "description: Plain",
    "description: When: x",
    "description: >\n  Folded\n  text",
    "name: other\ndescription: 'Aliased'",
    "description: Hint\nargument-hint: [a] [b]",
  );
  const saved = (text) =>
    fc
      .tuple(text, fc.boolean(), fc.boolean())
      .map(
        ([body, bom, crlf]) =>
          (bom ? "\ufeff" : "") + (crlf ? body.replaceAll("\n", "\r\n") : body),
      );
  const text = saved(fc.oneof(header.map(fields), fc.constant("# A heading\n\nText\n")));
  const note = fc.constantFrom("docs/a.md", "docs/b.md", "c.md");
  const instructions = saved(
    fc
      .array(note, { maxLength: 2 })
      .map((paths) => `Rule\n${paths.map((path) => `@${path}\n`).join("")}`),
  );
  const file = fc.oneof(
    fc.tuple(
      fc.tuple(scope, name).map(([dir, n]) => `${dir}/skills/${n}/SKILL.md`),
      text,
    ),
    fc.tuple(
      fc
        .tuple(scope, fc.constantFrom("", "ns/"), name)
        // Neither of Claude Code's lists shows a plugin's command with a space and no description.
        .filter(([dir, , n]) => !(dir.startsWith(CACHE) && n.includes(" ")))
        .map(([dir, ns, n]) => `${dir}/commands/${ns}${n}.md`),
      text,
    ),
    fc
      .tuple(scope, name)
      .chain(([dir, n]) =>
        fc.tuple(fc.constant(`${dir}/agents/${n}.md`), saved(fc.constant(agent(n)))),
      ),
    fc.tuple(
      fc.oneof(
        note,
        fc.constantFrom(
          "CLAUDE.md",
          "AGENTS.md",
          "CLAUDE.local.md",
          ".claude/CLAUDE.md",
          "~/.claude/CLAUDE.md",
          "~/.claude/rules/r.md",
          ".claude/rules/r.md",
          "memory/MEMORY.md",
        ),
      ),
      instructions,
    ),
  );
  await fc.assert(
    fc.property(fc.array(file, { minLength: 12, maxLength: 30 }), (files) =>
      expectAgreement(
        untidyLaptop({
          ...installed({ kit: { "README.md": "Kit" } }),
          ...Object.fromEntries(files),
        }),
      ),
    ),
    { numRuns: Number(process.env.RUNS ?? 12), endOnFailure: true },
  );
});
