import { resolve } from "node:path";
import { PromoteError } from "../../core/error.ts";
import type { Harness } from "../../workflow/api.ts";
import { type RecordedOptions, recordedOptionsSchema } from "../../workflow/journal/events.ts";
import type { RunState } from "../../workflow/journal/state.ts";
import { parseArgs } from "./args.ts";

export interface GivenOptions extends RecordedOptions {
  args?: string;
  harness?: Harness;
  bundle?: string;
  resumeFrom?: string;
  detach?: boolean;
  send?: string[];
  patch?: string;
}

export type SettledOptions = ReturnType<typeof settleOptions>;

/** A run's options: those on its command line, and for the rest those of the run that it resumes. */
export function settleOptions(given: GivenOptions, script: string, earlier: RunState | undefined) {
  const own = recordedOptionsSchema.parse({
    ...given,
    // Commander sets it to true whenever --no-checkout is absent.
    checkout: given.checkout === false ? false : undefined,
    kubeconfig: given.kubeconfig && resolve(given.kubeconfig),
  });
  const inherited = inheritedFrom(earlier, given, script);
  const recorded = { ...inherited, ...withoutUnset(own) };
  const implied = given.repo === undefined ? (earlier?.harness as Harness | undefined) : "leaf";
  const harness = given.harness ?? implied ?? "claude";
  // A run that moves from leaves to this machine has no use for the cluster.
  const digest = earlier?.harness === "leaf" && harness !== "leaf" ? undefined : earlier?.digest;
  const typed = withoutUnset({ ...given, ...own });
  return {
    recorded,
    harness,
    bundle: given.bundle ?? digest,
    args: given.args === undefined ? earlier?.args : parseArgs(given.args),
    /** The flags that were not on the command line, for telling the user. */
    keptFlags: Object.keys(
      withoutUnset({
        args: earlier?.args,
        harness: earlier?.harness,
        bundle: digest,
        ...inherited,
      }),
    )
      .filter((name) => !(name in typed))
      .map((name) => flagOf(name)),
  };
}

function inheritedFrom(
  earlier: RunState | undefined,
  given: GivenOptions,
  script: string,
): RecordedOptions {
  const inherited = { ...earlier?.options };
  const harness = given.harness ?? (given.repo && "leaf");
  const isOtherHarness = harness && harness !== earlier?.harness;
  // A model's name means something only to its own harness, and only leaves have a repository.
  if (isOtherHarness) {
    inherited.model = undefined;
    inherited.repo = undefined;
  }
  // A ref belongs to its repository.
  if ((given.repo ?? inherited.repo) !== earlier?.options?.repo) inherited.ref = undefined;
  // The user allowed these for one script on one harness, and `last` may be any run.
  if (isOtherHarness || script !== earlier?.script) {
    inherited.fullAccess = undefined;
    inherited.allowApiBilling = undefined;
  }
  // A context belongs to its kubeconfig, and a namespace to its context.
  const isOtherFile = given.kubeconfig && resolve(given.kubeconfig) !== inherited.kubeconfig;
  if (isOtherFile || (given.context && given.context !== inherited.context)) {
    inherited.context = undefined;
    inherited.namespace = undefined;
  }
  // These two are one choice.
  if (given.subscriptionOnly || given.allowApiBilling) {
    inherited.subscriptionOnly = undefined;
    inherited.allowApiBilling = undefined;
  }
  return inherited;
}

export function refuseNoScript(): never {
  throw new PromoteError("usage", "Name a script, or a run to resume with --resume-from.");
}

export function flagOf(option: string): string {
  if (option === "checkout") return "--no-checkout";
  return `--${option.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

function withoutUnset<Options extends object>(options: Options): Partial<Options> {
  const set = Object.entries(options).filter(([, value]) => value !== undefined);
  return Object.fromEntries(set) as Partial<Options>;
}
