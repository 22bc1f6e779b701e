import { isDeepStrictEqual } from "node:util";
import { matchesWildcard } from "../../../core/claude/tool-rule.ts";
import type { Settings } from "../settings.ts";
import { objectOf } from "./components.ts";
import type { Server } from "./server-schema.ts";

/** Whether /mcp turned a server off, or the settings' lists keep it from starting. */
export function isTurnedOff(name: string, server: Server, settings: Settings): boolean {
  const { turnedOff, allowed, denied, areManaged } = settings.serverSwitches;
  const matches = (entry: unknown) => matchesEntry(objectOf(entry), name, server);
  if (areManaged || turnedOff.includes(name) || denied.some(matches)) return true;
  if (!allowed) return false;
  // Where the list names commands or addresses, a server of that kind is not allowed by its name.
  const field = server.url === undefined ? "serverCommand" : "serverUrl";
  const exact = allowed.filter((entry) => field in objectOf(entry));
  return !(exact.length > 0 ? exact : allowed).some(matches);
}

function matchesEntry(entry: Record<string, unknown>, name: string, server: Server): boolean {
  const { command, args = [], url } = server;
  const { serverName, serverCommand, serverUrl } = entry;
  return (
    serverName === name ||
    (command !== undefined && isDeepStrictEqual(serverCommand, [command, ...args])) ||
    (url !== undefined && typeof serverUrl === "string" && matchesWildcard(serverUrl, url))
  );
}
