import type { Definition } from "../../../../core/bundle/manifest.ts";
import type { Conversation } from "../conversation.ts";
import type { LeafContext } from "../leaf-context.ts";
import { expandEntry } from "./expand.ts";

/** Loads a command or skill into a conversation, as the leaf's entry or later, and gives its text. */
export async function loadEntry(
  leaf: LeafContext,
  conversation: Conversation,
  entry: Definition,
  body: string,
  typed: string,
): Promise<string> {
  const text = await expandEntry(entry, body, typed, { ...leaf, onAttach: conversation.reveal });
  // Afterwards: as in Claude Code, what it forbids does not bind its own embedded commands.
  conversation.adopt(entry);
  return text;
}
