import { isAbsolute, join, resolve } from "node:path";
import { PromoteError } from "../../core/error.ts";
import type { LockedOptions } from "../../core/lockfile.ts";
import type { Collector } from "./collector.ts";
import { entriesOf, isWithin, portablePath, realPathOf, statOf } from "./disk.ts";
import { markdownFiles } from "./markdown-files.ts";
import type { Settings } from "./settings.ts";

/** Gives the paths of the memory files in the bundle. */
export function collectMemory(collector: Collector, settings: Settings, options: LockedOptions) {
  const dir = memoryFolder(collector, settings, options);
  if (!dir || entriesOf(dir).length === 0) return [];
  const folder = { kind: "memory", origin: dir, key: "memory" } as const;
  if (options.memory === false) collector.drop(folder, "user_denied");
  else if (settings.memoryEnabled === false && !options.memoryDir)
    collector.drop(folder, "not_loaded");
  else if (options.memoryDir || dir === collector.locations.memoryDir) {
    collector.addTree(folder, "memory", [realPathOf(dir), collector.locations.repository]);
  } else {
    // A setting can name any folder, and a repository can bring the setting. Only notes are memory.
    for (const origin of markdownFiles(dir).filter((file) => isWithin(dir, realPathOf(file)))) {
      const key = `memory/${portablePath(dir, origin)}`;
      collector.addFile({ kind: "memory", origin, key }, key);
    }
  }
  return [...collector.files.keys()].filter((path) => path.startsWith("memory/"));
}

function memoryFolder(collector: Collector, settings: Settings, { memoryDir }: LockedOptions) {
  const { projectRoot, home, memoryDir: standard } = collector.locations;
  if (memoryDir !== undefined) {
    const dir = resolve(projectRoot, memoryDir);
    if (statOf(dir)?.isDirectory()) return dir;
    throw new PromoteError("usage", `The memory folder ${dir} does not exist.`, {
      hint: "Check --memory-dir, or stop using it with --forget memory-dir.",
    });
  }
  if (collector.repositoryOnly) return undefined;
  const moved = settings.memoryDir?.replace(/^~\/(.*)/, (_, rest) => join(home, rest));
  return moved && isAbsolute(moved) ? realPathOf(moved) : standard;
}
