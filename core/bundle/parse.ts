import * as z from "zod";
import { PromoteError } from "../error.ts";
import { MAX_TAR_BYTES } from "./limits.ts";
import { FORMAT_VERSION, type Manifest, manifestSchema, namedPaths } from "./manifest.ts";
import { MANIFEST_PATH, orderProblem, partOf, pathProblem } from "./paths.ts";
import { type BundleFile, decodeEntries, refuse } from "./tar.ts";

/** Parses and validates the manifest's part. */
export function parseManifest(raw: Buffer): Manifest {
  const [file, ...others] = decodeEntries(raw);
  if (file?.path !== MANIFEST_PATH || others.length > 0)
    refuse("it does not start with a manifest");
  const json = parseJson(file.data);
  const version = z.object({ formatVersion: z.int() }).safeParse(json).data?.formatVersion ?? 0;
  if (version > FORMAT_VERSION) {
    const message = `The bundle has format ${version}, and this release reads up to ${FORMAT_VERSION}.`;
    throw new PromoteError("FormatUnsupported", message);
  }
  const { data: manifest, error } = manifestSchema.safeParse(json);
  if (!manifest) refuse(`its manifest has a bad ${error.issues[0]?.path.join(".") || "shape"}`);
  checkOrder(manifest.parts.map((part) => part.name));
  for (const path of namedPaths(manifest)) checkPath(path);
  if (manifest.parts.reduce((sum, part) => sum + part.size, 0) > MAX_TAR_BYTES) {
    refuse("it expands past the limit of 256 MiB");
  }
  return manifest;
}

/** Parses and validates any other part. The files are views of `raw`. */
export function parsePart(name: string, raw: Buffer): BundleFile[] {
  const files = decodeEntries(raw);
  for (const { path } of files) {
    checkPath(path);
    if (partOf(path) !== name) refuse(`${path} is not in its own part`);
  }
  checkOrder(files.map((file) => file.path));
  return files;
}

function checkPath(path: string): void {
  const problem = pathProblem(path);
  if (problem) refuse(`${JSON.stringify(path)} ${problem}`);
}

function checkOrder(paths: string[]): void {
  for (const [index, path] of paths.entries()) {
    const problem = orderProblem(paths[index - 1], path);
    if (problem) refuse(`${JSON.stringify(path)} ${problem}`);
  }
}

function parseJson(data: Buffer): unknown {
  try {
    return JSON.parse(data.toString());
  } catch {
    return refuse("its manifest is not JSON");
  }
}
