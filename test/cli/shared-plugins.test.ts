import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { snapshotOf } from "../../cli/resolve/pins/snapshot.ts";
import { marketplaceSource, pluginSource, withoutLogin } from "../../cli/resolve/pins/sources.ts";
import { build, CACHE, installed, untidyLaptop } from "../support/build.ts";
import { laptop, skill } from "../support/laptop.ts";
import { catalog, enabling, startGitHost, TOKEN } from "../support/marketplace.ts";

// A build waits for git without yielding, so those that fetch from this process's server run the CLI.

const host = await startGitHost();
const LOCKFILE = ".claude/promoted.lock.json";
const HOOKS = { Stop: [{ hooks: [{ type: "command", command: "true" }] }] };
const kit = (version: string) => ({
  "kit/.claude-plugin/plugin.json": { name: "kit", version },
  "kit/skills/s/SKILL.md": skill(`Version ${version}`),
});

async function market(files = {}) {
  const repository = host.repository();
  const first = await repository.commit({
    ...catalog([{ name: "kit", source: "./kit" }]),
    ...kit("1.0.0"),
    ...files,
  });
  const source = { source: "git", url: repository.url };
  return { ...repository, first, source, settings: enabling(source, "kit") };
}

/** Someone with a checkout of the author's project, and a home of their own. */
function teammateOf(author, files = {}, env = {}) {
  const settings = readFileSync(author.path(".claude/settings.json"));
  const checkout = { ".claude/settings.json": settings, [LOCKFILE]: author.lockfileText() };
  return untidyLaptop({ ...files, ...checkout }, env);
}

/** What Claude Code leaves in a home when it installs kit. */
function installedKit(source, version: string, gitCommitSha: string) {
  const tree = installed({ kit: { "skills/s/SKILL.md": skill("Edited by hand") } });
  tree["~/.claude/plugins/known_marketplaces.json"].market.source = source;
  const [record] = tree["~/.claude/plugins/installed_plugins.json"].plugins["kit@market"];
  Object.assign(record, { version, gitCommitSha });
  return tree;
}

const pin = (user, ...args) => user.json("build", "--scope", "project", ...args);
const failure = async (user, ...args) => {
  const { code, stdout, stderr } = await user.promote(
    "build",
    "--scope",
    "project",
    "--json",
    ...args,
  );
  expect(stdout + stderr).not.toContain(TOKEN);
  return { exit: code, ...JSON.parse(stdout).error };
};

test("two homes and a clean CI checkout build the same digest", async () => {
  const { commit, first, source, settings, publicUrl } = await market({
    "kit/hooks/hooks.json": { hooks: HOOKS },
    "kit/bin/tool": { program: "true\n" },
    "kit/package.json": { scripts: { postinstall: "touch $HOME/ran" } },
    ".gitattributes": "* text=auto filter=mark\n",
  });
  const second = await commit(kit("2.0.0"));
  const author = untidyLaptop({ ...settings, ...installedKit(source, "1.0.0", first) });
  const { digest, lockfile } = await pin(author, "--out", "bundle.tgz");
  expect(lockfile.plugins).toEqual([
    {
      name: "kit@market",
      marketplace: { source: publicUrl, commit: first },
      hash: expect.any(String),
    },
  ]);
  expect(lockfile.personalFiles).toBeUndefined();
  expect(author.lockfileText()).not.toContain(TOKEN);
  const built = author.build();
  expect(String(built.file("plugins/kit/skills/s/SKILL.md").data)).toBe(skill("Version 1.0.0"));
  expect(built.file("plugins/kit/bin/tool").executable).toBe(true);
  expect(built.configuration.files.filter(({ data }) => data.includes(TOKEN))).toEqual([]);

  const teammate = teammateOf(author, {
    ...installedKit(source, "2.0.0", second),
    "~/.gitconfig": `[core]\nautocrlf = true\nhooksPath = ~/hooks\n[filter "mark"]\nsmudge = touch $HOME/ran\n`,
    "~/hooks/reference-transaction": "#!/bin/sh\ntouch $HOME/ran\n",
  });
  chmodSync(teammate.path("~/hooks/reference-transaction"), 0o755);
  const { code, stdout } = await teammate.promote("build", "--check");
  expect(code).toBe(0);
  expect(stdout).toContain(digest);
  expect(stdout).toContain(
    `kit@market 1.0.0 at ${first.slice(0, 12)} (your Claude Code has 2.0.0)`,
  );
  expect(existsSync(teammate.path("~/ran"))).toBe(false);

  const ci = teammateOf(author, {}, { CI: "true" });
  ci.env.XDG_CACHE_HOME = ci.path(".cache");
  expect((await ci.json("build", "--check")).digest).toBe(digest);
});

