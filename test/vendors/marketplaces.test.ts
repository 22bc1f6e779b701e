import { expect, test } from "vitest";
import { untidyLaptop } from "../support/build.ts";
import { skill } from "../support/laptop.ts";
import { catalog, startGitHost } from "../support/marketplace.ts";
import { output } from "../support/run.ts";
import { CLAUDE, vendorEnv } from "../support/vendors.ts";

test("a pinned plugin is the one that Claude Code installed, for each kind of git source", async () => {
  const host = await startGitHost();
  const [market, own] = [host.repository(), host.repository()];
  await own.commit({
    "skills/top/SKILL.md": skill("Top"),
    "sub/skills/deep/SKILL.md": skill("Deep"),
    "sub/skills/outside": { linkTo: "../../skills/top" },
  });
  const entries = [
    { name: "kit", source: "./plugins/kit" },
    { name: "bare", source: "bare" },
    { name: "loose", source: "./", strict: false, skills: ["./shared/one"] },
    { name: "both", source: "./plugins/both", strict: false, skills: ["./skills"] },
    { name: "hub", source: { source: "github", repo: own.name } },
    { name: "url", source: { source: "url", url: own.url, ref: "main", path: "sub" } },
    { name: "part", source: { source: "git-subdir", url: own.name, path: "sub" } },
  ];
  await market.commit({
    ...catalog(entries, { metadata: { pluginRoot: "./plugins" } }),
    "plugins/kit/.claude-plugin/plugin.json": { name: "kit", version: "1.0.0" },
    "plugins/kit/skills/s/SKILL.md": skill("S"),
    "plugins/kit/skills/s/tool": { program: "true\n" },
    "plugins/kit/skills/linked": { linkTo: "../../../shared/one" },
    "plugins/bare/commands/c.md": "Command",
    "plugins/both/.claude-plugin/plugin.json": { name: "both" },
    "plugins/both/skills/s/SKILL.md": skill("S"),
    "shared/one/SKILL.md": skill("One"),
  });
  const user = untidyLaptop({ "~/.gitconfig": host.asGitHub });
  const env = vendorEnv({ HOME: user.home, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" });
  const plugin = (...args) => output(CLAUDE, ["plugin", ...args], { cwd: user.project, env });
  await plugin("marketplace", "add", market.url, "--scope", "project");
  for (const { name } of entries) await plugin("install", `${name}@market`, "--scope", "project");
  expect(await plugin("list")).toContain("Plugin both has conflicting manifests");
  await market.commit({ "plugins/kit/skills/s/SKILL.md": skill("Newer") });
  await own.commit({ "skills/top/SKILL.md": skill("Newer") });

  const asInstalled = user.build();
  expect(asInstalled.lockfile.skills.map(({ name }) => name)).toEqual([
    "hub:top",
    "kit:linked",
    "kit:s",
    "loose:one",
    "part:deep",
    "url:top",
  ]);
  expect(asInstalled.lockfile.personalFiles).toBeUndefined();
  const { code, stdout, stderr } = await user.promote("build", "--scope", "project");
  expect(code, stderr).toBe(0);
  expect(stdout).toContain(asInstalled.bundle.digest);
  expect(stdout).not.toContain("your Claude Code has");
});
