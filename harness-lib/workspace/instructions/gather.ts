import { readFrontmatter } from "../../../core/claude/frontmatter.ts";
import { PromoteError } from "../../../core/error.ts";
import type { LeafEnvelope } from "../../../core/leaf/envelope.ts";
import type { BundleConfig } from "../../leaf/bundle-config.ts";
import type { Workspace } from "../workspace.ts";
import { readDefaultBranch } from "./default-branch.ts";
import { discover, type Tree } from "./discover.ts";

const PROJECT = "project/";

export interface InstructionFile {
  /** `project/REST` or `home/REST`. Another start, such as `parent-1/`, has no place in a leaf. */
  place: string;
  /** Where the sandbox has a file of this name. */
  location: string;
  data: Buffer;
  bodyOffset: number;
  /** Globs. It is held back until the model reads a matching file. */
  paths?: string[];
}

/**
 * The instruction files of a leaf, on either runtime: the bundle's, and then the repository's. Those
 * come from its default branch, since the checkout may be a stranger's pull request. Where both have
 * a path the bundle's file loads, or with `repoInstructions` the repository's.
 */
export async function gatherInstructions(
  workspace: Workspace,
  { envelope, config }: { envelope: LeafEnvelope; config?: BundleConfig },
): Promise<InstructionFile[]> {
  const bundled = config ? bundledFiles(config, workspace) : [];
  if (!envelope.repoUrl) return bundled;
  const own: Tree = new Map(bundled.map(({ place, data }) => [place, data]));
  const { tree, theirs } = await withRepository(own, workspace, envelope.repoInstructions);
  if (theirs.size === 0) return bundled;

  const { loaded } = discover(tree);
  // What only a replaced file imported goes with that file.
  const wasLoaded = envelope.repoInstructions ? discover(own).loaded : new Map();
  const kept = bundled.filter(({ place }) => loaded.has(place) || !wasLoaded.has(place));
  const files = new Map(kept.map((file) => [file.place, file]));
  for (const [place, { paths }] of loaded) {
    const data = theirs.get(place);
    if (!data) continue;
    const location = `${workspace.cwd}/${place.slice(PROJECT.length)}`;
    files.set(place, {
      place,
      location,
      data,
      paths,
      bodyOffset: readFrontmatter(data).bodyOffset,
    });
  }
  return [...files.values()];
}

/** The place in a leaf of a path under the bundle's `context/`. */
export function placeOf(path: string): string {
  return path.replace(/^context\//, "").replace(/^user\//, "home/.claude/");
}

function bundledFiles(config: BundleConfig, workspace: Workspace): InstructionFile[] {
  const contents = new Map(config.privateFiles.map(({ path, data }) => [path, data]));
  return config.manifest.context.map(({ path, bodyOffset, paths }) => {
    const data = contents.get(path);
    if (!data) throw new PromoteError("BlobInvalid", `${config.digest} does not hold ${path}.`);
    return { place: placeOf(path), location: workspace.locate(path), data, bodyOffset, paths };
  });
}

/** Adds the repository's files to the bundle's. Each hop of their imports takes a call to the pod. */
async function withRepository(own: Tree, workspace: Workspace, repositoryWins = false) {
  const tree: Tree = new Map(own);
  const theirs = new Map<string, Buffer>();
  const asked = new Set<string>();
  let paths: string[] | undefined;
  while (paths?.length !== 0) {
    for (const [path, data] of await readDefaultBranch(workspace, paths)) {
      const place = PROJECT + path;
      asked.add(place);
      if (own.has(place) && !repositoryWins) continue;
      const masked = Buffer.from(workspace.mask(data.toString()));
      theirs.set(place, masked);
      tree.set(place, masked);
    }
    if (theirs.size === 0) break;
    const { loaded, wanted } = discover(tree);
    const imports = wanted.filter(({ importer }) => theirs.has(importer)).map(({ place }) => place);
    const places = new Set([...imports, ...(repositoryWins ? loaded.keys() : [])]);
    const unasked = [...places].filter((place) => place.startsWith(PROJECT) && !asked.has(place));
    for (const place of unasked) asked.add(place);
    paths = unasked.map((place) => place.slice(PROJECT.length));
  }
  return { tree, theirs };
}
