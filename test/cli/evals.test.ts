import * as fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { lockfileChanges } from "../../cli/changes.ts";
import { readCase } from "../../core/evals/read-case.ts";
import { build, CACHE, installed, link, untidyLaptop } from "../support/build.ts";
import { caseFile, contains } from "../support/eval-cases.ts";
import { skill } from "../support/laptop.ts";

const SKILL = { ".claude/skills/greet/SKILL.md": skill("Greets") };
const GRADER = "---\ntype: regex\n---\nHello\n";
const inCase = (files, name = "hello") =>
  Object.fromEntries(
    Object.entries(files).map(([path, data]) => [`.claude/evals/${name}/${path}`, data]),
  );
const simpleCase = (name = "hello") =>
  inCase({ "prompt.md": "Greet me", "graders/a.md": GRADER }, name);

test("cases travel in parts of their own, and are in the lockfile and in a diff", () => {
  const before = build({ ...SKILL, ...simpleCase() });
  const after = build({
    ...SKILL,
    ...simpleCase(),
    ...inCase({ "graders/b.md": GRADER }),
    ...simpleCase("refunds/late"),
    ".claude/evals/results/2027/report.html": "<html>",
  });
  expect(after.manifest.evals).toEqual([
    { name: "hello", path: "evals/hello", runs: 3 },
    { name: "late", path: "evals/refunds/late", runs: 3 },
  ]);
  expect(after.manifest.requires).toEqual(["evals"]);
  expect(lockfileChanges(before.lockfile, after.lockfile)).toEqual([
    { change: "added", kind: "case", name: "late" },
    { change: "changed", kind: "part", name: "evals/hello" },
    { change: "added", kind: "part", name: "evals/refunds" },
  ]);
});

test("a bundle keeps its digest if its cases are denied, a plugin's, or another tool's files", () => {
  const plugin = { "skills/a/SKILL.md": skill("A") };
  const plain = { ...SKILL, ...installed({ kit: plugin }) };
  const { digest } = build(plain).bundle;
  const withCases = { ...plugin, "evals/a/prompt.md": "Hi", "evals/a/graders/a.md": GRADER };
  expect(build({ ...plain, ...installed({ kit: withCases }) }).bundle.digest).toBe(digest);
  expect(build({ ...plain, ".claude/evals/login.md": "# Notes" }).bundle.digest).toBe(digest);
  const broken = { ...plain, ...inCase({ "prompt.md": "No grader" }) };
  for (const pattern of ["evals/hello", "evals/*", ".claude/evals"]) {
    const denied = build(broken, { deny: [pattern] });
    expect([denied.bundle.digest, denied.dropped]).toEqual([digest, ["evals/hello user_denied"]]);
  }
});

test("a deny pattern cannot take a grader from a case that travels", () => {
  const more = inCase({ "graders/no-secrets.md": GRADER, "secrets.txt": "A fixture" });
  const denying = (pattern: string) =>
    build({ ...SKILL, ...simpleCase(), ...more }, { deny: [pattern] });
  expect(() => denying("*secrets*")).toThrow("graders/no-secrets.md is denied");
  expect(denying("secrets.txt").manifest.evals).toHaveLength(1);
});

test("on Claude Code, a plugin's cases do not gate, and one that holds the project's leaves them out", () => {
  const kit = { "skills/a/SKILL.md": skill("A"), "evals/a/prompt.md": "Has no grader" };
  expect(build(installed({ kit }), { runtime: "claude" }).manifest.evals).toBeUndefined();
  const built = build(
    {
      ...installed({ kit: {} }),
      [`${CACHE}/kit/1.1.0`]: link("kit"),
      "kit/.claude-plugin/plugin.json": { name: "kit" },
      "kit/skills/a/SKILL.md": skill("A"),
      "kit/evals/a/prompt.md": "Greet me",
      "kit/evals/a/graders/a.md": GRADER,
      ".claude/evals": link("kit/evals"),
    },
    { runtime: "claude" },
  );
  expect(built.paths).toContain("plugins/kit/skills/a/SKILL.md");
  expect(built.paths.filter((path) => path.includes("graders"))).toEqual(["evals/a/graders/a.md"]);
});

