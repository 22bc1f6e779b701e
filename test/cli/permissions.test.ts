import { posix } from "node:path";
import { expect, test } from "vitest";
import { ruleListsIn } from "../../core/bundle/rule-files.ts";
import { PermissionRules } from "../../core/claude/permissions.ts";
import { untidyLaptop } from "../support/build.ts";
import { skill } from "../support/laptop.ts";

const settings = (...deny: string[]) => JSON.stringify({ permissions: { deny } });

const denyRulesIn = (files) => ruleListsIn(files).flatMap(({ rules }) => rules);

function laptop() {
  const user = untidyLaptop({ ".claude/skills/a/SKILL.md": skill("A") });
  user.write({
    "~/.claude/settings.json": settings("Edit(/skills/**)", `Read(/${user.home}/.ssh/**)`),
    ".claude/settings.json": settings("Bash(terraform apply:*)", `Read(/${user.project}/.env)`),
  });
  return user;
}

test("permissions.deny travels, with no path of this machine and no warning", () => {
  const { configuration, warnings, lockfile } = laptop().build();
  expect(denyRulesIn(configuration.files)).toEqual([
    "Edit(~/.claude/skills/**)",
    "Read(~/.ssh/**)",
    "Bash(terraform apply:*)",
    "Read(/.env)",
  ]);
  expect([warnings, lockfile.personalFiles, lockfile.binaries]).toEqual([[], 1, []]);
});

test("a rule that reaches the project through the home folder holds in a leaf's checkout", () => {
  const user = untidyLaptop({ "~/code/app/.claude/skills/a/SKILL.md": skill("A") });
  user.write({
    "~/.claude/settings.json": settings(
      "Read(~/code/app/secrets/**)",
      "Read(~/.aws/)",
      "Read(~/**/*.pem)",
    ),
  });
  const { files } = user.build({ project: user.path("~/code/app") }).configuration;
  expect(denyRulesIn(files)).toEqual(["Read(/secrets/**)", "Read(~/.aws)", "Read(//**/*.pem)"]);
});

test.each([{ scope: "project" }, { deny: ["permissions/user"] }])(
  "with %j, the user's own rules stay behind",
  (options) => {
    const { files } = laptop().build(options).configuration;
    expect(denyRulesIn(files)).toEqual(["Bash(terraform apply:*)", "Read(/.env)"]);
  },
);

test.each([
  [{ permissions: null }, "permissions"],
  [{ permissions: { deny: "Bash(rm:*)" } }, "permissions.deny"],
])("the settings %j stop a build, which names the key and the remedy", async (values, key) => {
  const user = untidyLaptop({
    ".claude/skills/a/SKILL.md": skill("A"),
    ".claude/settings.json": values,
  });
  const { code, stderr } = await user.promote("build");
  expect(code).not.toBe(0);
  expect(stderr).toContain(`at ${key} `);
  expect(stderr).toContain("or remove the key");
});

test("a wrong type in an organization's settings does not lift its deny rules", () => {
  const { configuration, warnings } = untidyLaptop({
    ".claude/skills/a/SKILL.md": skill("A"),
    "../managed/managed-settings.json": {
      autoMemoryEnabled: "no",
      permissions: { ask: null, deny: ["Bash(rm:*)"] },
    },
  }).build();
  expect(denyRulesIn(configuration.files)).toEqual(["Bash(rm:*)"]);
  expect(warnings).toMatchObject([{ detail: "wrong type for autoMemoryEnabled, permissions.ask" }]);
});

function laptopThatAsks() {
  const user = laptop();
  const permissions = { deny: ["Bash(rm:*)"], ask: ["Bash(git push *)", `Read(/${user.home}/a)`] };
  user.write({ "~/.claude/settings.json": JSON.stringify({ permissions }) });
  return user;
}

test("permissions.ask travels, and the bundle then requires a runtime that obeys it", () => {
  const { configuration, bundle, warnings } = laptopThatAsks().build();
  expect(bundle.manifest).toMatchObject({ formatVersion: 2, requires: ["ask-rules"] });
  expect(ruleListsIn(configuration.files, bundle.manifest.askRules).at(-1)).toEqual({
    kind: "ask",
    rules: ["Bash(git push *)", "Read(~/a)"],
  });
  expect(warnings).toEqual([]);
});

test.each([
  ["permissions/user/ask", ["deny-1", "deny-2"]],
  ["permissions/*/ask", ["deny-1", "deny-2"]],
  ["permissions/user", ["deny-1"]],
])("--deny %s leaves the ask rules behind, and lists them", (pattern, left) => {
  const { configuration, bundle, paths } = laptopThatAsks().build({ deny: [pattern] });
  expect(paths.filter((path) => path.startsWith("prompt/"))).toEqual(
    left.map((name) => `prompt/${name}.json`),
  );
  expect(bundle.manifest.formatVersion).toBe(1);
  expect(configuration.dropped).toContainEqual(
    expect.objectContaining({ name: "permissions/user/ask", reason: "user_denied" }),
  );
});

test("a bundle with only deny rules has the digest that 0.2.0 gave it", () => {
  expect(laptop().build().bundle.digest).toBe(
    "sha256:0eb7bc225e63898a692062b1128ed86f1816fbf65082b402cce4b82e66d54ac7",
  );
});

test.each([
  ["Read(~/code/**/.env)", ["Read(./**/.env)"]],
  ["Edit(~/code/*/dist/**)", ["Edit(./dist/**)"]],
  ["Edit(~/code/**)", ["Edit(./**)"]],
  ["Read(~/other/**/.env)", []],
  ["Read(~/**/.env)", []],
])("%s in a project at ~/code/app also travels as %j", (rule, added) => {
  const user = untidyLaptop({ "~/code/app/.claude/skills/a/SKILL.md": skill("A") });
  user.write({ "~/.claude/settings.json": settings(rule) });
  const { files } = user.build({ project: user.path("~/code/app") }).configuration;
  expect(denyRulesIn(files).slice(1)).toEqual(added);
});

test("the rules of a monorepo's package hold in a checkout of the whole repository", () => {
  const user = untidyLaptop({ "packages/api/.claude/skills/a/SKILL.md": skill("A") });
  user.write({
    "packages/api/.claude/settings.json": settings(
      ...["Read(/key)", "Read(./config/*.json)", "Read(!config/example.json)", "Read(.env)"],
      `Read(/${user.project}/packages/api/own)`,
      `Read(/${user.project}/infra/**)`,
    ),
  });
  const { files } = user.build({ project: user.path("packages/api") }).configuration;
  const rules = new PermissionRules(ruleListsIn(files), {
    resolve: (path) => posix.resolve("/work", path),
  });
  const inPackage = ["key", "config/prod.json", "config/example.json", ".env", "own", "src/key"];
  const paths = [...inPackage.map((path) => `packages/api/${path}`), "infra/state", "README.md"];
  expect(paths.filter((path) => rules.mayRead(path))).toEqual([
    "packages/api/config/example.json",
    "packages/api/src/key",
    "README.md",
  ]);
});
