import { Ajv, type ValidateFunction } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { LRUCache } from "lru-cache";
import { messageOf, PromoteError } from "../../core/error.ts";

/** Asks for JSON and checks it. Every harness is asked the same way, so a script can move. */
export interface Gate {
  /** The prompt for a first attempt, or the one that asks to restate `rejected`. */
  ask(prompt: string, rejected?: Rejection[]): string;
  check(text: string): { value: unknown } | { problem: string };
}

export interface Rejection {
  text: string;
  problem: string;
}

const MAX_ERRORS = 20;

/** A fan-out uses one schema many times, and compiling it takes milliseconds. */
const gates = new LRUCache<string, Gate>({ max: 64, memoMethod: (json) => compile(json) });

export function gateFor(schema: object): Gate {
  try {
    return gates.memo(JSON.stringify(schema));
  } catch (error) {
    throw new PromoteError("schema_unsupported", `Cannot check this schema: ${messageOf(error)}`);
  }
}

function compile(json: string): Gate {
  const validate = validatorFor(JSON.parse(json));
  return {
    ask(prompt, rejected) {
      const form = `Your final message must be only JSON that matches this JSON Schema:\n${json}`;
      if (!rejected) return `${prompt}\n\n${form}`;
      return [
        "The task below is already done. Do not do it again, repeat any of its actions or use any tool. Only restate its reply in the right form, and invent nothing.",
        `The task was:\n${prompt}`,
        ...rejected.map(
          ({ text, problem }) => `A reply was:\n${text}\n\nThat was rejected: ${problem}`,
        ),
        form,
      ].join("\n\n");
    },
    check(text) {
      const parsed = parseReply(text);
      return "problem" in parsed || validate(parsed.value)
        ? parsed
        : { problem: explain(validate) };
    },
  };
}

/** Strict mode refuses a keyword or format that it does not know, where others would ignore it. */
function validatorFor({ $schema = "", ...schema }: Record<string, unknown>): ValidateFunction {
  if (schema.$async) throw new Error("$async is not JSON Schema");
  const options = {
    allErrors: true,
    strictTypes: false,
    strictTuples: false,
    logger: false,
  } as const;
  const compileWith = (ajv: Ajv) => formats.default(ajv).compile(schema);
  if (/draft-0/.test(String($schema))) return compileWith(new Ajv(options));
  return compileWith(new Ajv2020(options));
}

function explain({ errors }: ValidateFunction): string {
  const lines = (errors ?? []).slice(0, MAX_ERRORS).map(({ instancePath, message, params }) => {
    const detail = params.allowedValues ?? params.additionalProperty ?? params.allowedValue;
    const suffix = detail === undefined ? "" : ` (${JSON.stringify(detail)})`;
    return `${instancePath || "the reply"} ${message}${suffix}`;
  });
  return lines.join("; ");
}

/**
 * Models wrap JSON in a fence, or lead into it with a sentence. It must start a line and be the
 * last of its kind: a bracket within prose, such as "see [1]", is not an answer.
 */
function parseReply(text: string): { value: unknown } | { problem: string } {
  const fenced = text.split(/^[ \t]*```[\w-]*[ \t]*\r?$/m).filter((_, index) => index % 2 === 1);
  const unfenced = text.slice(Math.max(0, text.search(/^[{[]/m)));
  let problem = "";
  for (const candidate of [text, fenced.at(-1) ?? unfenced]) {
    try {
      return { value: JSON.parse(candidate.trim()) };
    } catch (error) {
      problem = `the reply is not JSON (${messageOf(error)})`;
    }
  }
  return { problem };
}
