import { gzipSync } from "node:zlib";
import { Header } from "tar/header";
import { encodeEntries, TAR_END } from "../../core/bundle/tar.ts";
import { digestOf } from "../../core/digest.ts";
import { indexKey, partKey } from "../../core/store/keys.ts";
import { NO_CONTENTS } from "./bundles.ts";

const file = (path: string, text = "x") =>
  encodeEntries([{ path, data: Buffer.from(text), executable: false }]);

const SKILL = { name: "a", path: "skills/a/x", source: "user", description: "", bodyOffset: 0 };

function link(type: string) {
  const block = Buffer.alloc(512);
  new Header({
    path: "skills/a/link",
    type,
    linkpath: "../../outside",
    mode: 0o644,
    size: 0,
  }).encode(block);
  return block;
}

/** A bundle whose hashes are all right, and whose one part is whatever is given. */
function forge(raw: Buffer, { size = raw.length, ...overrides } = {}) {
  const parts = [{ name: "skills/a", hash: digestOf(raw), size }];
  const manifest = { formatVersion: 1, ...NO_CONTENTS, parts, ...overrides };
  const head = file("manifest.json", JSON.stringify(manifest));
  const digest = digestOf(head, raw, TAR_END);
  return {
    digest,
    manifest,
    async storeIn(store) {
      for (const part of [head, raw])
        await store.redis.set(partKey(store, digestOf(part)), gzipSync(part));
      await store.redis.set(indexKey(store, digest), digestOf(head));
    },
  };
}

/** Blobs that no reader may accept, with the reason for each. */
export const FORGERIES = [
  ["a ../ entry", "BlobInvalid", () => forge(file("skills/a/../../../escape"))],
  ["an absolute path", "BlobInvalid", () => forge(file("/skills/a/x"))],
  ["a symbolic link", "BlobInvalid", () => forge(link("SymbolicLink"))],
  ["a hard link", "BlobInvalid", () => forge(link("Link"))],
  [
    "a duplicate path",
    "BlobInvalid",
    () => forge(Buffer.concat([file("skills/a/x"), file("skills/a/x", "y")])),
  ],
  [
    "a file under a file",
    "BlobInvalid",
    () => forge(Buffer.concat([file("skills/a/x"), file("skills/a/x/y")])),
  ],
  ["memory in a shared part", "BlobInvalid", () => forge(file("memory/MEMORY.md"))],
  ["a truncated entry", "BlobInvalid", () => forge(file("skills/a/x").subarray(0, 600))],
  [
    "a manifest that names an absent file",
    "BlobInvalid",
    () => forge(file("skills/a/x"), { memory: ["memory/a"] }),
  ],
  [
    "a declared expansion past the limit",
    "BlobInvalid",
    () => forge(file("skills/a/x"), { size: 2 ** 33 }),
  ],
  [
    "an undeclared huge expansion",
    "BlobCorrupt",
    () => forge(Buffer.alloc(2 ** 26), { size: 1024 }),
  ],
  ["a newer format", "FormatUnsupported", () => forge(file("skills/a/x"), { formatVersion: 3 })],
  [
    "an unknown requirement",
    "FormatUnsupported",
    () => forge(file("skills/a/x"), { formatVersion: 2, requires: ["later"], later: [] }),
  ],
  ["an unknown field", "BlobInvalid", () => forge(file("skills/a/x"), { hooks: [] })],
  [
    "an unknown field of a skill",
    "BlobInvalid",
    () => forge(file("skills/a/x"), { skills: [{ ...SKILL, hooks: [] }] }),
  ],
  [
    "requirements in format 1",
    "BlobInvalid",
    () => forge(file("skills/a/x"), { requires: ["effort"] }),
  ],
  [
    "a feature that is used and not declared",
    "BlobInvalid",
    () => forge(file("skills/a/x"), { formatVersion: 2, requires: ["env"], effort: "max" }),
  ],
] as const;
