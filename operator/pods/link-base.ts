import { onceForEach } from "../../core/once-for-each.ts";
import { changesFrom, compareCopies } from "../../core/sandbox/changes.ts";
import type { Copy } from "../../core/sandbox/copy.ts";

/** Linking a file and deleting it again costs about as much as sending this many bytes. */
const UNLINK_BYTES = 1024;

/** A spare is already linked, which is worth more than sending this many bytes. */
const SPARE_BYTES = 256 * 1024;

/** The copy that saves the most by being linked from, if any saves more than it costs. Of equals, the first. */
export function bestBase(target: Copy, candidates: Copy[], spare?: string): Copy | undefined {
  let best: { copy?: Copy; saving: number } = { saving: 0 };
  for (const copy of candidates) {
    const linked = savingFor(target)(copy);
    const saving = linked > 0 && copy.digest === spare ? linked + SPARE_BYTES : linked;
    if (saving > best.saving) best = { copy, saving };
  }
  return best.copy;
}

/** Every pod of a pool asks the same. It asks of every pair of revisions, so only a number is kept. */
const savingFor = onceForEach((target: Copy) => {
  const whole = changesFrom(undefined, target).diskBytes;
  return onceForEach((base: Copy) => {
    const { diskBytes, sentFiles } = compareCopies(base, target);
    const unlinked = base.files - (target.files - sentFiles);
    return whole - diskBytes - unlinked * UNLINK_BYTES;
  });
});

/** A push waits while a pod hashes, so the pod takes on only so much besides the first copy. */
const MAX_RELATIVES = { copies: 15, files: 20_000 };

/** `first`, then those of `others` that are likely to share most of their files with the one before. */
export function relativesOf(first: Copy, others: Copy[]): Copy[] {
  const chain = [first];
  let files = 0;
  for (const copy of others) {
    if (chain.length > MAX_RELATIVES.copies) break;
    const isListed = chain.some(({ digest }) => digest === copy.digest);
    const fits = files + copy.files <= MAX_RELATIVES.files;
    if (isListed || !fits || !bestBase(copy, chain.slice(-1))) continue;
    chain.push(copy);
    files += copy.files;
  }
  return chain;
}
