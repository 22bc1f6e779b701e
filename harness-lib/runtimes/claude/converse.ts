import { PromoteError } from "../../../core/error.ts";
import type { ModelGrant } from "../../leaf/model-access.ts";
import { isIdle, isSystem, type ResultMessage } from "./messages.ts";
import type { Session } from "./session.ts";

/** Sends the prompt, and gives the model's last message. Anything less is thrown. */
export async function converse(session: Session, prompt: object, grant: ModelGrant) {
  session.send(prompt);
  let last: ResultMessage | undefined;
  for (let message = await session.next(); message; message = await session.next()) {
    if (isSystem(message, "init")) last = undefined;
    if (message.type === "result") {
      last = message;
      refuseFailure(message, grant);
    }
    if (isIdle(message)) void session.process.closeInput();
  }
  const { code, stderr } = await session.process.exit();
  if (last && code === 0) return last.result;
  const how = code === undefined ? "was killed" : `exited with ${code}`;
  throw new PromoteError("runtime_crashed", `Claude Code ${how} before it had finished. ${stderr}`);
}

function refuseFailure(result: ResultMessage, grant: ModelGrant): void {
  const cause = result.errors.join(" ") || result.result;
  if (result.subtype === "error_max_turns") {
    throw new PromoteError("max_turns", `There was no answer after ${result.num_turns - 1} turns.`);
  }
  if (result.is_error) throw grant.failure ?? new PromoteError("model_error", cause);
  if (result.num_turns === 0) {
    throw new PromoteError(result.local_command ? "expansion_failed" : "stopped_by_hook", cause);
  }
}