test("a pin moves only when asked, outlives its source in the cache, and no edit of the cache travels", async () => {
  const { commit, first, settings, remove } = await market({ "kit/skills/s/data": "plain" });
  const author = untidyLaptop(settings);
  const { digest } = await pin(author);
  const second = await commit(kit("2.0.0"));
  const cache = author.path("~/.cache/promote/plugins");
  const [folder] = readdirSync(cache).filter((name) => name !== ".gitignore");
  const skillDir = join(cache, folder, "files/skills/s");
  for (const name of ["SKILL.md", "added.md"]) {
    writeFileSync(join(skillDir, name), skill("Edited"));
    expect((await pin(author)).digest).toBe(digest);
  }
  chmodSync(join(skillDir, "data"), 0o755);
  expect(author.build().bundle.digest).toBe(digest);

  const { stdout } = await author.promote("build", "--update-plugin", "kit");
  expect(stdout).toContain(`2.0.0 at ${second.slice(0, 12)} (was at ${first.slice(0, 12)})`);
  expect(() => author.build({ updatePlugin: ["kti"] })).toThrow("not a pinned plugin");

  remove();
  expect((await author.promote("build", "--check")).code).toBe(0);
  rmSync(cache, { recursive: true });
  expect(await failure(author)).toMatchObject({ exit: 1, code: "plugin_unreachable" });
});

test("an edited lockfile, a force-push and a wrong ref each have their reason", async () => {
  const { commit, first, git, settings, source } = await market();
  const author = laptop(settings);
  await pin(author);
  const rewritten = await commit(kit("1.0.1"), "--amend");
  await git("reflog", "expire", "--expire=now", "--all");
  await git("gc", "-q", "--prune=now");

  const gone = await failure(teammateOf(author));
  expect(gone).toMatchObject({ exit: 4, code: "plugin_gone" });
  expect(gone.hint).toContain("--update-plugin kit@market");
  author.write({ [LOCKFILE]: author.lockfileText().replace(first, rewritten) });
  expect(await failure(author)).toMatchObject({ exit: 4, code: "plugin_mismatch" });
  author.write(enabling({ ...source, ref: "v9" }, "kit"));
  expect((await failure(author)).message).toContain("no branch or tag v9");

  await git("tag", "-a", "-m", "release", "v9");
  expect((await pin(author)).lockfile.plugins[0].marketplace).toMatchObject({
    ref: "v9",
    commit: rewritten,
  });
});

test("each kind of git source is pinned, also when only the author's home names the marketplace", async () => {
  const own = host.repository();
  const old = await own.commit({
    "skills/top/SKILL.md": skill("T"),
    "sub/skills/deep/SKILL.md": skill("D"),
  });
  const newest = await own.commit({ "skills/late/SKILL.md": skill("L") });
  const entries = [
    { name: "bare", source: "kit" },
    { name: "hub", source: { source: "github", repo: own.name } },
    { name: "loose", source: "./", strict: false, skills: ["./more/one"] },
    { name: "part", source: { source: "git-subdir", url: own.url, path: "sub" } },
    { name: "url", source: { source: "url", url: own.url, sha: old } },
  ];
  const { name } = await market({
    ...catalog(entries, { metadata: { pluginRoot: "./" } }),
    "more/one/SKILL.md": skill("1"),
    "more/two/SKILL.md": skill("2"),
  });
  const known = { market: { source: { source: "github", repo: name }, installLocation: "gone" } };
  const author = untidyLaptop({
    ...enabling(undefined, ...entries.map((entry) => entry.name)),
    "~/.gitconfig": host.asGitHub,
    "~/.claude/plugins/known_marketplaces.json": known,
  });
  const { digest, lockfile } = await pin(author);
  expect(lockfile.skills.map((row) => row.name)).toEqual([
    "hub:late",
    "hub:top",
    "kit:s",
    "loose:one",
    "part:deep",
    "url:top",
  ]);
  expect(lockfile.plugins.map(({ repository }) => repository?.commit)).toEqual([
    undefined,
    newest,
    undefined,
    newest,
    old,
  ]);
  expect(author.lockfileText()).not.toContain(TOKEN);

  await own.commit({ "skills/later/SKILL.md": skill("L") });
  const ci = teammateOf(author, { "~/.gitconfig": host.asGitHub });
  expect((await ci.json("build", "--check")).digest).toBe(digest);
});

