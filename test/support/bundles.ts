import { gzipSync } from "node:zlib";
import { packBundle } from "../../core/bundle/pack.ts";
import { parsePart } from "../../core/bundle/parse.ts";
import { digestOf } from "../../core/digest.ts";
import { describeBundle } from "../../core/lockfile.ts";
import { describeCopy, listFile } from "../../core/sandbox/copy.ts";

export const NO_CONTENTS = {
  skills: [],
  commands: [],
  agents: [],
  context: [],
  appendSystemPrompt: [],
  memory: [],
};

/** Packs files. Each SKILL.md becomes a skill, and a file with a shebang is executable. */
export function bundleOf(tree: Record<string, string | Buffer>, contents = {}) {
  const files = Object.entries(tree).map(([path, data]) => ({
    path,
    data: Buffer.from(data),
    executable: String(data).startsWith("#!"),
  }));
  const skills = Object.keys(tree)
    .filter((path) => /^skills\/[^/]+\/SKILL.md$/.test(path))
    .sort()
    .map((path) => ({
      name: path.split("/")[1],
      path,
      source: "user",
      description: "A skill",
      bodyOffset: 0,
    }));
  return packBundle({ ...NO_CONTENTS, skills, ...contents }, files);
}

/** The tar entries of a part that was packed in this process. */
export const rawOf = (part) => Buffer.concat([...part.read()]);

/** A part without its content. */
export function listPart({ name, hash, raw, files }) {
  const list = ({ data, ...file }) =>
    listFile({ ...file, size: data.length, hash: digestOf(data) });
  return { name, hash, size: raw.length, files: files.map(list) };
}

/** Bytes as a pod is sent them. */
export function streamed(bytes: Buffer) {
  return {
    length: bytes.length,
    async *chunks() {
      yield bytes;
    },
  };
}

/** A bundle as the store would give it back. */
export function asStored({ digest, manifest, parts: [head, ...rest] }) {
  const parts = rest.map((part) => ({
    ...part,
    raw: rawOf(part),
    gzipped: streamed(gzipSync(rawOf(part))),
    files: parsePart(part.name, rawOf(part)),
  }));
  const copy = describeCopy(digest, parts.map(listPart));
  return { digest, manifest, manifestDigest: head.hash, head: rawOf(head), parts, copy };
}

export function lockfileOf(bundle, name = "billing") {
  return {
    lockfileVersion: 1,
    digest: bundle.digest,
    options: { name },
    builtWith: { harness: "0.1.0", pi: "1.11.0" },
    sandboxImage: "promote-sandbox:0.1.0",
    binaries: [],
    ...describeBundle(bundle.manifest),
    dropped: [],
  };
}
