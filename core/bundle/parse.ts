import * as z from "zod";
import { PromoteError } from "../error.ts";
import { MAX_TAR_BYTES } from "./limits.ts";
import { FORMAT_VERSIONS, type Manifest, manifestSchema, namedPaths } from "./manifest.ts";
import { MANIFEST_PATH, orderProblem, partOf, pathProblem } from "./paths.ts";
import { isRequirement, requirementsOf } from "./requirements.ts";
import { type BundleFile, decodeEntries, refuse } from "./tar.ts";

const headSchema = z.object({
  formatVersion: z.int(),
  requires: z.array(z.string()).catch([]),
});

/** Parses and validates the manifest's part. */
export function parseManifest(raw: Buffer): Manifest {
  const [file, ...others] = decodeEntries(raw);
  if (file?.path !== MANIFEST_PATH || others.length > 0)
    refuse("it does not start with a manifest");
  const json = parseJson(file.data);
  refuseNewer(json);
  const { data: manifest, error } = manifestSchema.safeParse(json);
  if (!manifest) refuse(`its manifest has ${describeIssue(error.issues[0])}`);
  checkRequires(manifest);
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
  const paths = files.map(({ path }) => path);
  checkPartPaths(name, paths);
  return files;
}

export function checkPartPaths(name: string, paths: string[]): void {
  for (const path of paths) {
    checkPath(path);
    if (partOf(path) !== name) refuse(`${path} is not in its own part`);
  }
  checkOrder(paths);
}

/** Comes before the schema, which would call a newer release's fields a defect. */
function refuseNewer(json: unknown): void {
  const { formatVersion = 0, requires = [] } = headSchema.safeParse(json).data ?? {};
  const newest = Math.max(...FORMAT_VERSIONS);
  if (formatVersion > newest) {
    const message = `The bundle has format ${formatVersion}, and this release reads up to ${newest}.`;
    throw new PromoteError("FormatUnsupported", message);
  }
  const unknown = requires.filter((name) => !isRequirement(name));
  if (unknown.length > 0) {
    const message = `The bundle requires what this release does not know: ${shown(unknown)}.`;
    throw new PromoteError("FormatUnsupported", message);
  }
}

/** A runtime is checked against `requires` alone, so that must cover all that the manifest uses. */
function checkRequires(manifest: Manifest): void {
  const { formatVersion, requires } = manifest;
  if (formatVersion === 1 && requires) refuse("its manifest has `requires`, which format 1 lacks");
  const undeclared = requirementsOf(manifest).filter((name) => !requires?.includes(name));
  if (undeclared.length > 0) refuse(`its manifest does not declare ${shown(undeclared)}`);
}

function describeIssue(issue: z.core.$ZodIssue | undefined): string {
  if (issue?.code !== "unrecognized_keys") return `a bad ${issue?.path.join(".") || "shape"}`;
  return `the unknown field ${shown(issue.keys.map((key) => [...issue.path, key].join(".")))}`;
}

/** These names come from the blob, and end up in a condition's message. */
function shown(names: string[]): string {
  return names.join(", ").slice(0, 300);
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
