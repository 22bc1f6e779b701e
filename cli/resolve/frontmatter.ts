import { type Frontmatter, readFrontmatter } from "../../core/claude/frontmatter.ts";
import type { Collector, SourceFile } from "./collector.ts";
import { displayPath } from "./locations.ts";

/** A file's frontmatter, with a warning if the fields do not take effect as they were written. */
export function frontmatterOf({ data, origin }: SourceFile, collector: Collector): Frontmatter {
  const frontmatter = readFrontmatter(data);
  if (frontmatter.problem) {
    const subject = displayPath(collector.locations, origin);
    const detail = frontmatter.problem;
    collector.warnings.push({ code: "bad_frontmatter", subject, origin, detail });
  }
  return frontmatter;
}
