import {
  type Frontmatter,
  frontmatterWith,
  type Header,
  readHeader,
} from "../../core/claude/frontmatter.ts";
import { onceForEach } from "../../core/once-for-each.ts";
import { cachedForEach } from "../preflight/cached-for-each.ts";
import { Document } from "../preflight/document.ts";
import type { Collector, SourceFile } from "./collector.ts";
import { displayPath } from "./locations.ts";

/** A hook's or a server's settings may hold a credential of a form that the scan does not know. */
const MAY_HOLD_CREDENTIAL = /\b(env|headers|hooks|mcpServers)["']?\s{0,8}:/;

/** A file's frontmatter, with a warning if the fields do not take effect as they were written. */
export function frontmatterOf({ data, origin }: SourceFile, collector: Collector): Frontmatter {
  const frontmatter = cachedFrontmatter(data);
  if (frontmatter.problem) {
    const subject = displayPath(collector.locations, origin);
    const detail = frontmatter.problem;
    collector.warnings.push({ code: "bad_frontmatter", subject, origin, detail });
  }
  return frontmatter;
}

/** A header is cached apart from its file, so an edit of the body does not load the YAML parser. */
export const cachedFrontmatter = onceForEach((data: Buffer) => frontmatterWith(cachedHeader, data));

function cachedHeader(yaml: string): Header {
  if (MAY_HOLD_CREDENTIAL.test(yaml)) return readHeader(yaml);
  return headerOf(new Document({ path: "header", origin: "", data: Buffer.from(yaml) }));
}

const headerOf = cachedForEach("header", ({ file }) => readHeader(file.data.toString()));
