import { posix } from "node:path";
import * as z from "zod";
import { PromoteError } from "../../../core/error.ts";

/** A place in a git repository, as a marketplace or the project's settings name it. */
export interface GitSource {
  /** As written, so it may hold a token. Only git may see it: all else gets `withoutLogin`. */
  url: string;
  ref?: string;
  /** The commit, if whoever names the source insists on one. */
  sha?: string;
  /** A marketplace's catalog or a plugin's folder, if it is not in the usual place. */
  path?: string;
}

const GITHUB_REPO = /^[\w-][\w.-]*\/[\w.-]+$/;
/** Leaves out git's other transports, which run a program (`ext::`) or read this machine's disk. */
const NETWORK_URL = /^(https?:\/\/|ssh:\/\/|\w[\w.-]*@\w[\w.-]*:(?!:))[^\s\p{Cc}-][^\s\p{Cc}]*$/u;

const fieldsSchema = z.object({
  source: z.string(),
  repo: z.string().regex(GITHUB_REPO, "must be OWNER/NAME").optional(),
  url: z.string().optional(),
  ref: z
    .string()
    .regex(/^([^\s\p{Cc}:*^~+-][^\s\p{Cc}:*^~]*)?$/u, "must name a branch or a tag")
    .optional(),
  sha: z
    .string()
    .regex(/^[0-9a-f]{40}$/, "must be 40 lower-case hex digits")
    .optional(),
  path: z.string().optional(),
});

/** Where a marketplace is, given its `source` in the settings. */
export function marketplaceSource(written: unknown): GitSource {
  const { url, ref, path } = gitSource(written, "its marketplace", ["github", "git"]);
  return { url, ref, path: path && pathInside(path) };
}

/** Where a plugin in a repository of its own is, given its `source` in a marketplace. */
export function pluginSource(written: unknown): GitSource {
  const { kind, url, ref, sha, path } = gitSource(written, "it", ["github", "url", "git-subdir"]);
  // Claude Code ignores the path of the other kinds.
  return { url, ref, sha, path: kind === "git-subdir" ? pathInside(path ?? "") : undefined };
}

function gitSource(written: unknown, subject: string, kinds: string[]) {
  const kind = (written as { source?: unknown } | null | undefined)?.source;
  if (typeof kind !== "string") throw unpinnable(`${subject} has no source`);
  if (!kinds.includes(kind))
    throw unpinnable(`${subject} has a source of the type "${kind}", which names no git commit`);
  const { data, error } = fieldsSchema.safeParse(written);
  if (!data) {
    const [issue] = error.issues;
    throw unpinnable(
      `${subject} has a source with a bad "${issue?.path[0]?.toString()}": ${issue?.message}`,
    );
  }
  const given = (kind === "github" ? data.repo : data.url) ?? "";
  const isShorthand = kind !== "git" && GITHUB_REPO.test(given);
  const url = isShorthand ? `https://github.com/${given.replace(/\.git$/, "")}.git` : given;
  if (!NETWORK_URL.test(url))
    throw unpinnable(
      `${subject} is not at an https, http or ssh address, which a teammate could reach`,
    );
  // Git would ask the host before it, and the pin would name the one after it.
  if (/^\w+:\/\/[^/?#]*[/?#].*@/.test(url))
    throw unpinnable(
      `${subject} has an address with an @ after its host`,
      "In a path, write @ as %40. In a password, write / as %2F, ? as %3F and # as %23.",
    );
  return { kind, url, ref: data.ref || undefined, sha: data.sha, path: data.path };
}

/** Spells a path of a repository in one way. Gives nothing for its top. */
export function pathInside(written: string): string | undefined {
  const path = posix.normalize(written.replaceAll("\\", "/")).replace(/(?<=.)\/$/, "");
  if (/^(\/|\.\.(\/|$))/.test(path))
    throw unpinnable(`the path ${JSON.stringify(written)} leaves its repository`);
  return path === "." ? undefined : path;
}

/** Takes logins and queries out of every URL in a text. Over ssh the user's name is no secret. */
export function withoutLogin(text: string): string {
  return text
    .replace(/(https?:\/\/)\S*@/g, "$1")
    .replace(/(ssh:\/\/[^\s:/@]*):\S*@/g, "$1@")
    .replace(/(:\/\/[^\s?#]*)[?#]\S*/g, "$1");
}

/** `problem` goes on from "kit@market cannot be pinned: ". */
export function unpinnable(problem: string, hint?: string): PromoteError {
  return new PromoteError("plugin_unpinnable", problem, { hint });
}
