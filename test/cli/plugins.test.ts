import { expect, test } from "vitest";
import { findEntry } from "../../core/bundle/manifest.ts";
import { build, installed } from "../support/build.ts";
import { skill } from "../support/laptop.ts";
import {
  MANIFEST_CASES,
  movedHome,
  pluginsWith,
  underPluginRoot,
} from "../support/plugin-cases.ts";

const SKILL = { "skills/s/SKILL.md": skill("S") };
const skillsOf = (tree) =>
  build({ ...tree, "CLAUDE.md": "Ours" }).lockfile.skills.map(({ name }) => name);

test("on Pi, a plugin's other components, and saved workflows, are each listed once", () => {
  const manifest = { name: "kit", lspServers: "./.lsp.json", license: "MIT", colour: "red" };
  const built = build(
    {
      ...installed({
        kit: {
          ...SKILL,
          ".claude-plugin/plugin.json": manifest,
          ".lsp.json": { go: { command: "gopls" } },
          "bin/tool": "#!/bin/sh",
          "workflows/w.js": "",
          "themes/dark.json": {},
        },
      }),
      ".claude/workflows/audit.js": "",
    },
    { runtime: "pi" },
  );
  expect(built.dropped).toEqual([
    "lsp/kit:go needs_claude_code",
    "plugin.json/colour unknown_key",
    "plugins/kit/bin needs_claude_code",
    "plugins/kit/workflows needs_claude_code",
    "workflows/audit.js needs_claude_code",
  ]);
  expect(built.warnings).toEqual([]);
});

test("a plugin that Claude Code does not load stays behind, with the cause", () => {
  const built = build(pluginsWith(MANIFEST_CASES));
  const loads = (name) => built.lockfile.skills.some((row) => row.name === `${name}:s`);
  expect(MANIFEST_CASES.map(([name, manifest]) => [name, manifest, loads(name)])).toEqual(
    MANIFEST_CASES,
  );
  const cause = (name) => built.warnings.find(({ subject }) => subject === `${name}@market`).detail;
  expect(cause("bare-skills")).toContain('must start with "./"');
  expect(cause("needs-absent")).toContain("depends on absent@market");
});

test.each(["extraKnownMarketplaces", "additionalMarketplaces"])(
  "in the project scope %s finds a plugin, whatever it needs from a marketplace of the user's",
  (key) => {
    const tree = {
      ".claude/settings.json": {
        [key]: { here: { source: { source: "directory", path: "./market" } } },
        enabledPlugins: { "kit@here": true },
      },
      "market/.claude-plugin/marketplace.json": { plugins: [{ name: "kit", source: "./kit" }] },
      "market/kit/.claude-plugin/plugin.json": { name: "kit", dependencies: ["base@elsewhere"] },
      "market/kit/skills/s/SKILL.md": skill("S"),
    };
    expect(build(tree, { scope: "project" }).paths).toEqual(["plugins/kit/skills/s/SKILL.md"]);
  },
);

test("only `true` turns a plugin on", () => {
  const settings = { enabledPlugins: { "kit@market": ["1.1.0"] } };
  expect(skillsOf({ ...installed({ kit: SKILL }), "~/.claude/settings.json": settings })).toEqual(
    [],
  );
});

test.each(["/Users/old/.claude", "C:\\Users\\old\\.claude"])(
  "records that were written under %s lead to the plugins here",
  (old) => expect(skillsOf(movedHome(old))).toEqual(["kit:s"]),
);

test.each([
  ["live", ["live:under"]],
  ["./live", ["live:top"]],
  ["plugins/live", []],
])("under metadata.pluginRoot, the source %s gives %j", (source, skills) => {
  expect(skillsOf(underPluginRoot(source))).toEqual(skills);
});

test.each(["../...", "../../...", "ROOT/...", "ROOT/./", "ROOT/skills/..."])(
  "the text %s names nothing",
  (text) => {
    const body = `Paths look like ${text.replace("ROOT", "$CLAUDE_PLUGIN_ROOT")} here`;
    const kit = { "skills/s/SKILL.md": skill("S", body), "README.md": "R", "skills/x/y.md": "Y" };
    expect(build(installed({ kit })).paths).toEqual(["plugins/kit/skills/s/SKILL.md"]);
  },
);

test("a plugin's name may be left out, unless two plugins have the rest", () => {
  const tree = {
    ...installed({ kit: { ...SKILL, "skills/lfg/SKILL.md": skill("Go") }, other: SKILL }),
    ".claude/commands/ops/deploy.md": "Not a plugin's",
  };
  const { manifest } = build(tree, { entry: "/lfg" });
  expect(manifest.entry).toBe("kit:lfg");
  expect(["s", "deploy"].map((name) => findEntry(manifest, name))).toEqual([undefined, undefined]);
  const own = build({ ...tree, ".claude/commands/lfg.md": "Ours" }, { entry: "lfg" });
  expect(own.manifest.entry).toBe("lfg");
});
