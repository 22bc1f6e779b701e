import { rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { continueFrom } from "../../cli/preflight/result-cache.ts";
import { DiskFile } from "../../cli/resolve/disk-file.ts";
import { digestOf } from "../../core/digest.ts";
import { tempDir } from "../support/files.ts";

beforeEach(() => void continueFrom(new Map()));
afterEach(() => vi.useRealTimers());

const aMinuteLater = () => vi.setSystemTime(Date.now() + 60_000);
const changed = expect.objectContaining({ code: "file_changed" });

async function fileWith(content: string | Buffer) {
  const origin = join(tempDir(), "SKILL.md");
  let ctimeMs = 0;
  /** Keeps the modification time, and waits for a ctime that is new and has a fraction. */
  const save = async (next: string | Buffer) => {
    writeFileSync(origin, next);
    await vi.waitUntil(() => {
      utimesSync(origin, 1, 1);
      const now = statSync(origin).ctimeMs;
      return now !== ctimeMs && !Number.isInteger(now);
    });
    ctimeMs = statSync(origin).ctimeMs;
  };
  await save(content);
  const place = { origin, path: "skills/a/SKILL.md", personal: false, hasMode: false };
  const open = (stats = statSync(origin)) => new DiskFile(place, stats, () => false);
  return { origin, save, open, stats: statSync(origin) };
}

test("a settled file that an earlier build has seen is not read", async () => {
  const { origin, open, stats } = await fileWith("#!one");
  aMinuteLater();
  open();
  rmSync(origin);
  expect(open(stats)).toMatchObject({ hash: digestOf("#!one"), size: 5, executable: true });
});

test("an edit so quick that no time shows it is seen", async () => {
  const { origin, open, stats } = await fileWith("one");
  vi.setSystemTime(stats.ctimeMs + 10);
  open();
  writeFileSync(origin, "two");
  expect(open(stats).hash).toBe(digestOf("two"));
});

test("an edit that keeps a settled file's size and modification time is seen", async () => {
  const { save, open } = await fileWith("one");
  aMinuteLater();
  open();
  await save("two");
  expect(open().hash).toBe(digestOf("two"));
});

test("the times of a file system that keeps whole seconds are never relied on", async () => {
  const { save, open, stats } = await fileWith("one");
  const onFat = { ...stats, ctimeMs: stats.mtimeMs };
  open(onFat);
  await save("two");
  expect(open(onFat).hash).toBe(digestOf("two"));
});

test.each([true, false])("other bytes than were hashed are refused (settled: %s)", async (is) => {
  const { origin, save, open, stats } = await fileWith("one");
  vi.setSystemTime(stats.ctimeMs + (is ? 60_000 : 10));
  const file = open();
  expect(String(Buffer.concat([...file.pieces()]))).toBe("one");
  await save("two");
  expect(() => file.data).toThrow(changed);
  expect(() => file.pieces().next()).toThrow(changed);
  rmSync(origin);
  expect(() => file.peek()).toThrow(changed);
});

test("no piece of a large file is given out after it has changed", async () => {
  const { save, open } = await fileWith(Buffer.alloc(3 << 20, "a"));
  aMinuteLater();
  const pieces = open().pieces();
  expect(pieces.next().value).toHaveLength(1 << 20);
  await save(Buffer.alloc(3 << 20, "b"));
  expect(() => pieces.next()).toThrow(changed);
});

test("large files, which are looked at in one buffer, each give their own bytes", async () => {
  const contents = [Buffer.alloc(64 << 20, "a"), Buffer.alloc(33 << 20, "b")];
  const files = [(await fileWith(contents[0])).open(), (await fileWith(contents[1])).open()];
  const kept = files.map((file) => [...file.pieces()]);
  for (const [index, file] of files.entries()) {
    expect(file.hash).toBe(digestOf(contents[index]));
    expect(file.peek().equals(contents[index])).toBe(true);
  }
  expect(kept.map((pieces) => digestOf(...pieces))).toEqual(files.map(({ hash }) => hash));
});
