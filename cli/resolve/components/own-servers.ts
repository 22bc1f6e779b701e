import { join } from "node:path";
import * as z from "zod";
import { ancestorsOf, isWithin, readJson, statOf } from "../disk.ts";
import { type Components, jsonFile } from "./components.ts";
import { parseServer } from "./server-schema.ts";
import { collectServer, type ServerSource, serverCandidate } from "./servers.ts";

const PATH = "prompt/mcp.json";
const fileSchema = z.object({ mcpServers: z.record(z.string(), z.unknown()).optional() });

/** The servers of the user and the project, as `claude -p` chooses them. Gives their file, if any travel. */
export function collectOwnServers(components: Components): string | undefined {
  const { collector, settings } = components;
  const { stateFile } = collector.locations;
  const inState = (servers: object) => sourcesIn(servers, stateFile, true);
  const winners = new Map<string, ServerSource>();
  for (const source of [
    ...inState(settings.localServers),
    ...projectServers(components),
    ...inState(settings.userServers),
  ]) {
    if (winners.has(source.key)) collector.drop(serverCandidate(source), "shadowed");
    else if (typeof parseServer(source.definition) === "string") collectServer(source, components);
    else winners.set(source.key, source);
  }
  const carried = [...winners.values()].flatMap((source) => {
    const server = collectServer(source, components);
    return server ? { ...source, server } : [];
  });
  const { origin, personal } = carried.find((source) => source.personal) ?? carried[0] ?? {};
  if (!origin) return undefined;
  const mcpServers = Object.fromEntries(carried.map(({ key, server }) => [key, server]));
  return collector.keep(jsonFile(PATH, { mcpServers }, origin, personal ?? false))?.path;
}

/** Without a person to ask, Claude Code starts each that was not refused. The nearest file comes first. */
function projectServers({ collector, settings }: Components): ServerSource[] {
  const { workDir, repository } = collector.locations;
  return ancestorsOf(workDir)
    .map((dir) => join(dir, ".mcp.json"))
    .filter((origin) => statOf(origin)?.isFile() && collector.isInScope(origin))
    .flatMap((origin) => sourcesIn(serversIn(origin), origin, !isWithin(repository, origin)))
    .filter((source) => {
      const isRefused = settings.serverSwitches.refused.includes(source.key);
      if (isRefused) collector.drop(serverCandidate(source), "not_loaded");
      return !isRefused;
    });

  function serversIn(origin: string): object {
    const whole = { kind: "file", origin, key: ".mcp.json", aliases: ["mcp/*"], part: "" } as const;
    try {
      const { mcpServers } = readJson(origin, fileSchema) ?? { mcpServers: {} };
      if (!mcpServers) collector.drop(whole, "not_loaded", 'has no "mcpServers"');
      return mcpServers ?? {};
    } catch (error) {
      // Without its servers the workflow would be another one, unless the user asked for that.
      if (!collector.isDenied(whole) && collector.chosenRuntime !== "pi") throw error;
      return collector.drop(whole, "mcp_server") ?? {};
    }
  }
}

function sourcesIn(servers: object, origin: string, personal: boolean): ServerSource[] {
  return Object.entries(servers).map(([key, definition]) => ({
    key,
    definition,
    origin,
    personal,
  }));
}
