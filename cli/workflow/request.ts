import { PromoteError } from "../../core/error.ts";
import { formatBytes } from "../../core/format-bytes.ts";
import { MAX_REQUEST_BYTES, type RunRequest } from "../../core/jobs/schema.ts";
import { billingPolicy, checkBilling } from "../../workflow/billing.ts";
import { projectRoot } from "../../workflow/project.ts";
import { parseLabels } from "../labels.ts";
import { printable } from "../output/style.ts";
import { parseArgs, textOfArgs } from "./args.ts";
import { type GivenOptions, refuseNoScript } from "./options.ts";
import { checkRepository } from "./repository.ts";
import { scriptDirs } from "./script-dirs.ts";
import { sendScript } from "./send-script.ts";

/**
 * These say how to reach the cluster, what to send and what to print. Every other option of
 * `workflow run` goes to the run's pod as it was parsed, so a new one needs no code here.
 */
const USED_ON_THIS_MACHINE = [
  "kubeconfig",
  "context",
  "namespace",
  "json",
  "detach",
  "resumeFrom",
  "bundle",
  "args",
  "send",
  "patch",
  "harness",
];

/** All of a request that needs no cluster. */
export type Draft = Pick<RunRequest, "script" | "args" | "options" | "entry">;

/** Refuses at once whatever would fail the run later. With `earlier`, what is not given is taken over. */
export function draftRequest(
  given: GivenOptions,
  reference: string | undefined,
  earlier?: Draft,
): Draft {
  const options = { ...earlier?.options, ...optionsToSend(given) };
  if (reference !== undefined) {
    const args = given.args === undefined ? earlier?.args : parseArgs(given.args);
    return checkSize({ script: gather(reference, given, options), args, options });
  }
  if (!earlier) return refuseNoScript();
  if (given.send) throw new PromoteError("usage", "--send needs the script's name too.");
  const args = argsOfResume(earlier, given.args);
  return checkSize({ script: earlier.script, entry: earlier.entry, args, options });
}

/** For a scheduled entry, --args is its arguments, which are only a part of its script's args. */
function argsOfResume({ entry, args }: Draft, typed: string | undefined): unknown {
  if (typed === undefined) return args;
  if (entry === undefined) return parseArgs(typed);
  return { ...(args as object), arguments: textOfArgs(typed) };
}

export function optionsToSend(given: GivenOptions): RunRequest["options"] {
  if (given.harness && given.harness !== "leaf") {
    const message = `A run in the cluster has only leaves, and --harness ${given.harness} runs on this machine.`;
    throw new PromoteError("usage", message, { hint: "Leave --harness out." });
  }
  checkBilling("leaf", { login: false }, billingPolicy(projectRoot("."), given));
  parseLabels(given.label);
  checkRepository(given);
  // Commander sets it to true whenever --no-checkout is absent.
  const typed = { ...given, checkout: given.checkout === false ? false : undefined };
  const entries = Object.entries(typed).filter(([, value]) => value !== undefined);
  return Object.fromEntries(entries.filter(([name]) => !USED_ON_THIS_MACHINE.includes(name)));
}

function gather(reference: string, { send }: GivenOptions, options: RunRequest["options"]) {
  const { script, expectsProject, warnings } = sendScript(reference, scriptDirs(), send);
  if (expectsProject && options.checkout !== false && !options.repo) {
    const message =
      "A Claude Code script expects its agents to work in the project, and a leaf starts in an empty folder.";
    throw new PromoteError("checkout_missing", message);
  }
  for (const warning of warnings) process.stderr.write(`warning: ${printable(warning)}\n`);
  return script;
}

function checkSize(draft: Draft): Draft {
  const bytes = Buffer.byteLength(JSON.stringify(draft));
  if (bytes <= MAX_REQUEST_BYTES) return draft;
  const message = `The script's files and args take ${formatBytes(bytes)}, and may take ${formatBytes(MAX_REQUEST_BYTES)}.`;
  throw new PromoteError("run_too_large", message);
}
