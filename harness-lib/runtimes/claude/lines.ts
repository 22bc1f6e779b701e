const NEWLINE = 0x0a;

/** Stands for a line that was over the limit. */
export const TOO_LONG = Symbol("too long");

/** Cuts a stream into lines, and never holds more than `maxBytes` of one. A last, unended line is dropped. */
export async function* linesOf(
  chunks: AsyncIterable<Buffer>,
  maxBytes: number,
): AsyncGenerator<string | typeof TOO_LONG, void> {
  let pieces: Buffer[] = [];
  let size = 0;
  for await (let chunk of chunks) {
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE)) {
      const last = chunk.subarray(0, end);
      yield size + end > maxBytes ? TOO_LONG : Buffer.concat([...pieces, last]).toString();
      pieces = [];
      size = 0;
      chunk = chunk.subarray(end + 1);
    }
    size += chunk.length;
    if (size > maxBytes) pieces = [];
    else pieces.push(chunk);
  }
}
