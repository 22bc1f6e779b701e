import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/files.ts";
import { laptop } from "../support/laptop.ts";

const BYTECODE = "~/.cache/promote/push-bytecode";

test("a push keeps its bytecode for the next, and replaces what is damaged", async () => {
  const user = laptop();
  const path = user.path(BYTECODE);
  const first = await user.promote("push", "--help");
  expect(first).toMatchObject({ code: 0, stdout: expect.stringContaining("--watch"), stderr: "" });
  const { ino, mode } = statSync(path);
  expect(mode & 0o777).toBe(0o600);
  expect(await user.promote("push", "--help")).toEqual(first);
  expect(statSync(path).ino).toBe(ino);

  const damaged = readFileSync(path).fill(7, 4000);
  writeFileSync(path, damaged);
  expect(await user.promote("push", "--help")).toEqual(first);
  expect(readFileSync(path).equals(damaged)).toBe(false);
});

test("a push goes on where nothing can be kept", async () => {
  const user = laptop({ "~/.cache": "A file" });
  expect(await user.promote("push", "--help")).toMatchObject({ code: 0, stderr: "" });
});

test("with an empty HOME, no bytecode is kept in the project", async () => {
  const user = laptop({}, { HOME: "" });
  expect(await user.promote("push", "--help")).toMatchObject({ code: 0, stderr: "" });
  expect(existsSync(user.path(".cache"))).toBe(false);
});

test("the built CLI imports none of Node's modules with import(), which a push would lack", () => {
  const folder = join(ROOT, "dist/cli");
  const importing = readdirSync(folder)
    .filter((name) => name.endsWith(".cjs"))
    .filter((name) => /\bimport\(["`]node:/.test(readFileSync(join(folder, name), "utf8")));
  expect(importing).toEqual([]);
});
