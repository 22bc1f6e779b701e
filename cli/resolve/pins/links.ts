import { LIMITS } from "../../../core/bundle/limits.ts";
import { type Commit, type Leaf, MODE, type Tree } from "./git-fetcher.ts";

/** As many as Linux follows in one path. */
const MAX_LINKS = 40;

/** A place in a commit, with the folders above it, outermost first. */
export interface Place {
  node: Tree | Leaf;
  parents: Tree[];
}

/** Walks paths in a commit as a file system would, without touching one. */
export class Links {
  readonly #targets: Map<Tree | Leaf, string>;

  constructor(commit: Commit) {
    const links = linksIn(commit.tree).filter(({ size }) => size <= LIMITS.pathBytes);
    const texts = commit.read(links);
    this.#targets = new Map(links.map((link, index) => [link, String(texts[index])]));
  }

  /** Gives nothing for a path that is broken, loops, or climbs above the outermost folder of `from`. */
  follow(from: Place, path: string): Place | undefined {
    const steps = path.split("/");
    let place = from;
    let followed = 0;
    for (let step = steps.shift(); step !== undefined; step = steps.shift()) {
      const next = stepFrom(place, step);
      if (!next) return undefined;
      if (!isLink(next.node)) {
        place = next;
        continue;
      }
      const target = this.#targets.get(next.node);
      if (!target || target.startsWith("/") || ++followed > MAX_LINKS) return undefined;
      steps.unshift(...target.split("/"));
    }
    return place;
  }
}

function stepFrom({ node, parents }: Place, step: string): Place | undefined {
  if (!(node instanceof Map)) return undefined;
  if (step === "" || step === ".") return { node, parents };
  const next = step === ".." ? parents.at(-1) : node.get(step);
  return next && { node: next, parents: step === ".." ? parents.slice(0, -1) : [...parents, node] };
}

function isLink(node: Tree | Leaf): boolean {
  return !(node instanceof Map) && node.mode === MODE.link;
}

function linksIn(tree: Tree): Leaf[] {
  return [...tree.values()].flatMap((node) => {
    if (node instanceof Map) return linksIn(node);
    return isLink(node) ? [node] : [];
  });
}
