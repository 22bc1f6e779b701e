import * as z from "zod";
import { digestOf, digestSchema } from "../digest.ts";

export const IMAGE_MANIFEST = "application/vnd.oci.image.manifest.v1+json";
export const IMAGE_INDEX = "application/vnd.oci.image.index.v1+json";

const annotations = z.record(z.string(), z.string()).optional();

const descriptorSchema = z.looseObject({
  mediaType: z.string(),
  digest: digestSchema,
  size: z.int().min(0),
  artifactType: z.string().optional(),
  annotations,
});

/** An image manifest has `config` and `layers`, and an index has `manifests`. */
export const ociManifestSchema = z.object({
  mediaType: z.string().optional(),
  artifactType: z.string().optional(),
  config: descriptorSchema.optional(),
  layers: z.array(descriptorSchema).nullish(),
  manifests: z.array(descriptorSchema).nullish(),
  subject: descriptorSchema.optional(),
  annotations,
});

export type Descriptor = z.infer<typeof descriptorSchema>;

/** A manifest with its exact bytes, which its digest and any signature are about. */
export interface OciManifest {
  digest: string;
  mediaType: string;
  bytes: Buffer;
  content: z.infer<typeof ociManifestSchema>;
}

export function encodeManifest(
  content: OciManifest["content"] & { mediaType: string },
): OciManifest {
  const bytes = Buffer.from(JSON.stringify({ schemaVersion: 2, ...content }));
  return { digest: digestOf(bytes), mediaType: content.mediaType, bytes, content };
}

export function describeBlob(mediaType: string, data: Buffer): Descriptor {
  return { mediaType, digest: digestOf(data), size: data.length };
}