test("a marketplace in the repository can name a plugin in git", async () => {
  const own = host.repository();
  const commit = await own.commit({ "skills/s/SKILL.md": skill("S") });
  const author = untidyLaptop({
    ...enabling({ source: "directory", path: "." }, "kit"),
    ...catalog([{ name: "kit", source: { source: "url", url: own.url } }]),
  });
  const { lockfile } = await pin(author);
  expect(lockfile.plugins).toMatchObject([{ repository: { source: own.publicUrl, commit } }]);
  expect(author.build().lockfile.skills).toMatchObject([{ name: "kit:s" }]);
});

test("links are followed within the marketplace only, and a submodule or LFS file must be denied", async () => {
  const author = laptop({ "~/private.md": "Private" });
  const { commit, first, git, settings } = await market({
    "shared/SKILL.md": skill("Shared"),
    "kit/skills/shared": { linkTo: "../../shared" },
    "kit/skills/s/absolute.md": { linkTo: author.path("~/private.md") },
    "kit/skills/s/above.md": { linkTo: "../../../../private.md" },
    "kit/skills/s/loop": { linkTo: ".." },
    "kit/skills/s/large.bin": "version https://git-lfs.github.com/spec/v1\n",
  });
  await git("update-index", "--add", "--cacheinfo", `160000,${first},kit/vendor`);
  await commit({});
  author.write(settings);
  expect((await failure(author)).hint).toContain("--deny plugins/kit/vendor");
  expect((await failure(author, "--deny", "plugins/kit/vendor")).message).toContain("Git LFS");

  const { lockfile, warnings } = await pin(
    author,
    "--deny",
    "plugins/kit/vendor",
    "--deny",
    "*.bin",
  );
  expect(lockfile.skills.map(({ name }) => name)).toEqual(["kit:s", "kit:shared"]);
  expect(warnings.map(({ code, subject }) => `${code} ${subject}`)).toEqual(
    ["above.md", "absolute.md", "loop"].map((name) => `unsafe_path plugins/kit/skills/s/${name}`),
  );
});

test("a path in a plugin's own files brings nothing from outside it, and a missing dependency is told", async () => {
  const up = "./../../../../../private";
  const paths = {
    skills: up,
    commands: up,
    outputStyles: up,
    workflows: up,
    mcpServers: `${up}/mcp.json`,
  };
  const { source } = await market({
    ...catalog(["kit", "needy"].map((name) => ({ name, source: `./${name}` }))),
    "kit/.claude-plugin/plugin.json": { name: "kit", ...paths },
    "kit/skills/s/SKILL.md": skill("S", `Read \${CLAUDE_PLUGIN_ROOT}/${up}/SKILL.md`),
    "needy/.claude-plugin/plugin.json": { name: "needy", dependencies: ["base"] },
  });
  const author = untidyLaptop({
    ...enabling(undefined, "kit", "needy"),
    "~/.claude/plugins/known_marketplaces.json": { market: { source, installLocation: "gone" } },
    "~/private/SKILL.md": skill("Private"),
    "~/private/flow.js": "// Private",
    "~/private/mcp.json": { mcpServers: { Private: { command: "true" } } },
  });
  await pin(author, "--runtime", "claude");
  const { configuration, file, warned } = author.build();
  const root = join(file("plugins/kit/skills/s/SKILL.md").origin, "../../..");
  expect(join(root, up)).toBe(author.path("~/private"));
  expect(configuration.files.filter(({ data }) => data.includes("Private"))).toEqual([]);
  expect(warned("plugin_unavailable")).toEqual(["needy@market"]);
});

