/** Room for an ending such as `AA`. The rest of a real key has far more than this. */
const MAX_STRAY = 4;
const MIN_RUN = 3;

/**
 * Whether a key's body only counts or spells the alphabet, as `1234567890abcdef`, `a1b2c3d4e5f6` and
 * `ZYXWVUTSRQ` do. A random body of 16 characters, the shortest, does so less than once in 10^8.
 */
export function isCounting(body: string): boolean {
  const text = body.toLowerCase();
  const letters = text.replace(/[^a-z]/g, "");
  const digits = text.replace(/\D/g, "");
  const stray = strayIn(letters, 26) + strayIn(digits, 10);
  return stray <= Math.min(MAX_STRAY, (letters.length + digits.length) / 8);
}

/** How many characters are in no run up or down. After the last of `size`, the first comes again. */
function strayIn(characters: string, size: number): number {
  let stray = 0;
  for (let start = 0; start < characters.length; ) {
    const length = Math.max(...[1, size - 1].map((step) => runAt(characters, start, step, size)));
    if (length < MIN_RUN) stray++;
    start += length < MIN_RUN ? 1 : length;
  }
  return stray;
}

function runAt(characters: string, start: number, step: number, size: number): number {
  const stepAt = (at: number) =>
    (characters.charCodeAt(at) - characters.charCodeAt(at - 1) + size) % size;
  let end = start + 1;
  while (end < characters.length && stepAt(end) === step) end++;
  return end - start;
}
