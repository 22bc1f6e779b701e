import { statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { readBytes } from "../../cli/resolve/read-bytes.ts";
import { tempDir } from "../support/files.ts";

afterEach(() => vi.useRealTimers());

function fileWith(text: string) {
  const path = join(tempDir(), "SKILL.md");
  writeFileSync(path, text);
  utimesSync(path, 1, 1);
  return { path, stats: statSync(path) };
}

test("an edit so quick that no time shows it is seen", () => {
  const { path, stats } = fileWith("one");
  const first = readBytes(path, stats);
  writeFileSync(path, "two");
  expect(String(readBytes(path, stats, first))).toBe("two");
});

test("an edit that keeps a settled file's size and modification time is seen", async () => {
  const { path, stats } = fileWith("one");
  vi.setSystemTime(Date.now() + 60_000);
  const first = readBytes(path, stats);
  await vi.waitUntil(() => {
    writeFileSync(path, "two");
    utimesSync(path, 1, 1);
    return statSync(path).ctimeMs !== stats.ctimeMs;
  });
  expect(String(readBytes(path, statSync(path), first))).toBe("two");
});

test("a settled file is not read again, and one saved unchanged stays the same object", () => {
  const { path, stats } = fileWith("one");
  vi.setSystemTime(Date.now() + 60_000);
  const first = readBytes(path, stats);
  writeFileSync(path, "unseen");
  expect(readBytes(path, stats, first)).toBe(first);
  writeFileSync(path, "one");
  expect(readBytes(path, statSync(path), first)).toBe(first);
});
