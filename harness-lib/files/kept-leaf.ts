import { MiB } from "../../core/bundle/limits.ts";
import { bytesIn, type Entry, fileEntry, pack, unpack } from "./archive.ts";
import { FilesError } from "./pod.ts";

/** For a conversation, its patches and its files together, before compression. */
export const MAX_KEPT_BYTES = 32 * MiB;

/** What a follow-up starts from. */
export interface KeptLeaf {
  /** The leaf's directory. Its follow-up has another. */
  dir: string;
  /** The entries of the runtime's own record of it. */
  conversation: unknown[];
  /** Those of the first leaf of the chain. */
  startPatches?: string[];
  /** All that the chain has changed since. */
  patch?: string;
  /** The working directory; or of a checkout, the inputs and the outputs. */
  files: Entry[];
  /** Which of those files are inputs. */
  inputs: string[];
  /** What the follow-up will not find, each with the cause. */
  leftOut: string[];
}

export function packKept({ files, ...facts }: KeptLeaf): Promise<string> {
  const entries = [fileEntry("leaf.json", Buffer.from(JSON.stringify(facts))), ...files];
  if (bytesIn(entries) > MAX_KEPT_BYTES) throw new FilesError("they are over 32 MiB");
  // The files get a folder, so that none can be taken for the first entry.
  return pack(entries.map((entry, at) => (at ? { ...entry, path: `work/${entry.path}` } : entry)));
}

/** Paths in the conversation and in links come to lead into `dir`, so the model can go on using them. */
export async function unpackKept(packed: string, dir: string): Promise<KeptLeaf> {
  const [first, ...entries] = await unpack(packed);
  const facts: Omit<KeptLeaf, "files"> = JSON.parse(String(first?.data));
  const move = (text: string) => text.replaceAll(facts.dir, () => dir);
  const files = entries.map(({ path, target, ...entry }) => ({
    ...entry,
    path: path.slice("work/".length),
    target: target && move(target),
  }));
  const conversation = facts.conversation.map((entry) => rewrite(entry, move, (block) => block));
  return { ...facts, dir, conversation, files };
}

export function maskConversation(entries: unknown[], mask: (text: string) => string): unknown[] {
  const maskThinking = (block: Thinking) => {
    const text = mask(block.thinking);
    return text === block.thinking ? block : { type: "text", text };
  };
  return entries.map((entry) => rewrite(entry, mask, maskThinking));
}

/** A provider signs such a block, and refuses one that has been changed. */
interface Thinking {
  type: "thinking";
  thinking: string;
}

function rewrite(
  value: unknown,
  change: (text: string) => string,
  changeThinking: (block: Thinking) => object,
): unknown {
  if (typeof value === "string") return change(value);
  if (typeof value !== "object" || value === null) return value;
  const inner = (each: unknown) => rewrite(each, change, changeThinking);
  if (Array.isArray(value)) return value.map(inner);
  if (isThinking(value)) return changeThinking(value);
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [change(key), inner(each)]));
}

function isThinking(block: Partial<Thinking>): block is Thinking {
  return block.type === "thinking" && typeof block.thinking === "string";
}
