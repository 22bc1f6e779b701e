import { PromoteError } from "../../core/error.ts";

const DEFAULT_TIMEOUT_SECONDS = 600;
const MAX_TIMEOUT_SECONDS = 86_400;

export interface SetupSettings {
  command: string;
  /** Paths from the leaf's home. */
  caches: string[];
  timeoutSeconds: number;
}

/** Reads a pool's `setup` from the variables of its pod, as the chart or the pod's author set them. */
export function setupSettingsOf(variables: Map<string, string>): SetupSettings | undefined {
  const command = variables.get("PROMOTE_SETUP_COMMAND")?.trim();
  if (!command) return undefined;
  const timeout = variables.get("PROMOTE_SETUP_TIMEOUT_SECONDS") || DEFAULT_TIMEOUT_SECONDS;
  const timeoutSeconds = Number(timeout);
  if (!(timeoutSeconds >= 1 && timeoutSeconds <= MAX_TIMEOUT_SECONDS)) {
    throw new PromoteError(
      "setup_failed",
      `The pod's PROMOTE_SETUP_TIMEOUT_SECONDS is "${timeout}". Give a number from 1 to ${MAX_TIMEOUT_SECONDS}.`,
    );
  }
  const listed = variables.get("PROMOTE_SETUP_CACHES")?.split(":") ?? [];
  const paths = [...new Set(listed.filter(Boolean).map(pathInHome))];
  const caches = paths.filter((path) => !paths.some((other) => path.startsWith(`${other}/`)));
  return { command: command.replaceAll("\r\n", "\n"), caches, timeoutSeconds };
}

/** `~/.claude` is the bundle's, and a cache is shared between bundles. */
function pathInHome(cache: string): string {
  const [home, ...segments] = cache.trim().split("/").filter(Boolean);
  const isInside = segments.length > 0 && !segments.some((name) => name === "." || name === "..");
  if (home === "~" && isInside && segments[0] !== ".claude") return segments.join("/");
  throw new PromoteError(
    "setup_failed",
    `The pool names "${cache}" as a cache. Give a folder in the home, such as ~/.npm, and not in ~/.claude.`,
  );
}
