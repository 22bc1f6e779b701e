import { basename } from "node:path/posix";
import type { Candidate, SourceFile } from "../collector.ts";
import { isDesktopPath, namesThisMachine } from "../laptop-paths.ts";
import { printableKey } from "../parts.ts";
import { isLocalAddress, needsLogin } from "./addresses.ts";
import type { Component, Components } from "./components.ts";
import { credentialsInFiles, refuseCredentials } from "./hook-credentials.ts";
import { carryInvocation, deniedScript, portablePaths } from "./invocation.ts";
import { withoutCredentials } from "./server-credentials.ts";
import { parseServer, type Server, wordsOf } from "./server-schema.ts";
import { isTurnedOff } from "./server-switches.ts";

/** One entry of an `mcpServers` or `lspServers` object. */
export interface ServerSource extends Omit<Component, "name"> {
  key: string;
  definition: unknown;
  /** The plugin or agent that it belongs to. */
  owner?: string;
  protocol?: "mcp" | "lsp";
}

const CONTAINER_ENGINE = /^(docker|docker-compose|podman|nerdctl|finch)(\.exe)?$/;

export function serverCandidate({ protocol = "mcp", owner, key, origin }: ServerSource): Candidate {
  const name = `${protocol}/${owner ? `${owner}:` : ""}${printableKey(key.replace(/[\s@/:]+/g, "-"))}`;
  return { kind: "file", origin, key: name, part: "" };
}

/** Gives a server's definition as it travels, or nothing if it stays behind. */
export function collectServer(source: ServerSource, components: Components): Server | undefined {
  const { collector, settings } = components;
  const { key, plugin, protocol = "mcp" } = source;
  const candidate = serverCandidate(source);
  const owner = { ...source, name: candidate.key };
  const written = parseServer(source.definition);
  if (typeof written === "string") return collector.drop(candidate, "not_loaded", written);
  const fullName = plugin ? `plugin:${plugin.name}:${key}` : key;
  if (protocol === "mcp" && isTurnedOff(fullName, written, settings))
    return collector.drop(candidate, "not_loaded");
  if (!collector.admits(candidate)) return undefined;
  if (deniedScript(wordsOf(written), owner, components))
    return collector.drop(candidate, "user_denied");
  if (!collector.carries(candidate, protocol === "mcp" ? "mcp_server" : "needs_claude_code"))
    return undefined;

  const server = withoutCredentials(written, key, owner, components);
  const obstacle = obstacleOf(server, owner, components);
  if (obstacle) components.refuse(owner, obstacle);
  const files = obstacle ? [] : carryCommands(server, owner, components);
  // A plugin's server is published code, often with its libraries bundled in.
  if (!plugin) refuseCredentials(credentialsInFiles(files), files, owner, components);
  components.record(owner, server, files);
  return server;
}

function carryCommands(server: Server, owner: Component, components: Components): SourceFile[] {
  const invocation = server.headersHelper ?? wordsOf(server);
  return invocation.length > 0 ? carryInvocation(invocation, owner, components) : [];
}

function obstacleOf(server: Server, owner: Component, { collector }: Components) {
  const { url = "", env = {}, headers = {}, headersHelper = "" } = server;
  const words = wordsOf(server);
  const [first = "", ...inShell] = words.flatMap((word, index) =>
    index === 0 || words[index - 1] === "-c" ? word.split(/[\s;&|]+/) : [],
  );
  const hasLogin = Object.keys(headers).length > 0 || headersHelper || words.includes("--header");
  const isProxy = words.some((word) => /^mcp-remote(@|$)/.test(word));
  const asksForLogin = server.oauth !== undefined || needsLogin(isProxy ? words.join(" ") : url);
  if (asksForLogin && !hasLogin) {
    return {
      problem: "signs in with OAuth, and a login on this machine is never read",
      remedy:
        'Give it a token: "headers": { "Authorization": "Bearer $' +
        '{NAME}" }, with NAME set in the pool.',
    };
  }
  if ([first, ...inShell].some((word) => CONTAINER_ENGINE.test(basename(word)))) {
    return {
      problem: "runs in Docker, which a pod does not have",
      remedy: "Run its package with npx or uvx, or deploy it in the cluster and give its URL.",
    };
  }
  if ([url, ...words, ...Object.values(env)].some(isLocalAddress)) {
    return {
      problem: "connects to this machine (localhost), which a pod cannot reach",
      remedy:
        "Give an address that the pool can reach, or write $" +
        "{NAME} and set that on both sides.",
    };
  }
  const isLocal = (value: string) =>
    namesThisMachine(value, collector.locations) || (isDesktopPath(value) && !/HOME|~/.test(value));
  const [variable] = Object.entries(env).find(([, value]) => isLocal(value)) ?? [];
  if (!variable) return undefined;
  const problem = `has a path of this machine in ${printableKey(variable)}`;
  return { problem, remedy: portablePaths(owner) };
}
