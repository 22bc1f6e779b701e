import { type Copy, shares } from "../../core/sandbox/copy.ts";

/** The copy that shares the most parts with `target`, if linking from it saves more than it deletes. */
export function bestBase(target: Copy, candidates: Copy[]): Copy | undefined {
  let best: { copy?: Copy; score: number } = { score: 0 };
  for (const copy of candidates) {
    const shared = [...copy.parts.keys()].filter((name) => shares(target, copy, name)).length;
    const score = shared - (copy.parts.size - shared) / 4;
    if (score > best.score) best = { copy, score };
  }
  return best.copy;
}
