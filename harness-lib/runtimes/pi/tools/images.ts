import { formatDimensionNote, resizeImage } from "@earendil-works/pi-coding-agent";
import { imageMeta } from "image-meta";
import pLimit from "p-limit";

/** Providers refuse larger sides once a request has many images. `maxBytes` counts base64. */
const SHOWN_SIZE = { maxWidth: 2000, maxHeight: 2000, maxBytes: 900_000 };
/** A small file can decode to gigabytes, in the process that runs every leaf. */
const MAX_PIXELS = 50_000_000;
const oneAtATime = pLimit(1);

/** Gives an image as a tool's result, shrunk if need be. A damaged one would fail every later request. */
export async function showImage(path: string, data: Buffer, type: string) {
  const damaged = new Error(`${path} starts like an image, but cannot be decoded.`);
  const { width, height } = dimensionsOf(data) ?? {};
  if (!width || !height) throw damaged;
  if (width * height > MAX_PIXELS) {
    throw new Error(`${path} is ${width}x${height}, over 50 megapixels. Crop or shrink it first.`);
  }
  const image = await oneAtATime(() => resizeImage(data, type, SHOWN_SIZE));
  if (!image) throw damaged;
  const text = `The image ${path}. ${formatDimensionNote(image) ?? ""}`.trim();
  return [
    { type: "text" as const, text },
    { type: "image" as const, data: image.data, mimeType: image.mimeType },
  ];
}

function dimensionsOf(data: Buffer) {
  try {
    return imageMeta(data);
  } catch {
    return undefined;
  }
}
