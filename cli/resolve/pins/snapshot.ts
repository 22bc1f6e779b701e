import { createBudget } from "../../../core/bundle/limits.ts";
import { comparePaths, pathProblem } from "../../../core/bundle/paths.ts";
import type { BundleFile } from "../../../core/bundle/tar.ts";
import { type Commit, type Leaf, MODE, type Tree } from "./git-fetcher.ts";
import { Links, type Place } from "./links.ts";
import { unpinnable } from "./sources.ts";

/** Something in a plugin's folder that is no file of its commit. */
export interface Omission {
  path: string;
  what: "submodule" | "lfs" | "link" | "name";
}

/** A plugin's folder as plain files: each link is replaced by what it leads to, or left out. */
export interface Snapshot {
  files: BundleFile[];
  omitted: Omission[];
}

const LFS_POINTER = "version https://git-lfs.github.com/spec/";

/** Reads `folder`, which is relative to `boundary`. No link is followed out of `boundary`. */
export function snapshotOf(commit: Commit, boundary = ".", folder = "."): Snapshot {
  const links = new Links(commit);
  const root = links.follow({ node: commit.tree, parents: [] }, boundary);
  const start = root && links.follow({ node: root.node, parents: [] }, folder);
  if (!(start?.node instanceof Map)) {
    const path = folder === "." ? boundary : folder;
    throw unpinnable(`the commit ${commit.id} has no folder ${JSON.stringify(path)}`);
  }
  const { found, omitted } = new Listing(links, start);
  refuseTwins(found.map(({ path }) => path));
  const contents = commit.read(found.map(({ leaf }) => leaf));
  const files = found.flatMap(({ path, leaf }, index) => {
    const data = contents[index] as Buffer;
    if (data.toString("latin1", 0, LFS_POINTER.length) !== LFS_POINTER)
      return [{ path, data, executable: leaf.mode === MODE.executable }];
    omitted.push({ path, what: "lfs" });
    return [];
  });
  return { files: files.sort((a, b) => comparePaths(a.path, b.path)), omitted };
}

/** Gives one file of a commit, or nothing if it has none there. */
export function fileOf(commit: Commit, path: string): Buffer | undefined {
  const node = new Links(commit).follow({ node: commit.tree, parents: [] }, path)?.node;
  if (!node || node instanceof Map || node.mode === MODE.submodule) return undefined;
  createBudget()(path, node.size);
  return commit.read([node])[0];
}

/** Finds the files of a folder, within a bundle's limits, before any is read. */
class Listing {
  readonly found: { path: string; leaf: Leaf }[] = [];
  readonly omitted: Omission[] = [];
  readonly #links: Links;
  readonly #charge = createBudget();

  constructor(links: Links, start: Place) {
    this.#links = links;
    this.#addFolder(start, "", start.parents);
  }

  #addFolder(folder: Place, prefix: string, open: Place["node"][]): void {
    for (const [name, entry] of folder.node as Tree) {
      const path = prefix + name.normalize();
      const isFolder = entry instanceof Map;
      if (/^\.git$/i.test(name) || pathProblem(`plugins/${path}`)) this.#omit(path, "name");
      else this.#add(this.#links.follow(folder, name), path, isFolder, [...open, folder.node]);
    }
  }

  #add(place: Place | undefined, path: string, isFolder: boolean, open: Place["node"][]): void {
    if (!place || open.includes(place.node)) {
      this.#omit(path, "link");
    } else if (place.node instanceof Map) {
      // Links can multiply folders without end, so each counts as a file.
      if (!isFolder) this.#charge(path, 0);
      this.#addFolder(place, `${path}/`, open);
    } else if (place.node.mode === MODE.submodule) {
      this.#omit(path, "submodule");
    } else {
      this.#charge(path, place.node.size);
      this.found.push({ path, leaf: place.node });
    }
  }

  #omit(path: string, what: Omission["what"]): void {
    this.#charge(path, 0);
    this.omitted.push({ path, what });
  }
}

/** macOS and Windows would keep one of two such names, and so build another digest than Linux. */
function refuseTwins(paths: string[]): void {
  const spellings = new Map<string, string>();
  const files = new Set<string>();
  for (const file of paths) {
    if (files.has(file)) throw unpinnable(`it has two spellings of the name ${file}`);
    files.add(file);
    for (let path = file; path; path = path.slice(0, Math.max(0, path.lastIndexOf("/")))) {
      const known = spellings.get(path.toLowerCase()) ?? path;
      if (known !== path) throw unpinnable(`its ${known} and ${path} differ only in case`);
      spellings.set(path.toLowerCase(), path);
    }
  }
}
