import { randomBytes } from "node:crypto";
import { crc32, deflateSync } from "node:zlib";

/** A grey PNG. One of noise does not compress, and one without rows is only its header. */
export function png(width: number, height: number, { noise = false, rows = height } = {}) {
  const pixels = (noise ? randomBytes : Buffer.alloc)((width + 1) * rows);
  for (let row = 0; row < rows; row++) pixels[row * (width + 1)] = 0;
  const header = Buffer.concat([word(width), word(height), Buffer.from([8, 0, 0, 0, 0])]);
  return Buffer.concat([
    Buffer.from("\x89PNG\r\n\x1a\n", "latin1"),
    chunk("IHDR", header),
    chunk("IDAT", deflateSync(pixels)),
    chunk("IEND", Buffer.alloc(0)),
  ]);
}

/** The images in a request to the model, oldest first. */
export function imagesIn({ body }): Buffer[] {
  const blocks = body.messages.flatMap(({ content }) => content);
  return blocks
    .flatMap(({ content }) => content ?? [])
    .filter(({ type }) => type === "image")
    .map(({ source }) => Buffer.from(source.data, "base64"));
}

function chunk(type: string, data: Buffer) {
  const typed = Buffer.concat([Buffer.from(type), data]);
  return Buffer.concat([word(data.length), typed, word(crc32(typed))]);
}

function word(value: number) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
