import { onceForEach } from "../../core/once-for-each.ts";
import { changesFrom } from "../../core/sandbox/changes.ts";
import type { Copy } from "../../core/sandbox/copy.ts";

/** Linking a file and deleting it again costs about as much as sending this many bytes. */
const UNLINK_BYTES = 1024;

/** The copy that saves the most by being linked from, if any saves more than it costs. Of equals, the first. */
export function bestBase(target: Copy, candidates: Copy[]): Copy | undefined {
  let best: { copy?: Copy; saving: number } = { saving: 0 };
  for (const copy of candidates) {
    const saving = savingFor(target)(copy);
    if (saving > best.saving) best = { copy, saving };
  }
  return best.copy;
}

/** Every pod of a pool asks the same. */
const savingFor = onceForEach((target: Copy) => {
  const whole = changesFrom(undefined, target).diskBytes;
  return onceForEach((base: Copy) => {
    const { diskBytes, sentFiles } = changesFrom(base, target);
    const unlinked = base.files - (target.files - sentFiles);
    return whole - diskBytes - unlinked * UNLINK_BYTES;
  });
});