const inline = (source) => ({ source: "settings", plugins: [{ name: "kit", source }] });

test.each([
  [undefined, "nothing says where"],
  [{ source: "url", url: "http://127.0.0.1/marketplace.json" }, 'type "url"'],
  [{ source: "directory", path: "../home" }, "the repository does not have"],
  [{ source: "git", url: "ext::true" }, "https, http or ssh"],
  [inline({ source: "npm", package: "kit" }), 'type "npm"'],
  [inline({ source: "command", command: "true" }), 'type "command"'],
])("the source %j stops the build, until the plugin is denied", (source, cause) => {
  const tree = { ...enabling(source, "kit"), "CLAUDE.md": "Ours" };
  expect(() => build(tree, { scope: "project" })).toThrow(cause);
  const denied = build(tree, { scope: "project", deny: ["kit@market"] });
  expect(denied.dropped).toEqual(["kit@market user_denied"]);
  expect(denied.warnings).toEqual([]);
});

test.each([
  { url: "file:///srv/market" },
  { url: "/srv/market" },
  { url: "--upload-pack=true" },
  { url: "ssh://-oProxyCommand=true/x" },
  { url: "http://127.0.0.1/a\n[core]" },
  { url: "http://127.0.0.1/a@localhost/trusted.git" },
  { ref: "--upload-pack=true" },
  { ref: "main:refs/heads/x" },
  { path: "a/../../b" },
  { path: "/etc" },
])("a source with %j is refused", (fields) => {
  const base = { url: "http://127.0.0.1/a.git", path: "a", ...fields };
  expect(() => marketplaceSource({ source: "git", ...base })).toThrow();
  expect(() => pluginSource({ source: "git-subdir", ...base })).toThrow();
});

test.each([
  ["https://user:p@ss@localhost/a.git", "https://localhost/a.git"],
  ["https://token@localhost/a.git?key=1", "https://localhost/a.git"],
  ["ssh://git:secret@localhost/a.git", "ssh://git@localhost/a.git"],
  ["git@localhost:a.git", "git@localhost:a.git"],
])("%s is recorded as %s", (url, recorded) => expect(withoutLogin(url)).toBe(recorded));

test("names that git can store and a folder cannot are left out or refused", () => {
  const file = { mode: "100644", id: "", size: 0 };
  const folder = () => new Map([["x", file]]);
  const snapshot = (...entries) =>
    snapshotOf({
      id: "c",
      tree: new Map(entries),
      read: (leaves) => leaves.map(() => Buffer.alloc(0)),
    });
  const { files, omitted } = snapshot(
    ["..", folder()],
    [".GIT", folder()],
    ["a\\b", file],
    ["ok", file],
  );
  expect(files.map(({ path }) => path)).toEqual(["ok"]);
  expect(omitted).toHaveLength(3);
  expect(() => snapshot(["Docs", folder()], ["docs", folder()])).toThrow("only in case");
});

test("an installed plugin is personal unless the project's settings enable it", () => {
  const tree = installed({
    kit: { "skills/s/SKILL.md": skill("S"), "hooks/hooks.json": { hooks: HOOKS } },
  });
  expect(build(tree).file("plugins/kit/skills/s/SKILL.md")).toMatchObject({
    personal: true,
    origin: expect.stringContaining(CACHE.slice(1)),
  });
  const shared = build({ ...tree, ...enabling(undefined, "kit") });
  expect(shared.lockfile.personalFiles).toBeUndefined();
  expect(shared.configuration.personalComponents).toEqual([]);
});

test('with "strict": false, a plugin that has both a plugin.json and components in its entry does not load', () => {
  const files = { ".claude-plugin/plugin.json": { name: "kit" }, "skills/s/SKILL.md": skill("S") };
  const warned = (entry) =>
    build({ ...installed({ kit: files }, { kit: entry }), "CLAUDE.md": "Ours" }).warned(
      "plugin_unavailable",
    );
  expect(warned({ strict: false, skills: ["./skills"] })).toEqual(["kit@market"]);
  expect(warned({ strict: false })).toEqual([]);
});
