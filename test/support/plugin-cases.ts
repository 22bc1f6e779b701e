import { agent, installed } from "./build.ts";
import { skill } from "./laptop.ts";

/** A plugin's name, the rest of its plugin.json, and whether Claude Code loads it. */
export const MANIFEST_CASES: [string, object, boolean][] = [
  ["sound", { skills: ["./pack/t"], agents: "./x/a.md" }, true],
  ["odd-notes", { author: "Me", keywords: "a", license: 1, unknown: 1, hooks: [] }, true],
  ["bare-skills", { skills: ["pack/t"] }, false],
  ["bare-commands", { commands: "x/c.md" }, false],
  ["bare-source", { commands: { c: { source: "x/c.md" } } }, false],
  ["bare-hooks", { hooks: "hooks/h.json" }, false],
  ["bare-servers", { mcpServers: "x.json" }, false],
  ["bare-styles", { outputStyles: "x" }, false],
  ["null-hooks", { hooks: null }, false],
  ["agent-folder", { agents: ["./x"] }, false],
  ["number-version", { version: 1 }, false],
  ["needs-sound", { dependencies: ["sound", "sound@market", { name: "odd-notes" }] }, true],
  ["needs-absent", { dependencies: ["absent"] }, false],
  ["a-chain", { dependencies: ["needs-absent"] }, false],
  ["needs-broken", { dependencies: ["bare-skills"] }, false],
];

export function pluginsWith(cases: typeof MANIFEST_CASES) {
  const plugin = (manifest: object) => ({
    ".claude-plugin/plugin.json": manifest,
    "skills/s/SKILL.md": skill("S"),
    "pack/t/SKILL.md": skill("T"),
    "x/a.md": agent("a"),
    "x/c.md": "C",
  });
  return installed(
    Object.fromEntries(cases.map(([name, rest]) => [name, plugin({ name, ...rest })])),
  );
}

/** An installed plugin whose records were written while ~/.claude was at `old`. */
export function movedHome(old: string) {
  const tree = installed({ kit: { "skills/s/SKILL.md": skill("S") } });
  const [install] = tree["~/.claude/plugins/installed_plugins.json"].plugins["kit@market"];
  const { market } = tree["~/.claude/plugins/known_marketplaces.json"];
  const moved = (path: string) =>
    path.replace("~/.claude", old).replaceAll("/", old.includes("\\") ? "\\" : "/");
  install.installPath = moved(install.installPath);
  market.installLocation = moved(market.installLocation);
  return tree;
}

/** A directory marketplace with a pluginRoot, and a plugin both under that and at its top. */
export function underPluginRoot(source: string) {
  return {
    "~/.claude/settings.json": { enabledPlugins: { "live@here": true } },
    "~/.claude/plugins/known_marketplaces.json": {
      here: {
        source: { source: "directory", path: "~/here" },
        installLocation: "~/here",
        lastUpdated: "2026-01-01T00:00:00Z",
      },
    },
    "~/here/.claude-plugin/marketplace.json": {
      name: "here",
      owner: { name: "example" },
      metadata: { pluginRoot: "./plugins" },
      plugins: [{ name: "live", source }],
    },
    "~/here/live/skills/top/SKILL.md": skill("Top"),
    "~/here/plugins/live/skills/under/SKILL.md": skill("Under"),
  };
}
