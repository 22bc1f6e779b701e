import * as z from "zod";
import { messageOf } from "../../../core/error.ts";
import { VERSION } from "../../../core/versions.ts";
import { FINDING_TOOL } from "../../leaf/finding-tool.ts";
import type { RunningLeaf } from "../../leaf/runtime.ts";

// `report_finding` is an MCP server that lives in the harness, and that Claude Code calls over its
// own stdin and stdout. So the pod needs no program for it.

const SERVER = "promote";
const METHOD_NOT_FOUND = -32601;

export const FINDING_TOOL_NAME = `mcp__${SERVER}__${FINDING_TOOL.name}`;

const initializeResult = {
  protocolVersion: "2025-11-25",
  capabilities: { tools: {} },
  serverInfo: { name: SERVER, version: VERSION },
};

const toolsListResult = {
  tools: [
    {
      name: FINDING_TOOL.name,
      description: FINDING_TOOL.description,
      inputSchema: z.toJSONSchema(FINDING_TOOL.input),
      // It changes nothing in the pod, so plan mode allows it.
      annotations: { readOnlyHint: true },
      // Otherwise the model would see only its name, until it searched for it.
      _meta: { "anthropic/alwaysLoad": true },
    },
  ],
};

/** For the `initialize` request. With the handshake's results given, it takes no round trip. */
export const FINDINGS_SERVER = {
  sdkMcpServers: [SERVER],
  sdkMcpServerManifests: { [SERVER]: { initializeResult, toolsListResult } },
};

const callSchema = z.object({
  id: z.union([z.number(), z.string().max(256)]).default(0),
  method: z.string(),
  params: z.object({ arguments: z.unknown().optional() }).optional(),
});

/** Answers one JSON-RPC message to that server. */
export function serveFindings(leaf: RunningLeaf, message: unknown): object {
  const { id, method, params } = callSchema.parse(message);
  const reply = (result: object) => ({ jsonrpc: "2.0", id, result });
  if (method === "initialize") return reply(initializeResult);
  if (method === "tools/list") return reply(toolsListResult);
  if (method === "tools/call") return reply(report(leaf, params?.arguments));
  if (method === "ping" || method.startsWith("notifications/")) return reply({});
  return { jsonrpc: "2.0", id, error: { code: METHOD_NOT_FOUND, message: "Method not found" } };
}

function report(leaf: RunningLeaf, input: unknown) {
  try {
    leaf.report(FINDING_TOOL.input.parse(input));
    return { content: [{ type: "text", text: "Recorded." }] };
  } catch (error) {
    const text = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    return { content: [{ type: "text", text }], isError: true };
  }
}
