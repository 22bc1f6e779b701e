import { GZIPPED_TAR_END } from "../../core/bundle/gzip.ts";
import { PromoteError } from "../../core/error.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { BundleConfig, StreamedPart } from "./bundle-config.ts";
import { bundledMemory } from "./memory.ts";

const TIMEOUT_MS = 300_000;

/** Gives the memory that is held, and the private parts that are not. */
export async function resolveMemory(config: BundleConfig | undefined, resolver = bundledMemory) {
  if (!config) return { memory: [], streamedParts: [] };
  const seen = resolver === bundledMemory ? config : await withWholeMemory(config);
  return { memory: await resolver.resolve(seen), streamedParts: seen.streamedParts ?? [] };
}

/** Adds the private parts that are too large to hold to a workspace that was just created. */
export async function sendStreamedParts(workspace: Workspace, parts: StreamedPart[]) {
  if (parts.length === 0) return;
  const input = [...(await Promise.all(parts.map((part) => part.open()))), GZIPPED_TAR_END];
  const argv = ["leaf_add_private", workspace.dir];
  const { exitCode, output } = await workspace.call(argv, { input, timeoutMs: TIMEOUT_MS });
  if (exitCode === 0) return;
  const message = `Cannot prepare ${workspace.dir}: ${output.subarray(0, 300)}`;
  throw new PromoteError("sandbox_lost", message);
}

/** A resolver that decides what a leaf's memory is must see all of the bundle's, and none is streamed. */
async function withWholeMemory(config: BundleConfig): Promise<BundleConfig> {
  const { privateFiles, streamedParts = [] } = config;
  if (!streamedParts.some(({ name }) => name === "memory")) return config;
  const others = privateFiles.filter(({ path }) => !path.startsWith("memory/"));
  return {
    ...config,
    privateFiles: [...others, ...(await config.part("memory"))],
    streamedParts: streamedParts.filter(({ name }) => name !== "memory"),
  };
}
