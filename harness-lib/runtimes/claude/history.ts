import { randomUUID } from "node:crypto";
import * as z from "zod";
import { MAX_KEPT_BYTES } from "../../files/kept-leaf.ts";
import type { RunningLeaf } from "../../leaf/runtime.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import { parseJson } from "./messages.ts";

const entrySchema = z.record(z.string(), z.unknown());

/**
 * Claude Code records a conversation in a file, one entry a line. This puts that of an earlier leaf
 * in place, tells the leaf how to read its own, and gives the flags for both.
 */
export async function setUpHistory(leaf: RunningLeaf): Promise<string[]> {
  const { workspace, earlierConversation } = leaf;
  const id = randomUUID();
  leaf.keepConversation?.((reopened) => readHistory(reopened, id));
  if (!earlierConversation) return [`--session-id=${id}`];
  const lines = z
    .array(entrySchema)
    .parse(earlierConversation)
    .map((entry) => `${JSON.stringify({ ...entry, sessionId: id })}\n`);
  const project = workspace.cwd.replace(/[^a-zA-Z0-9]/g, "-");
  await workspace.write(
    `${workspace.dir}/home/.claude/projects/${project}/${id}.jsonl`,
    lines.join(""),
  );
  // Otherwise the earlier system prompt is replayed, with the earlier bundle's text and paths.
  return [`--resume=${id}`, "--system-prompt-snapshot=off"];
}

async function readHistory(workspace: Workspace, id: string): Promise<unknown[]> {
  const limit = MAX_KEPT_BYTES + 1;
  const argv = ["claude_history", workspace.dir, id, String(limit)];
  const { output } = await workspace.call(argv, { maxOutputBytes: limit });
  if (output.length === limit) throw new Error("they are over 32 MiB");
  // If Claude Code was killed, its last line may be cut short.
  const entries = output
    .toString()
    .split("\n")
    .map((line) => parseJson(line, entrySchema))
    .filter((entry) => entry !== undefined);
  if (entries.some(({ type }) => type === "assistant")) return entries;
  throw new Error("Claude Code recorded no answer");
}
