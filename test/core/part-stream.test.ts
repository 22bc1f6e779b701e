import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { EntrySplitter, InflateError, inflateStream } from "../../core/bundle/part-stream.ts";
import { decodeEntries, encodeEntries, encodeHeader } from "../../core/bundle/tar.ts";

function split(tar: Buffer, chunkBytes: number) {
  const splitter = new EntrySplitter();
  const pieces = [];
  for (let at = 0; at < tar.length; at += chunkBytes) {
    pieces.push(...splitter.push(tar.subarray(at, at + chunkBytes)));
  }
  pieces.push(...splitter.end());
  expect(Buffer.concat(pieces.map(({ bytes }) => bytes)).equals(tar)).toBe(true);
  return [...Map.groupBy(pieces, ({ entry }) => entry)].map(([{ path, executable }, own]) => ({
    path,
    executable,
    data: Buffer.concat(own.filter(({ kind }) => kind === "data").map(({ bytes }) => bytes)),
  }));
}

function outcomeOf(read: () => unknown) {
  try {
    return read();
  } catch (error) {
    return error.code ?? error;
  }
}

const file = fc.record({
  path: fc.constantFrom("skills/a/x", "skills/a/é", `skills/a/${"long/".repeat(202)}x`),
  data: fc.constantFrom(0, 1, 511, 512, 513, 5000).map((size) => Buffer.alloc(size, "data")),
  executable: fc.boolean(),
});
const damage = fc.record({ kind: fc.constantFrom("none", "cut", "flip"), at: fc.nat() });

test("a part that arrives in chunks is read, or refused, as it is whole", async () => {
  const chunkBytes = fc.constantFrom(100, 512, 4095, 4097, 1e6);
  await fc.assert(
    fc.property(
      fc.array(file, { minLength: 1, maxLength: 5 }),
      damage,
      chunkBytes,
      (files, { kind, at }, bytes) => {
        let tar = encodeEntries(files);
        if (kind === "cut") tar = tar.subarray(0, at % tar.length);
        if (kind === "flip") tar[at % tar.length] ^= 1;
        expect(outcomeOf(() => split(tar, bytes))).toEqual(outcomeOf(() => decodeEntries(tar)));
      },
    ),
    { numRuns: 200 },
  );
});

test.each([-512, -1, 2 ** 40])("an entry that gives its size as %i is refused", (size) => {
  const tar = encodeHeader({ path: "skills/a/x", size, executable: false });
  expect(outcomeOf(() => split(tar, 512))).toBe("BlobInvalid");
  expect(outcomeOf(() => decodeEntries(tar))).toBe("BlobInvalid");
});

// zlib itself refuses the first two, and takes a NUL for the start of padding that it skips.
test.each(["\x1f\x9d", "more", "\0", "\0more"])(
  "%j after a streamed part's gzip stream is refused, in its last chunk or in the next",
  async (tail) => {
    const gzipped = gzipSync("part");
    const chunks = [gzipped, Buffer.from(tail, "latin1")];
    expect(String(await buffer(inflateStream([gzipped], 4)))).toBe("part");
    await expect(buffer(inflateStream([Buffer.concat(chunks)], 4))).rejects.toThrow(InflateError);
    await expect(buffer(inflateStream(chunks, 4))).rejects.toThrow(InflateError);
  },
);
