import { posix } from "node:path";
import { Header } from "tar/header";
import { Pax } from "tar/pax";
import { encodeEntries, TAR_END } from "../../../../core/bundle/tar.ts";

const BLOCK = 512;

/** What is to be made in a leaf's directory. Targets are relative to it, and sources are absolute. */
export class LeafTree {
  readonly #files = new Map<string, { data: Buffer; executable: boolean }>();
  readonly #links = new Map<string, string>();
  readonly #copies: [source: string, target: string][] = [];
  /** By target. */
  readonly #fileCopies = new Map<string, string>();
  readonly #removals: string[] = [];
  /** Every folder that has a file of its own below it. */
  readonly #filled = new Set<string>();

  /** Replaces an earlier file or link at the target. */
  write(target: string, content: Buffer | string, executable = false): void {
    const data = typeof content === "string" ? Buffer.from(content) : content;
    this.#links.delete(target);
    this.#files.set(target, { data, executable });
    this.#fill(target);
  }

  /** As `write`, with the content of a file in the pod. */
  copyFile(source: string, target: string): void {
    this.#links.delete(target);
    this.#files.delete(target);
    this.#fileCopies.set(target, source);
    this.#fill(target);
  }

  writeJson(target: string, value: unknown): void {
    this.write(target, JSON.stringify(value));
  }

  /** A folder that is given a file of its own is copied instead, as nothing can be put in the cache. */
  link(source: string, target: string): void {
    this.#files.delete(target);
    this.#fileCopies.delete(target);
    this.#links.set(target, source);
  }

  /** `contents` are the paths of the files below the folder. */
  copy(source: string, target: string, contents: string[] = []): void {
    this.#copies.push([source, target]);
    for (const path of contents) this.#fill(`${target}/${path}`);
  }

  /** Takes something out of a folder that is linked or copied. */
  remove(target: string): void {
    this.#removals.push(target);
    this.#fill(target);
  }

  /** What to copy, where no source means to remove, and a tar to be unpacked over them. */
  pack(): { copies: [source: string, target: string][]; tar: Buffer[] } {
    const copies = [...this.#copies];
    const links: Buffer[] = [];
    for (const [target, source] of this.#links) {
      if (this.#filled.has(target)) copies.push([source, target]);
      else links.push(encodeLink(target, source));
    }
    for (const target of this.#removals) copies.push(["", target]);
    for (const [target, source] of this.#fileCopies) copies.push([source, target]);
    const files = [...this.#files].map(([path, file]) => ({ path, ...file }));
    return { copies, tar: [encodeEntries(files), ...links, TAR_END] };
  }

  #fill(target: string): void {
    for (let dir = posix.dirname(target); dir !== "."; dir = posix.dirname(dir))
      this.#filled.add(dir);
  }
}

function encodeLink(path: string, linkpath: string): Buffer {
  const block = Buffer.alloc(BLOCK);
  const fields = { path, linkpath, mode: 0o777, size: 0, uid: 0, gid: 0, mtime: new Date(0) };
  const needsPax = new Header({ ...fields, type: "SymbolicLink" }).encode(block);
  return needsPax ? Buffer.concat([new Pax({ path, linkpath }).encode(), block]) : block;
}
