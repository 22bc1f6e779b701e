import { createParser } from "eventsource-parser";
import { type Dialect, type Frame, under } from "./dialect.ts";

const MESSAGES = "/v1/messages";
const COUNT_TOKENS = "/v1/messages/count_tokens";

/** Anthropic's API, and the gateways that speak it. */
export function anthropic(): Dialect {
  return {
    variables: (url) => ({ ANTHROPIC_BASE_URL: url }),
    route({ pathname, searchParams }) {
      if (pathname !== MESSAGES && pathname !== COUNT_TOKENS) return undefined;
      const query = searchParams.get("beta") === "true" ? "?beta=true" : "";
      return {
        isBilled: pathname === MESSAGES,
        address: async ({ id, endpoint, headers, body }) => ({
          url: under(endpoint.baseUrl, pathname + query),
          headers: { "x-api-key": endpoint.apiKey ?? "", ...headers },
          body: Buffer.from(JSON.stringify({ ...body, model: id })),
        }),
      };
    },
    streamType: "text/event-stream",
    frames,
  };
}

async function* frames(answer: AsyncIterable<Buffer>, mask: (text: string) => string) {
  const parsed: Frame[] = [];
  const parser = createParser({
    onEvent({ event: name = "message", data }) {
      const error = name === "error" ? mask(data) : undefined;
      const lines = (error ?? data).replaceAll("\n", "\ndata: ");
      parsed.push({ data: `event: ${name}\ndata: ${lines}\n\n`, event: data, error });
    },
    // Gateways send these to keep a slow answer's connection open.
    onComment: () => parsed.push({ data: ":\n\n" }),
  });
  const decoder = new TextDecoder();
  for await (const chunk of answer) {
    parser.feed(decoder.decode(chunk, { stream: true }));
    yield* parsed.splice(0);
  }
}