test("no mention, import or link brings a grader to a leaf", () => {
  const built = build({
    ...simpleCase(),
    "CLAUDE.md": "@.claude/evals/hello/graders/a.md",
    ".claude/skills/greet/SKILL.md": skill("Greets", "Read .claude/evals/hello/graders/a.md"),
    ".claude/skills/greet/answers": link(".claude/evals/hello/graders"),
    ".claude/commands/peek.md": link(".claude/evals/hello/graders/a.md"),
  });
  const holders = built.configuration.files.filter(({ data }) => data.includes("Hello"));
  expect(holders.map(({ path }) => path)).toEqual(["evals/hello/graders/a.md"]);
  expect(built.dropped).toContain("project/.claude/evals/hello/graders/a.md hidden_from_leaves");
});

test("cases are scanned for secrets, and for nothing else", () => {
  const fence = "```bash\nterraform plan /home/ada/x\n```";
  expect(build({ ...SKILL, ...simpleCase(), ...inCase({ "prompt.md": fence }) }).warnings).toEqual(
    [],
  );
  const token = ["ghp", "x7Kq2mZ9vB4nL8cR1tY6wE3uI5oP0aSdFgHj"].join("_");
  expect(() => build({ ...SKILL, ...simpleCase(), ...inCase({ "data.txt": token }) })).toThrow(
    ".claude/evals/hello/data.txt:1 holds",
  );
});

const yamlCase = (graders, more = {}) => ({ "case.yaml": caseFile("hello", "Hi", graders, more) });
const withPrompt = (prompt) => ({ "prompt.md": prompt, "graders/a.md": GRADER });
const withGrader = (grader) => ({ ...withPrompt("Hi"), "graders/b.md": grader });
const OK = [contains("x")];

