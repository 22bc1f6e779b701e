import { lstatSync } from "node:fs";
import { join } from "node:path";
import ignore, { type Ignore } from "ignore";
import { PromoteError } from "../../core/error.ts";
import { readText, statOf } from "./disk.ts";
import type { Warning } from "./findings.ts";

interface Rule {
  pattern: string;
  /** The file that holds it. A --deny has none. */
  origin?: string;
  private: boolean;
  matcher: Ignore;
  used: boolean;
}

/** The patterns of every promote.deny and --deny. They only add up: nothing allows a thing back. */
export class DenyList {
  readonly #rules: Rule[] = [];

  add(patterns: string[], source: Pick<Rule, "origin" | "private">): void {
    for (const pattern of patterns.map((line) => line.trim())) {
      if (pattern === "" || pattern.startsWith("#")) continue;
      if (pattern.startsWith("!")) {
        throw new PromoteError("usage", `${source.origin ?? "--deny"} has "${pattern}".`, {
          hint: "There is no allow-list. Remove the pattern, and name only what stays behind.",
        });
      }
      const matcher = ignore({ allowRelativePaths: true }).add(withinScope(pattern));
      this.#rules.push({ ...source, pattern, matcher, used: false });
    }
  }

  addFile(dir: string, isPrivate: boolean): void {
    const origin = join(dir, "promote.deny");
    // A list that is there but unusable, such as a broken link, must stop the build.
    const isBrokenLink = () =>
      statOf(dir)?.isDirectory() && lstatSync(origin, { throwIfNoEntry: false });
    if (!statOf(origin) && !isBrokenLink()) return;
    const text = readText(origin);
    if (text.includes("\0")) {
      throw new PromoteError("unreadable_file", `${origin} is not UTF-8 text.`, {
        hint: "Save it as UTF-8.",
      });
    }
    this.add(text.split(/[\r\n]/), { origin, private: isPrivate });
  }

  get isEmpty(): boolean {
    return this.#rules.length === 0;
  }

  /** `keys` are the names and paths that one thing goes by. A folder's end in a slash. */
  match(keys: string[]): { private: boolean } | undefined {
    const hits = this.#rules.filter(({ matcher }) =>
      keys.some((key) => key && matcher.ignores(key)),
    );
    for (const rule of hits) rule.used = true;
    return hits.length > 0 ? { private: hits.some((rule) => rule.private) } : undefined;
  }

  unmatched(): Warning[] {
    return this.#rules
      .filter((rule) => !rule.used)
      .map(({ pattern, origin }) => ({ code: "unmatched_deny", subject: pattern, origin }));
  }
}

/** People type, and shells complete, `~/.claude/skills/x` for what is matched as `skills/x`. */
export function withinScope(pattern: string): string {
  return pattern
    .normalize()
    .replace(/^(.*\/)?\.claude\/projects\/[^/]+\/(?=memory)/, "")
    .replace(/^(.*\/)?\.claude\/(?=.)|^\.\//, "");
}
