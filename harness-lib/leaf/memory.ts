import type { BundleConfig } from "./bundle-config.ts";

/** `name` is relative to the memory folder. MEMORY.md is the index. */
export interface MemoryFile {
  name: string;
  data: Buffer;
}

/** Where a leaf's memory comes from. Leaves of one bundle share pods, so it may vary only by bundle. */
export interface MemoryResolver {
  resolve(config: BundleConfig): Promise<MemoryFile[]>;
}

/** The memory that was pushed with the bundle. */
export const bundledMemory: MemoryResolver = {
  async resolve({ privateFiles }) {
    return privateFiles
      .filter(({ path }) => path.startsWith("memory/"))
      .map(({ path, data }) => ({ name: path.slice("memory/".length), data }));
  },
};