test.each([
  [{ "prompt.md": "Hi" }, "hello has no grader"],
  [withPrompt("---\nruns: 1\n---\n"), "hello has no prompt"],
  [withPrompt("---\nmax_turn: 1\n---\nHi"), "prompt.md: has the unknown key max_turn"],
  [withPrompt("---\nruns: 51\n---\nHi"), "runs must be at most 50"],
  [withPrompt("---\nallowed_tools: Read, Bash\n---\nHi"), "allowed_tools must be a list"],
  [withPrompt("---\nallowed_tools: [Bash(git *)]\n---\nHi"), "has a specifier"],
  [withPrompt("---\nenv: {PATH: x}\n---\nHi"), "env.PATH must match EVAL_"],
  [withPrompt("---\nplugins: [../../other]\n---\nHi"), "plugins.0 is not supported"],
  [withPrompt("---\ndescription: a: b\n---\nHi"), "prompt.md is not valid YAML"],
  [withPrompt("---\nruns: 1\nHi"), "has no closing ---"],
  [withPrompt(Buffer.from("\ufeffHi", "utf16le")), "prompt.md is not UTF-8"],
  [withGrader("\n---\ntype: regex\n---\nx"), "b.md has blank space before"],
  [withGrader("PASS if polite"), "b.md has no frontmatter with a type"],
  [withGrader("---\ntype: script\n---\n"), "type must be regex, tool_used"],
  [withGrader("---\ntype: llm\n---\n"), "criteria is required"],
  [withGrader("---\ntype: regex\n---\n(?i)x"), "Write `flags: i`"],
  [withGrader("---\ntype: regex\npattern: 42\n---\n"), "pattern must be text, in quotes"],
  [withGrader("---\ntype: tool_used\ntool: Bash\nmax: 0\n---\n"), "write min: 0 and max: 0"],
  [{ ...withPrompt("Hi"), "graders/b.yaml": "type: regex" }, "b.yaml would be passed over"],
  [{ "Prompt.md": "Hi", "graders/a.md": GRADER }, "looks like a case"],
  [{ "case.yml": "name: hello" }, "looks like a case"],
  [{ ...withPrompt("Hi"), "graders/b.md": link("nowhere") }, "b.md cannot travel"],
  [{ ...withPrompt("Hi"), "mocks/tracker/create.md": "Made" }, "hello/mocks is not supported"],
  [{ ...withPrompt("Hi"), "../mocks/tracker/create.md": "Made" }, "evals/mocks is not supported"],
  [{ ...yamlCase(OK), "../twin/case.yaml": yamlCase(OK)["case.yaml"] }, 'both named "hello"'],
  [yamlCase(OK, { schema_version: "2.0" }), "schema_version must be"],
  [yamlCase(OK, { grader: [] }), "has the unknown key grader"],
  [yamlCase(OK, { context: { history_file: "a.jsonl" } }), "history_file is not supported"],
  [yamlCase(OK, { context: { add_dirs: ["data"] } }), "add_dirs is not supported"],
  [yamlCase(OK, { context: { scaffold_script: "s.sh" } }), "s.sh is missing"],
  [yamlCase(OK, { context: { scaffold_script: "../s.sh" } }), "without .."],
  [{ ...yamlCase(OK, { context: { scaffold_script: "s.sh" } }), "s.sh": "ls\r\n" }, "CRLF"],
  [yamlCase([{ type: "tool_used", tool: "bash", min: 0, max: 0 }]), "tool must be written Bash"],
  [yamlCase([{ type: "tool_order", before: "Task", after: "Read" }]), "must be written Agent"],
  [yamlCase([{ type: "tool_used", tool: "Bash(git push)" }]), "must be only a tool's name"],
  [yamlCase([contains("x", { target: "mock_calls" })]), "mock_calls is not supported"],
  [yamlCase([contains("x", { name: "a" }), contains("y", { name: "a" })]), 'two graders named "a"'],
  [yamlCase([{ type: "baseline", baseline_file: "a.jsonl", criteria: "x" }]), "a.jsonl is missing"],
])("a case is refused by its cause: %#, $1", (files, message) => {
  const user = untidyLaptop({ ...SKILL, ...inCase(files) });
  expect(() => user.build()).toThrow(
    expect.objectContaining({
      code: "invalid_eval_case",
      message: expect.stringContaining(message),
    }),
  );
});

test("a case means the same as case.yaml and as Markdown, with any line ends", async () => {
  const text = fc
    .stringMatching(/^[\w:#"'é-]([\w :#"'é\n-]{0,20}\w)?$/)
    .filter((s) => !s.includes("---"));
  const saved = fc.constantFrom(
    (file) => file,
    (file) => `\ufeff${file.replaceAll("\n", "\r\n")}`,
    (file) => file.replaceAll("\n", "\r"),
  );
  const read = (files, save) =>
    readCase({
      path: "hello",
      files: new Map(Object.entries(files).map(([path, file]) => [path, Buffer.from(save(file))])),
    });
  await fc.assert(
    fc.property(
      text,
      text,
      fc.integer({ min: 1, max: 50 }),
      saved,
      (prompt, criteria, runs, save) => {
        const graders = [{ name: "a", type: "llm", criteria }];
        const whole = {
          schema_version: "1.1",
          name: "hello",
          runs,
          execution: { prompt },
          graders,
        };
        const markdown = {
          "prompt.md": `---\nruns: ${runs}\n---\n\n${prompt}\n`,
          "graders/a.md": `---\ntype: llm\n---\n${criteria}\n`,
        };
        expect(read(markdown, save)).toEqual(read({ "case.yaml": stringify(whole) }, save));
      },
    ),
  );
});
