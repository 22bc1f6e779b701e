import { PromoteError } from "../error.ts";

export const DOCKER_HUB = "docker.io";

const LABEL = "[a-z0-9]([a-z0-9-]*[a-z0-9])?";
const HOST = `(${LABEL}(\\.${LABEL})*|\\[[0-9a-f:]+\\])(:[0-9]{1,5})?`;
const SEGMENT = "[a-z0-9]+((\\.|_|__|-+)[a-z0-9]+)*";

/** The distribution spec's grammar, with the host required. The CRD uses it too. */
export const REPOSITORY_PATTERN = new RegExp(`^${HOST}(/${SEGMENT})+$`);
export const MAX_REPOSITORY_LENGTH = 255;

export interface RepositoryName {
  /** With its port, if it has one. */
  host: string;
  path: string;
  /** `host/path`: the one spelling of the repository. */
  name: string;
}

/** Reads a repository as people write it. Unlike Docker, it never takes Docker Hub for granted. */
export function parseRepository(text: string): RepositoryName {
  const bare = text.trim().replace(/^(oci|https?):\/\/|\/$/g, "");
  const [first = "", ...segments] = bare.split("/");
  const host = canonicalHost(first);
  if (host === DOCKER_HUB && segments.length === 1) segments.unshift("library");
  const path = segments.join("/");
  const name = `${host}/${path}`;
  const problem = problemOf(host, path);
  if (!problem) return { host, path, name };
  // What stands before an @ may be a password.
  const shown = JSON.stringify(text.replace(/^.*@(?!sha256:)/s, "…@").slice(0, 300));
  throw new PromoteError("usage", `${shown} is not a repository: ${problem}.`, {
    hint: "Write HOST/PATH, such as registry.example.com/team/billing or docker.io/team/billing.",
  });
}

function problemOf(host: string, path: string): string | undefined {
  const name = `${host}/${path}`;
  if (/@(?!sha256:)/.test(name)) return "a login belongs in Docker's configuration";
  if (!/[.:]|^localhost$/.test(host)) return "it does not start with a registry's host";
  if (!path) return "it has no path after the host";
  if (/[:@]/.test(path)) return "it has a tag or a digest, and promote chooses those";
  if (name.length > MAX_REPOSITORY_LENGTH) return "it is longer than 255 characters";
  if (!REPOSITORY_PATTERN.test(name) || !URL.canParse(`https://${host}`))
    return "a path has lower-case letters and digits, with . _ - or / between them";
  return undefined;
}

function canonicalHost(host: string): string {
  return host.toLowerCase().replace(/^(index|registry-1)\.docker\.io$/, DOCKER_HUB);
}

/**
 * Whether a repository is one that `scope` stands for. A scope is a host, with or without the start
 * of a path. It is an entry of an allow list, or a key of Docker's `auths`.
 */
export function isWithin({ host, path }: RepositoryName, scope: string): boolean {
  const [scopeHost = "", ...segments] = withoutUrlParts(scope).split("/");
  const prefix = segments.map((segment) => `${segment}/`).join("");
  return matchesHost(canonicalHost(scopeHost), host) && `${path}/`.startsWith(prefix);
}

/** Docker has written its keys as `https://host/v1/` too. */
export function withoutUrlParts(scope: string): string {
  return scope.replace(/^https?:\/\/([^/]+)\/v[12]\/?$/, "$1").replace(/^\w+:\/\/|\/$/g, "");
}

/** A pattern is a host with its port, if it has one. `*` stands for a part of one label. */
export function matchesHost(pattern: string, host: string): boolean {
  const literal = (text: string) => text.replace(/[^\w-]/g, "\\$&");
  const expression = pattern.split("*").map(literal).join("[a-z0-9-]*");
  return new RegExp(`^${expression}$`, "i").test(host);
}
