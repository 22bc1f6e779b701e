import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { Header } from "tar/header";
import { Parser } from "tar/parse";
import { Pax } from "tar/pax";
import { TAR_END } from "../../core/bundle/tar.ts";

const BLOCK = 512;
const GZIP_FIRST_BYTE = 0x1f;

/** One thing in a working directory. Only a file has data, and only a link a target. */
export interface Entry {
  path: string;
  type: "File" | "Directory" | "SymbolicLink";
  data: Buffer;
  executable?: boolean;
  target?: string;
}

export function fileEntry(path: string, data: Buffer, executable = false): Entry {
  return { path, type: "File", data, executable };
}

/** Leaves out pipes and devices. A hard link becomes a file of its own. */
export function readTar(tar: Buffer): Entry[] {
  // The parser would unpack a compressed tar, to any size, and this one may come from a pod.
  if (tar[0] === GZIP_FIRST_BYTE) throw new Error("The tar is compressed.");
  const entries = new Map<string, Entry>();
  const plain = (path: string) => path.replace(/^\.\/|\/$/g, "");
  const parser = new Parser({ strict: true, brotli: false, zstd: false });
  parser.on("entry", (read) => {
    const { type, mode = 0, linkpath = "" } = read;
    const path = plain(read.path);
    const chunks: Buffer[] = [];
    read.on("data", (chunk: Buffer) => chunks.push(chunk));
    read.on("end", () => {
      const data = Buffer.concat(chunks);
      const original = type === "Link" && entries.get(plain(linkpath));
      if (original) entries.set(path, { ...original, path });
      if (type === "File") entries.set(path, fileEntry(path, data, (mode & 0o100) !== 0));
      if (type === "SymbolicLink") entries.set(path, { path, type, data, target: linkpath });
      if (type === "Directory" && path) entries.set(path, { path, type, data });
    });
  });
  parser.on("error", (error) => {
    throw error;
  });
  if (tar.length > 0) parser.end(tar);
  return [...entries.values()];
}

export function writeTar(entries: Entry[]): Buffer {
  const blocks = entries.flatMap(({ path, type, data, executable, target: linkpath }) => {
    const mode = executable || type !== "File" ? 0o755 : 0o644;
    const header = Buffer.alloc(BLOCK);
    const fields = { path, type, linkpath, mode, size: data.length, uid: 0, gid: 0 };
    const needsPax = new Header({ ...fields, mtime: new Date() }).encode(header);
    const padding = TAR_END.subarray(0, (BLOCK - (data.length % BLOCK)) % BLOCK);
    return [...(needsPax ? [new Pax({ path, linkpath }).encode()] : []), header, data, padding];
  });
  return Buffer.concat([...blocks, TAR_END]);
}

/** As the store holds entries. The leaf's result waits for this, so it takes the quickest level. */
export async function pack(entries: Entry[]): Promise<string> {
  return (await promisify(gzip)(writeTar(entries), { level: 1 })).toString("base64");
}

export async function unpack(packed: string): Promise<Entry[]> {
  return readTar(await promisify(gunzip)(Buffer.from(packed, "base64")));
}

export function bytesIn(entries: Entry[]): number {
  return entries.reduce((sum, { data }) => sum + data.length, 0);
}
