import {
  type Frontmatter,
  frontmatterWith,
  type Header,
  readHeader,
} from "../../core/claude/frontmatter.ts";
import { onceForEach } from "../../core/once-for-each.ts";
import { cachedForEach } from "../preflight/cached-for-each.ts";
import { Document } from "../preflight/document.ts";
import { remembered } from "../preflight/result-cache.ts";
import { findSecrets } from "../preflight/secrets.ts";
import type { Collector, SourceFile } from "./collector.ts";
import { bytesOf, hashOf } from "./file-source.ts";
import { displayPath } from "./locations.ts";

/** A hook's or a server's settings may hold a credential of a form that the scan does not know. */
const MAY_HOLD_CREDENTIAL = /\b(env|headers|hooks|mcpServers)["']?\s{0,8}:/;

/** A file's frontmatter, with a warning if the fields do not take effect as they were written. */
export function frontmatterOf(file: SourceFile, collector: Collector): Frontmatter {
  const { origin } = file;
  const frontmatter = cachedFrontmatter(file);
  if (frontmatter.problem) {
    const subject = displayPath(collector.locations, origin);
    const detail = frontmatter.problem;
    collector.warnings.push({ code: "bad_frontmatter", subject, origin, detail });
  }
  return frontmatter;
}

/** A header is cached apart from its file, so an edit of the body does not load the YAML parser. */
export const cachedFrontmatter = onceForEach((file: { data: Buffer }): Frontmatter => {
  const { yaml, bodyOffset, problem } = remembered(
    `frontmatter ${hashOf(file)}`,
    () => split(bytesOf(file)),
    ({ yaml = "" }) =>
      !MAY_HOLD_CREDENTIAL.test(yaml) && findSecrets(headerDocument(yaml)).length === 0,
  );
  const header: Header = yaml === undefined ? { fields: {} } : cachedHeader(yaml);
  return { fields: header.fields, bodyOffset, problem: header.problem ?? problem };
});

/** Finds the header, and leaves it unparsed. */
function split(data: Buffer): Omit<Frontmatter, "fields"> & { yaml?: string } {
  let yaml: string | undefined;
  const { bodyOffset, problem } = frontmatterWith((text) => {
    yaml = text;
    return { fields: {} };
  }, data);
  return { yaml, bodyOffset, problem };
}

function headerDocument(yaml: string): Document {
  return new Document({ path: "header", origin: "", data: Buffer.from(yaml) });
}

function cachedHeader(yaml: string): Header {
  if (MAY_HOLD_CREDENTIAL.test(yaml)) return readHeader(yaml);
  return headerOf(headerDocument(yaml));
}

const headerOf = cachedForEach("header", ({ file }) => readHeader(file.data.toString()));
