import * as z from "zod";
import { PromoteError } from "./error.ts";

/** The chart's `model.provider` and `model.api`. */
export const modelProviderSchema = z.object({ name: z.string(), api: z.string().optional() });

export type ModelProvider = z.infer<typeof modelProviderSchema>;
export type Protocol = "anthropic" | "bedrock";

/** What Claude Code speaks to this provider. Throws for one that the gateway cannot serve. */
export function protocolFor({ name, api }: ModelProvider): Protocol {
  if (name === "amazon-bedrock") {
    if (!api || api === "bedrock-converse-stream") return "bedrock";
  } else if (api ? api === "anthropic-messages" : name === "anthropic") {
    return "anthropic";
  }
  const provider = api ? `"${name}", with the API ${api}` : `"${name}"`;
  throw new PromoteError(
    "provider_unsupported",
    `The claude runtime needs Anthropic's API or Bedrock, and the cluster's model provider is ${provider}.`,
  );
}
