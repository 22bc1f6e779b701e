import { setTimeout as sleep } from "node:timers/promises";
import { isContextOverflow } from "@earendil-works/pi-ai/utils/overflow";
import { isRetryableAssistantError } from "@earendil-works/pi-ai/utils/retry";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { Usage } from "../../../core/leaf/result.ts";
import { estimateRequestTokens, estimateTokens } from "../../leaf/meter.ts";
import type { Conversation } from "./conversation.ts";
import type { LeafContext } from "./leaf-context.ts";
import type { Models, PiModel } from "./models.ts";
import type { Answer } from "./observe.ts";
import { type Failure, RetryPolicy } from "./retry.ts";

type Stream = AgentSession["agent"]["streamFunction"];
type Caller = Pick<LeafContext, "models" | "signal" | "beginCall" | "spend" | "trace">;
type Context = Parameters<Stream>[1];

/** A model call that has ended. Its events wait for Pi to read them. */
interface Attempt {
  events: Awaited<ReturnType<Stream>>;
  answer: Answer;
  response: Pick<Failure, "status" | "headers">;
}

/** At the size at which `read` gives them, this many fit in a request to Anthropic or Bedrock. */
const MAX_IMAGES = 20;
const TOO_LARGE = 413;
const IMAGE_LEFT_OUT = {
  type: "text",
  text: "[This image is left out, to make room for later ones. Read the file again if you need it.]",
} as const;

/**
 * Wraps every model call of a session, those that compact it too, so that Pi sees only the last
 * attempt. Pi's own retries go by the words of an error, and give up on a 429 that mentions a quota.
 */
export function rideOutFailures(
  stream: Stream,
  leaf: Caller,
  conversation: Pick<Conversation, "notify">,
): Stream {
  const send = withinSizeLimit(metered(stream, leaf));
  return async (model, context, options) => {
    const policy = new RetryPolicy();
    const signal = AbortSignal.any([leaf.signal, options?.signal ?? leaf.signal]);
    for (;;) {
      const attempt = await send(model, context, options);
      const { events, answer } = attempt;
      leaf.models.everReached ||= answer.usage.output > 0;
      const failure = failureOf(attempt);
      const wait = failure && policy.next(failure, leaf.models.everReached);
      if (wait === undefined) return events;
      leaf.trace?.({ type: "system", subtype: "api_retry", error: answer.errorMessage });
      conversation.notify(`Retrying in ${Math.ceil(wait / 1000)} s: ${answer.errorMessage}`);
      await sleep(wait, undefined, { signal }).catch(() => {});
      if (signal.aborted) return events;
    }
  };
}

/** Asks the meter before each call, and tells it what the call used. */
function metered(stream: Stream, leaf: Caller): Stream {
  return async (model, context, options) => {
    using _inFlight = await leaf.beginCall();
    const events = await stream(model, context, options);
    const usage = usageOf(leaf.models, model, context, await events.result());
    if (usage) leaf.spend(usage, model.id);
    return events;
  };
}

/**
 * A call that failed is no turn, but may have used tokens. Those that the provider has not counted,
 * because the answer was cut off or it gives no usage, are estimated.
 */
function usageOf(models: Models, model: PiModel, context: Context, answer: Answer) {
  const { stopReason, content } = answer;
  const { input, output, cacheRead, cacheWrite, cost } = answer.usage;
  const answered = stopReason !== "error" && stopReason !== "aborted";
  const isCounted = input + output + cacheRead + cacheWrite > 0;
  if (!answered && !isCounted && content.length === 0) return undefined;
  const tokens = { ...answer.usage };
  if (!isCounted) tokens.input = estimateRequestTokens(JSON.stringify(context));
  if (content.length > 0 && !(answered && isCounted)) {
    tokens.output = Math.max(output, estimateTokens(JSON.stringify(content).length));
  }
  // Where Pi's own figure is whole, it may be what the provider has billed.
  const isExact = answered && isCounted && models.isPriced(model);
  return {
    inputTokens: tokens.input,
    outputTokens: tokens.output,
    cacheReadTokens: cacheRead,
    cacheWriteTokens: cacheWrite,
    costUsd: isExact ? cost.total : models.costOf(model.id, tokens),
    turns: Number(answered),
  } satisfies Usage;
}

/** Sends only the newest images, and fewer from then on if the provider finds a request too large. */
function withinSizeLimit(stream: Stream) {
  let maxImages = MAX_IMAGES;
  return async (...[model, context, options]: Parameters<Stream>): Promise<Attempt> => {
    for (;;) {
      const sent = withNewestImages(context, maxImages);
      let response: Attempt["response"] = {};
      const onResponse = (received: Attempt["response"]) => {
        response = received;
      };
      const events = await stream(model, sent, { ...options, onResponse });
      const answer = await events.result();
      const images = response.status === TOO_LARGE ? countImages(sent) : 0;
      if (images <= 1) return { events, answer, response };
      maxImages = Math.floor(images / 2);
    }
  };
}

/** Gives nothing for an answer, and for a conversation that is too long, which Pi then compacts. */
function failureOf({ answer, response }: Attempt): Failure | undefined {
  if (answer.stopReason !== "error") return undefined;
  if (response.status !== 429 && isContextOverflow(answer)) return undefined;
  const soundsPassing = isRetryableAssistantError(answer);
  return { ...response, message: answer.errorMessage ?? "", soundsPassing };
}

function countImages({ messages }: Context): number {
  return messages
    .flatMap((message) => (message.role === "toolResult" ? message.content : []))
    .filter(({ type }) => type === "image").length;
}

/** Old images go several at a time, because each change to the past empties the provider's cache. */
function withNewestImages(context: Context, most: number): Context {
  const step = Math.ceil(most / 4);
  let surplus = Math.ceil((countImages(context) - most) / step) * step;
  if (surplus <= 0) return context;
  const messages = context.messages.map((message) => {
    if (message.role !== "toolResult") return message;
    const content = message.content.map((block) =>
      block.type === "image" && surplus-- > 0 ? IMAGE_LEFT_OUT : block,
    );
    return { ...message, content };
  });
  return { ...context, messages };
}
