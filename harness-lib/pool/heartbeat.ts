/**
 * Calls `renew` until the returned function is called. Calls `onLost` if it gives false, or has not
 * succeeded for so long that the holder must stop before someone else takes over.
 */
export function heartbeat(
  ttlMs: number,
  renew: () => Promise<boolean>,
  onLost: () => void,
): () => void {
  let stopped = false;
  const lose = () => stopped || onLost();
  const lapse = setTimeout(lose, ttlMs * 0.9);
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
