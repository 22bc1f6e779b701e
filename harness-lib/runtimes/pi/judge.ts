import { normalizeContext } from "@earendil-works/pi-ai/utils/transcript";
import { PromoteError } from "../../../core/error.ts";
import { CannotGrade } from "../../evals/cannot-grade.ts";
import type { Judge, Question } from "../../leaf/runtime.ts";
import { rideOutFailures } from "./model-calls.ts";
import type { Models } from "./models.ts";
import { textOf } from "./observe.ts";
import { showImage } from "./tools/images.ts";

/** The first of these aliases that the installation has is the judge. Otherwise its default is. */
const ALIASES = ["judge", "haiku"];

export function judgeWith(models: Models): Judge {
  return {
    async ask(leaf, question) {
      const model = models.resolve(ALIASES.find((alias) => models.aliases.has(alias)));
      const notify = (message: string) => leaf.emit({ type: "notice", message, agent: "judge" });
      const send = rideOutFailures(
        (...call) => models.runtime.streamSimple(...call),
        { ...leaf, models, trace: undefined },
        { notify },
      );
      const events = await send(model, await contextOf(question), { signal: leaf.signal });
      const { stopReason, content, errorMessage } = await events.result();
      leaf.signal.throwIfAborted();
      if (stopReason === "stop" && textOf(content).trim()) return textOf(content);
      const cause = errorMessage ?? "Its answer was empty, or cut off.";
      throw new PromoteError("model_error", `The judge, ${model.id}, failed. ${cause}`);
    },
  };
}

async function contextOf({ system, text, image }: Question) {
  const shown = await (image && showImage(image.path, image.data, image.type))?.catch((error) => {
    throw new CannotGrade(error.message);
  });
  const content = [...(shown ?? []), { type: "text" as const, text }];
  const messages = [{ role: "user" as const, content, timestamp: Date.now() }];
  return normalizeContext({ systemPrompt: system, messages });
}
