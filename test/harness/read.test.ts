import { join } from "node:path";
import { imageMeta } from "image-meta";
import { expect, test } from "vitest";
import { writeTree } from "../support/files.ts";
import { imagesIn, png } from "../support/images.ts";
import { useLocalLeaves } from "../support/local-leaf.ts";
import { call, obey, orders, outputsOf } from "../support/scripts.ts";

const local = useLocalLeaves();

async function read(tree, paths = Object.keys(tree)) {
  const sandbox = local.sandboxes();
  writeTree(join(sandbox.dir, "work"), tree);
  const prompt = orders(...paths.map((path) => call("read", { path })));
  return outputsOf(await local.run({ prompt }, { on: () => sandbox }));
}

test("what is not text is refused, and text in another encoding is marked", async () => {
  const outputs = await read({
    program: Buffer.from("\x7fELF\x02\0\0"),
    "a.pdf": "%PDF-1.7\n",
    wide: Buffer.from("\ufeffhello", "utf16le"),
    latin: Buffer.from("café", "latin1"),
    "broken.png": png(10, 10).subarray(0, 40),
    "bomb.png": png(30_000, 30_000, { rows: 0 }),
  });
  expect(outputs).toEqual([
    ...Array(3).fill(expect.stringMatching(/^ERROR .* is binary/)),
    expect.stringMatching(/^caf\ufffd\n\[This file is not UTF-8/),
    expect.stringMatching(/^ERROR .* cannot be decoded/),
    expect.stringMatching(/^ERROR .* over 50 megapixels/),
  ]);
  expect(imagesIn(local.model.requests.at(-1))).toEqual([]);
});

test("an image that is too tall or too heavy is shrunk, and a small one is sent as it is", async () => {
  const small = png(20, 10);
  const outputs = await read({
    tall: png(1280, 9000),
    heavy: png(900, 900, { noise: true }),
    small,
  });
  const [tall, heavy, same] = imagesIn(local.model.requests.at(-1));
  expect(imageMeta(tall)).toMatchObject({ width: 284, height: 2000 });
  expect(outputs[0]).toContain("original 1280x9000");
  expect(heavy.toString("base64").length).toBeLessThan(900_000);
  expect(same).toEqual(small);
});

test("old images make room for new ones, and the model is told", async () => {
  const outputs = await read({ shot: png(20, 10) }, Array(21).fill("shot"));
  const counts = local.model.requests.map((request) => imagesIn(request).length);
  expect(counts.slice(-2)).toEqual([20, 16]);
  expect(outputs.map((text) => text.includes("left out")).lastIndexOf(true)).toBe(4);
});

test("a provider that finds a request too large gets fewer images", async () => {
  const error = { status: 413, type: "request_too_large", message: "Too large" };
  local.model.script = (request) => (imagesIn(request).length > 2 ? { error } : obey(request));
  const outputs = await read({ shot: png(20, 10) }, Array(4).fill("shot"));
  expect(outputs.map((text) => text.includes("left out"))).toEqual([true, true, true, false]);
});
