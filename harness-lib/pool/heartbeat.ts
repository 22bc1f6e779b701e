import { OUTAGE_MS } from "../../core/outage.ts";

/**
 * Calls `renew` until the returned function is called. Calls `onLost` if it gives false, or has
 * failed for longer than an outage may last. A holder that cannot reach Redis goes on until then,
 * as it cannot tell whether the others can. If they can, they take over and fence it out.
 */
export function heartbeat(
  ttlMs: number,
  renew: () => Promise<boolean>,
  onLost: () => void,
): () => void {
  let stopped = false;
  const lose = () => stopped || onLost();
  const lapse = setTimeout(lose, Math.max(ttlMs, OUTAGE_MS));
  const beat = setInterval(() => {
    renew().then(
      (held) => (held ? stopped || lapse.refresh() : lose()),
      () => {},
    );
  }, ttlMs / 5);
  return () => {
    stopped = true;
    clearTimeout(lapse);
    clearInterval(beat);
  };
}
