import { createHash } from "node:crypto";
import {
  chmodSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { digestOf, hexOf } from "../../core/digest.ts";
import { ROOT } from "../support/files.ts";
import { laptop, skill } from "../support/laptop.ts";

const SKILL = ".claude/skills/a/SKILL.md";
const RESULTS = "~/.cache/promote/results";
const BUILD_ID = readFileSync(join(ROOT, "dist/cli/build-id"), "utf8");
const RANDOM = createHash("sha256").digest("base64").replace(/\W/g, "");

const checksumOf = (buildId, home, json) => hexOf(digestOf(`${buildId} ${home}\0`, json));

const running = (program: string, description = "A") =>
  skill(description, `Ask the user. [x](gone.md)\n\`\`\`sh\n${program}\n\`\`\``);

async function built(files = {}) {
  const user = laptop({ [SKILL]: running("helm"), ...files });
  const first = await user.json("build");
  const [name] = readdirSync(user.path(RESULTS));
  const path = join(user.path(RESULTS), name);
  const programs = async () => (await user.json("build")).lockfile.binaries;
  return { user, first, path, programs, stored: () => readFileSync(path, "utf8") };
}

test("a second build gives what the first did, and an edit is seen at once", async () => {
  const { user, first, programs, stored } = await built({
    "memory/MEMORY.md": "[[gone]]",
    "CLAUDE.md": "@more.md",
    "more.md": "More",
  });
  expect(first.warnings).toHaveLength(4);
  expect(await user.json("build")).toEqual(first);

  const { atime, mtime } = statSync(user.path(SKILL));
  user.write({ [SKILL]: running("yarn") });
  utimesSync(user.path(SKILL), atime, mtime);
  expect(await programs()).toEqual(["yarn"]);
  expect(stored()).not.toContain("helm");
});

test("results are used only if they are whole, and from this build of the CLI", async () => {
  const { user, path, programs, stored } = await built();
  const [checksum, json] = stored().split("\n");
  const other = json.replace("helm", "yarn");
  const withFile = (text: string) => {
    writeFileSync(path, text);
    return programs();
  };
  expect(await withFile(`${checksumOf(BUILD_ID, user.home, other)}\n${other}`)).toEqual(["yarn"]);
  expect(await withFile(`${checksumOf("another build", user.home, other)}\n${other}`)).toEqual([
    "helm",
  ]);
  expect(await withFile(`${checksum}\n${other}`)).toEqual(["helm"]);
  expect(await withFile(`${checksum}\n${json.slice(0, 50)}`)).toEqual(["helm"]);
});

test("results that others could have written are not used, and are replaced", async () => {
  const { user, path, programs, stored } = await built();
  const other = stored().split("\n")[1].replace("helm", "yarn");
  writeFileSync(path, `${checksumOf(BUILD_ID, user.home, other)}\n${other}`);
  chmodSync(path, 0o666);
  expect(await programs()).toEqual(["helm"]);
  expect([path, dirname(path)].map((each) => statSync(each).mode & 0o777)).toEqual([0o600, 0o700]);
});

test("builds that run at once agree, and leave one sound file", async () => {
  const { user, first, path, programs } = await built();
  rmSync(path);
  const builds = await Promise.all([1, 2, 3].map(() => user.json("build")));
  expect(builds).toEqual([first, first, first]);
  expect(await programs()).toEqual(["helm"]);
  expect(readdirSync(dirname(path))).toHaveLength(1);
});

test("nothing is kept of a file that may hold a secret, so it is scanned each time", async () => {
  const { user, first, path, stored } = await built({
    ".claude/skills/b/SKILL.md": running("yarn", `The token is ${RANDOM}`),
    ".claude/agents/c.md": "---\nname: c\ndescription: C\nx:\n  env:\n    PIN: opensesame\n---\n",
  });
  expect(stored()).not.toMatch(new RegExp(`${RANDOM}|yarn|opensesame`));
  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect((await user.json("build")).warnings).toEqual(first.warnings);
  user.write({ [SKILL]: running(`helm ghp_${RANDOM}`) });
  expect((await user.promote("build")).code).toBe(3);
});

test("a header that JSON would change is read afresh", async () => {
  const { user, first } = await built({ [SKILL]: skill(".inf") });
  expect((await user.json("build")).digest).toBe(first.digest);
});

test("a build goes on where no cache can be written", async () => {
  const user = laptop({ [SKILL]: running("helm"), "~/.cache": "A file" });
  expect(await user.promote("build")).toMatchObject({ code: 0, stderr: "" });
});

test("only the latest projects are kept", async () => {
  const old = Array.from({ length: 30 }, (_, index) => [`${RESULTS}/${index}`, ""]);
  const user = laptop({ [SKILL]: running("helm"), ...Object.fromEntries(old) });
  await user.json("build");
  const kept = readdirSync(user.path(RESULTS));
  expect([kept.length, kept.some((name) => name.length === 64)]).toEqual([16, true]);
});
