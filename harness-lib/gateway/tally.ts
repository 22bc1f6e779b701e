import * as z from "zod";
import type { Usage } from "../../core/leaf/result.ts";
import { estimateRequestTokens, estimateTokens } from "../leaf/meter.ts";
import type { ModelCatalogue, Tokens } from "../leaf/model-catalogue.ts";

/** Anthropic's price: $10 for a thousand. */
const WEB_SEARCH_USD = 0.01;

const count = z.number().nonnegative().nullish().catch(undefined);
const countsSchema = z.object({
  input_tokens: count,
  output_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  cache_creation: z.object({ ephemeral_1h_input_tokens: count }).nullish(),
});
const usageSchema = countsSchema.extend({
  server_tool_use: z.object({ web_search_requests: count }).nullish(),
  iterations: z.array(countsSchema.extend({ type: z.string().optional() })).nullish(),
});

/** An event of a streamed answer, or the whole of a plain one. */
const eventSchema = z.object({
  type: z.string().optional(),
  usage: usageSchema.nullish(),
  message: z.object({ usage: usageSchema.nullish() }).optional().catch(undefined),
  delta: z.record(z.string(), z.unknown()).optional(),
});

/** What one answer has used so far. */
export class Tally {
  /** Whether the provider has begun to answer, and so has said what the request costs. */
  hasBegun = false;
  isWhole = false;
  readonly #request: Buffer;
  #reported: z.infer<typeof usageSchema> = {};
  #hasFinalCount = false;
  #characters = 0;

  constructor(request: Buffer) {
    this.#request = request;
  }

  addEvent(json: string): void {
    const { type, usage, message, delta = {} } = parse(json);
    if (type === "content_block_delta") {
      this.#characters += String(delta.text ?? delta.thinking ?? delta.partial_json ?? "").length;
    }
    this.hasBegun ||= type === "message_start" || this.#characters > 0;
    this.isWhole ||= type === "message_stop";
    this.#hasFinalCount ||= type === "message_delta" && Boolean(usage?.output_tokens);
    this.#update(usage ?? message?.usage);
  }

  addPlainAnswer(json: string): void {
    const { type, usage } = parse(json);
    if (type !== "message" && !usage) return;
    this.hasBegun = true;
    this.isWhole = true;
    this.#characters = json.length;
    this.#hasFinalCount = Boolean(usage);
    this.#update(usage);
  }

  /** What the provider has not counted, because the answer was cut off or has no usage, is estimated. */
  usage(models: ModelCatalogue, id: string): Usage {
    const { iterations, server_tool_use: serverTools, ...counts } = this.#reported;
    const answer = tokensOf(counts);
    if (answer.input + answer.cacheRead + answer.cacheWrite === 0) {
      answer.input = estimateRequestTokens(this.#request.toString());
    }
    if (!this.#hasFinalCount) {
      answer.output = Math.max(answer.output, estimateTokens(this.#characters));
    }
    // The provider's own compactions are the only steps that its totals leave out.
    const compactions = (iterations ?? []).filter(({ type }) => type === "compaction");
    const steps = [answer, ...compactions.map(tokensOf)];
    const sum = (of: (tokens: Tokens) => number) => steps.reduce((all, each) => all + of(each), 0);
    const searchesUsd = (serverTools?.web_search_requests ?? 0) * WEB_SEARCH_USD;
    const isPriced = models.costOf(id, answer) !== null;
    return {
      inputTokens: sum(({ input }) => input),
      outputTokens: sum(({ output }) => output),
      cacheReadTokens: sum(({ cacheRead }) => cacheRead),
      cacheWriteTokens: sum(({ cacheWrite }) => cacheWrite),
      costUsd: isPriced ? sum((tokens) => models.costOf(id, tokens) ?? 0) + searchesUsd : null,
      turns: Number(this.isWhole),
    };
  }

  /** Each report holds totals. Some gateways send zero for a figure that has not changed. */
  #update(usage: z.infer<typeof usageSchema> | null | undefined): void {
    const given = Object.entries(usage ?? {}).filter(([, value]) => value);
    if (given.length > 0) this.#reported = { ...this.#reported, ...Object.fromEntries(given) };
  }
}

function parse(json: string): z.infer<typeof eventSchema> {
  try {
    return eventSchema.parse(JSON.parse(json));
  } catch {
    return {};
  }
}

function tokensOf(counts: z.infer<typeof countsSchema>): Tokens {
  return {
    input: counts.input_tokens ?? 0,
    output: counts.output_tokens ?? 0,
    cacheRead: counts.cache_read_input_tokens ?? 0,
    cacheWrite: counts.cache_creation_input_tokens ?? 0,
    cacheWrite1h: counts.cache_creation?.ephemeral_1h_input_tokens ?? 0,
  };
}
