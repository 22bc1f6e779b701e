import type { IncomingMessage } from "node:http";
import { MiB } from "../../core/bundle/limits.ts";
import { PromoteError } from "../../core/error.ts";
import { MAX_ENVELOPE_BYTES, splitAttachments } from "../../core/leaf/envelope.ts";

/** An envelope with all its attachments, as JSON spells them. */
export const MAX_SUBMISSION_BYTES = 32 * MiB;

export async function readJson(
  request: IncomingMessage,
  maxBytes = MAX_ENVELOPE_BYTES,
): Promise<unknown> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > maxBytes) break;
  }
  const text = new TextDecoder().decode(Buffer.concat(chunks));
  if (size > maxBytes) {
    // A caller that is still sending would see a reset in place of the answer.
    request.resume();
    throw tooLarge(text, maxBytes);
  }
  try {
    return JSON.parse(text);
  } catch {
    throw new PromoteError("invalid_request", "envelope: the body is not JSON.");
  }
}

/** `body` has not been validated yet. */
export function refuseLargeEnvelope(body: unknown): void {
  const json = JSON.stringify(splitAttachments(Object(body)).kept);
  if (Buffer.byteLength(json) > MAX_ENVELOPE_BYTES) throw tooLarge(json, MAX_ENVELOPE_BYTES);
}

function tooLarge(json: string, maxBytes: number): PromoteError {
  const message = `${largestField(json)}: the body is over ${maxBytes / MiB} MiB.`;
  return new PromoteError("envelope_too_large", message);
}

/** The key that is followed by the most text, in JSON that breaks off. */
function largestField(json: string): string {
  const keys = [...json.matchAll(/[{,]\s{0,64}"(\w{1,64})"\s{0,64}:/g)];
  let largest = { name: "envelope", size: 0 };
  for (const [at, { 1: name = "", index }] of keys.entries()) {
    const size = (keys[at + 1]?.index ?? json.length) - index;
    if (size > largest.size) largest = { name, size };
  }
  return largest.name;
}
