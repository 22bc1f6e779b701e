import { words } from "../../core/claude/features/define.ts";
import { onceForEach } from "../../core/once-for-each.ts";
import { isDebris } from "./debris.ts";

export interface ClaudeFolder {
  scope: "user" | "project";
  dir: string;
}

/** A path that some text names under a `.claude`. */
export interface ClaudePath {
  scope: ClaudeFolder["scope"];
  /** What follows `.claude/`. Text does not show where a path ends, so these are tried in order. */
  readings: string[];
}

const HOME = /(~|\$HOME|\$\{HOME\})["']?\/$/;
/** Nothing, `./`, or a variable or command that gives a folder, such as $CLAUDE_PROJECT_DIR. */
const PROJECT = /(^|[^\w./-])((\.\.?\/)*|\$\w+"?\/)$|[)}]"?\/$/;
const BARE = /^(?:[\p{L}\p{M}\p{N}_.@+/-]|\\ )*/u;

export function claudePathsIn(data: Buffer): ClaudePath[] {
  if (!data.includes(".claude/")) return [];
  const text = data.toString();
  const paths = Array.from(text.matchAll(/\.claude\//g)).flatMap(
    ({ index, 0: match }): ClaudePath[] => {
      const before = text.slice(Math.max(0, index - 60), index);
      const scope = HOME.test(before) ? "user" : PROJECT.test(before) && "project";
      const after = text.slice(index + match.length, index + 400);
      return scope ? [{ scope, readings: readingsOf(after) }] : [];
    },
  );
  return [...new Map(paths.map((path) => [JSON.stringify(path), path])).values()];
}

/** What stands between two pieces of a path in code: `" / "`, `", "` or `").joinpath("`. */
const JOINT = /["']\s{0,80}(?:[/,]|\)\.joinpath\(|\)\s?\/)\s{0,80}["']/g;
const PIECES = new RegExp(String.raw`\.claude(?:/[\w./-]*)?(?:${JOINT.source}[\w./-]+){1,8}`, "g");
const COMPUTED_HOME =
  /(?:\bhome(?:dir)?(?:\(\))?|\bHOME\b["'\])]*|["']~["']\))\s{0,80}[/,]\s{0,80}["'](?=\.claude\b)/gi;

/** Also those that a script puts together, such as `Path.home() / ".claude" / "rules.json"`. */
export const claudePathsInCode = onceForEach((data: Buffer): ClaudePath[] => {
  if (!data.includes(".claude")) return [];
  const joined = data
    .toString()
    .replace(PIECES, (pieces) => pieces.replace(JOINT, "/"))
    .replace(COMPUTED_HOME, '"~/');
  return claudePathsIn(Buffer.from(joined));
});

function readingsOf(text: string): string[] {
  const [written = ""] = BARE.exec(text) ?? [];
  const bare = written.replaceAll("\\ ", " ");
  const following = text.slice(written.length);
  // With a variable, a glob or a blank to fill in, any file of the folder may be meant. Bold text and
  // tags also end with these signs.
  if (/^[$*{<[]/.test(following) && !/^(\*\*[^/]|<\/)/.test(following))
    return [bare, bare.slice(0, bare.lastIndexOf("/") + 1)];
  const [quoted] = /^[^\n"'`)]+(?=["'`)])/.exec(text) ?? [];
  return [...(quoted ? [quoted] : []), bare, bare.replace(/\.+$/, "")];
}

/** Wherever they lie: settings, records, keys and hidden files. */
const STATE_FILE = oneOf([
  "settings([.-].*)?\\.json.*",
  // The definitions of MCP servers hold their credentials.
  "(.*[._-])?mcp([._-].*)?\\.json",
  "claude_desktop_config\\.json",
  "promoted\\.lock\\.json",
  ".*\\.(jsonl|log|db|sqlite3?|lock|pid|pem|key|p12|pfx|env)",
  "\\.(?!env\\.).*",
]);
/** Such as `token`, `api-key.txt` or `gcp.credentials.json`, but not a document like `auth.md`. */
const CREDENTIAL_FILE =
  /^(.*[._-])?(credentials?|creds|secrets?|tokens?|passwords?|cookies?|auth|keys?)(\.(json|ya?ml|toml|txt|ini|conf))?$/i;
/** Entries of a `.claude` that programs write. The user's has more of them than a project's. */
const STATE_IN_ANY = oneOf(
  words(`agent-memory agent-memory-local worktrees logs? cache tmp state sessions? transcripts
    scheduled_tasks.json`),
);
const STATE_IN_USERS = oneOf(
  words(`projects plugins todos tasks teams plans jobs daemon ide local debug backups statsig
    telemetry chrome channels downloads uploads file-history shell-snapshots session-.* usage-data
    .*-cache .*-cache.json config.json remote-settings.json policy-limits.json keybindings.json`),
);
const MATERIAL = oneOf(
  words(`scripts? bin lib tools utils helpers templates? prompts references? docs guides checklists
    schemas examples _?shared`),
);

/** At the end of a path, a name such as `state` may be a file's. */
const RECORDS = /^(?:.*\/)?\.?(?:(?:logs|tmp|sessions)(?=\/|$)|(?:log|cache|state|session)(?=\/))/i;
/** Claude Code, or a leaf's layout, fills these. */
const MANAGED = /^(\.claude\/)?(skills|commands|agents|plugins|projects|worktrees)\//;

/** The folder that a path is or lies in, if its name says that programs keep their records there. */
export function folderOfRecords(rest: string): string | undefined {
  if (MANAGED.test(rest)) return undefined;
  return /^(.+)\/[^/]+\.(?:log|jsonl)$/.exec(rest)?.[1] ?? RECORDS.exec(rest)?.[0];
}

function oneOf(patterns: string[]): RegExp {
  return new RegExp(`^(${patterns.join("|")})$`, "i");
}

/** Whether a path under a `.claude` is settings, a credential, or a record of past sessions. */
export function isState(scope: ClaudeFolder["scope"], rest: string): boolean {
  const segments = rest.split("/");
  const [top = ""] = segments;
  return (
    STATE_IN_ANY.test(top) ||
    (scope === "user" && STATE_IN_USERS.test(top)) ||
    segments.some((name) => isDebris(name) || STATE_FILE.test(name) || CREDENTIAL_FILE.test(name))
  );
}

/**
 * Whether a folder's name says that people wrote what it holds. Any other may be where a skill
 * keeps its records, which must not travel only because the skill says where they are.
 */
export function holdsMaterial(rest: string): boolean {
  return rest.split("/").some((name) => MATERIAL.test(name));
}
