import { existsSync, linkSync, readFileSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { readInputs } from "../../cli/files/inputs.ts";
import { writeOutputs } from "../../cli/files/outputs.ts";
import { tempDir, writeTree } from "../support/files.ts";

const TOKEN = ["ghp", "Zq8Lm2Vx7Kd4Rt9Wb3Nc6Hy1Js5Pf0GaUe8T"].join("_");
const file = (path: string, content = "new") => ({ path, base64: btoa(content) });
const reason = (code: string, text: string) =>
  expect.objectContaining({ code, message: expect.stringContaining(text) });

test("an input keeps its path below the current folder, and otherwise its name", () => {
  const tree = { "app/data/a.csv": "a", "app/data/.env": "A=1", "app/..b": "b", "logs/c": "c" };
  const cwd = join(writeTree(tempDir(), tree), "app");
  const { files, warnings } = readInputs(["./data/", "data/a.csv", "..b", "../logs"], { cwd });
  expect(files).toMatchObject([file("data/a.csv", "a"), file("..b", "b"), file("logs/c", "c")]);
  expect(warnings).toEqual([expect.stringContaining("data/.env")]);
});

test("an input that cannot be sent whole is refused", () => {
  const tree = { "a/x/f": "", "b/x/f": "", "cwd/big": "", "cwd/in/f": "", "cwd/none/.env": "" };
  const cwd = join(writeTree(tempDir(), tree), "cwd");
  truncateSync(join(cwd, "big"), 16 * 1024 * 1024 + 1);
  symlinkSync("../../a", join(cwd, "in/link"));
  for (const [given, text] of [
    [["missing"], "Cannot read missing"],
    [[""], "is empty"],
    [["big"], "over the limit"],
    [["in"], "leads out"],
    [["none"], "no file to send"],
    [["../a/x", "../b/x"], "two inputs"],
  ]) {
    expect(() => readInputs(given, { cwd })).toThrow(reason("input_invalid", text));
  }
});

test.each([`token = ${TOKEN}`, gzipSync(TOKEN)])("a credential stops an input (%#)", (content) => {
  const cwd = writeTree(tempDir(), { "in/f": content });
  let refusal: Error;
  try {
    readInputs(["in"], { cwd });
  } catch (error) {
    refusal = error;
  }
  expect(refusal).toEqual(reason("secret_found", "a GitHub token"));
  expect(refusal.message).not.toContain(TOKEN);
  const acceptSecret = [/fingerprint (\w+)/.exec(refusal.message)[1]];
  expect(readInputs(["in"], { cwd, acceptSecret }).files).toHaveLength(1);
});

test.each(["../x", "{root}/x", "a/../../x", "..\\x", ".Git/hooks/x", "up/x", "link", "folder"])(
  "nothing is written if an output is named %s",
  (name) => {
    const root = writeTree(tempDir(), { "dir/folder/f": "" });
    const dir = join(root, "dir");
    symlinkSync("..", join(dir, "up"));
    symlinkSync("../x", join(dir, "link"));
    const files = [file("fine"), file(name.replace("{root}", root))];
    expect(() => writeOutputs("a", files, { dir, force: true })).toThrow(
      reason("outputs_not_copied", "No output was written"),
    );
    expect([join(root, "x"), join(dir, "fine")].filter(existsSync)).toEqual([]);
  },
);

test("a file that differs is replaced only when asked, and never through a hard link", () => {
  const root = writeTree(tempDir(), { outside: "old", "dir/same": "new" });
  const dir = join(root, "dir");
  linkSync(join(root, "outside"), join(dir, "report"));
  const files = [file("same"), file("report"), file("a/b")];
  expect(() => writeOutputs("a", files, { dir })).toThrow(": report exists.");
  expect(writeOutputs("a", files, { dir, force: true })).toHaveLength(3);
  const read = (path: string) => readFileSync(join(root, path), "utf8");
  expect(["outside", "dir/report", "dir/a/b"].map(read)).toEqual(["old", "new", "new"]);
});
