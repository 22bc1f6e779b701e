const SIGNATURES = {
  png: /^\x89PNG/,
  jpeg: /^\xff\xd8\xff/,
  gif: /^GIF8[79]a/,
  webp: /^RIFF.{4}WEBP/s,
};

/** The media type of an image that models can be shown. */
export function imageType(data: Buffer): string | undefined {
  const start = data.toString("latin1", 0, 12);
  const [type] = Object.entries(SIGNATURES).find(([, signature]) => signature.test(start)) ?? [];
  return type && `image/${type}`;
}
