import { isWithin } from "./disk.ts";
import type { Locations } from "./locations.ts";

/**
 * People type, and shells complete, `~/.claude/skills/x` for what is matched as `skills/x`. The
 * result says nothing about this machine, so a lockfile can hold it.
 */
export function portablePattern(typed: string, { home, configDir, repository }: Locations): string {
  const pattern = typed
    .normalize()
    .replace(/\\(?=\w)/g, "/")
    .replace(/^(~|\$HOME)(?=\/)/, () => home);
  const below = (dir: string) => (isWithin(dir, pattern) ? pattern.slice(dir.length + 1) : "");

  // A bare CLAUDE.md or rules/ would name the project's too.
  if (/^(CLAUDE\.md|rules)(\/|$)/.test(below(configDir))) return `user/${below(configDir)}`;
  const inScope = (below(configDir) ? `.claude/${below(configDir)}` : below(repository) || pattern)
    .replace(/^(.*\/)?\.claude\/projects\/[^/]+\/(?=memory)/, "")
    .replace(/^(.*\/)?\.claude\/(?=.)|^\.\//, "");
  return inScope === pattern && below(home) ? `~/${below(home)}` : inScope;
}

/** A line as it stands, and without a remark or quotes. Denying both readings is the safe side. */
export function readingsOf(line: string): string[] {
  return [
    ...new Set([
      line,
      line
        .replace(/\s#.*/, "")
        .trim()
        .replace(/^(["'])(.+)\1$/, "$2"),
    ]),
  ];
}
