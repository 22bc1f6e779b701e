import { basename, resolve } from "node:path";
import { PromoteError } from "../core/error.ts";
import { type LockedOptions, lockfileSchema, nameSchema } from "../core/lockfile.ts";
import { parseRepository } from "../core/oci/name.ts";
import { portablePattern } from "./resolve/deny-pattern.ts";
import { portablePath, realPathOf } from "./resolve/disk.ts";
import type { Locations } from "./resolve/locations.ts";

/** As typed. Paths are relative to the current folder; the lockfile's are to the project. */
export interface BuildOptions extends Partial<LockedOptions> {
  project?: string;
  /** Remembered options to let go of. */
  forget?: (keyof LockedOptions)[];
  /** Pinned plugins to move to their newest commit. */
  updatePlugin?: string[];
}

/** These are left out of the lockfile, so that spelling out a default changes nothing. */
const DEFAULTS: Partial<LockedOptions> = {
  scope: "all",
  mode: "unattended",
  memory: true,
  dropInteractive: false,
};

/** An option that is not given keeps the lockfile's value. Denials and accepted hits add up. */
export function settleOptions(
  given: BuildOptions,
  remembered: LockedOptions | undefined,
  locations: Locations,
): LockedOptions {
  const { projectRoot, isAuthoring } = locations;
  const locked: Partial<LockedOptions> = { ...remembered };
  for (const key of given.forget ?? []) delete locked[key];
  const inProject = (path: string) => {
    const absolute = resolve(realPathOf(resolve(path, "..")), basename(resolve(path)));
    return portablePath(projectRoot, absolute) || ".";
  };
  const pathOption = (key: "memoryDir" | "systemPrompt" | "inventory") =>
    given[key] === undefined ? locked[key] : inProject(given[key]);
  const plain = <Key extends keyof LockedOptions>(key: Key) => {
    const value = given[key] ?? locked[key];
    return value === DEFAULTS[key] ? undefined : value;
  };
  const strictByChoice = given.strict === false ? undefined : plain("strict");
  return validated({
    name: plain("name") ?? defaultName(projectRoot),
    entry: plain("entry"),
    pool: plain("pool"),
    ...settleSource(given, locked),
    scope: plain("scope"),
    mode: plain("mode"),
    runtime: plain("runtime"),
    requireBinary: union(locked.requireBinary, given.requireBinary),
    deny: union(
      locked.deny,
      given.deny?.map((pattern) => portablePattern(pattern, locations)),
    ),
    checkThreshold: plain("checkThreshold"),
    checkRuns: plain("checkRuns"),
    checkCost: plain("checkCost"),
    memory: plain("memory"),
    memoryDir: pathOption("memoryDir"),
    systemPrompt: pathOption("systemPrompt"),
    appendSystemPrompt: given.appendSystemPrompt?.map(inProject) ?? locked.appendSystemPrompt,
    dropInteractive: plain("dropInteractive"),
    // After `promote init` it is on by default, so there --no-strict has to be remembered.
    strict: isAuthoring ? (plain("strict") ?? true) : strictByChoice,
    inventory: pathOption("inventory"),
    acceptSecret: union(locked.acceptSecret, given.acceptSecret),
  });
}

/** A pull Secret is for one repository, and is not remembered for another. */
export function settleSource(
  given: Pick<LockedOptions, "oci" | "pullSecret">,
  locked: Pick<LockedOptions, "oci" | "pullSecret">,
): Pick<LockedOptions, "oci" | "pullSecret"> {
  const named = given.oci ?? locked.oci;
  const oci = named === undefined ? undefined : parseRepository(named).name;
  const pullSecret =
    given.pullSecret ?? (oci && oci === locked.oci ? locked.pullSecret : undefined);
  if (pullSecret === undefined) return { oci };
  if (!oci || !/^[a-z0-9][a-z0-9.-]{0,252}$/.test(pullSecret)) {
    throw new PromoteError("usage", "--pull-secret takes the name of a Secret, and needs --oci.", {
      hint: "Give one of the names in the chart value oci.pullSecrets.",
    });
  }
  return { oci, pullSecret };
}

function defaultName(projectRoot: string): string {
  const folder = basename(projectRoot).toLowerCase().normalize("NFD").replace(/\p{M}/gu, "");
  return (
    folder
      .replace(/[^a-z0-9]+/g, "-")
      .slice(0, 63)
      .replace(/^-|-$/g, "") || "bundle"
  );
}

function union(a: string[] = [], b: string[] = []): string[] | undefined {
  return a.length + b.length > 0 ? [...new Set([...a, ...b])].sort() : undefined;
}

function refuse(message: string, hint: string): PromoteError {
  return new PromoteError("usage", message, { hint });
}

export function refuseBadNames(options: { name?: string; pool?: string }): void {
  for (const flag of ["name", "pool"] as const) {
    if (nameSchema.optional().safeParse(options[flag]).success) continue;
    throw refuse(
      `--${flag} ${JSON.stringify(options[flag])} is not a valid name.`,
      "Use up to 63 lower-case letters, digits and dashes.",
    );
  }
}

function validated(options: LockedOptions): LockedOptions {
  refuseBadNames(options);
  for (const [flag, other] of [
    ["scope", "project"],
    ["mode", "attended"],
  ] as const) {
    if ((options[flag] ?? other) === other) continue;
    throw refuse(`--${flag} cannot be "${options[flag]}".`, `Use ${DEFAULTS[flag]} or ${other}.`);
  }
  for (const [key, flag, range] of [
    ["checkThreshold", "--check-threshold", "a score from 0 to 1"],
    ["checkRuns", "--check-runs", "a whole number from 1 to 50"],
    ["checkCost", "--check-cost", "at least 0.01 dollars"],
  ] as const) {
    if (lockfileSchema.shape.options.shape[key].safeParse(options[key]).success) continue;
    throw refuse(`${flag} cannot be ${options[key]}.`, `Give ${range}.`);
  }
  if (!["pi", "claude", undefined].includes(options.runtime)) {
    throw refuse(
      `--runtime cannot be "${options.runtime}".`,
      "Use pi or claude, or --forget runtime to let the build choose.",
    );
  }
  const misspelled = options.requireBinary?.find((name) => !/^[\w/][\w./+@-]{0,200}$/.test(name));
  if (misspelled !== undefined) {
    throw refuse(
      `--require-binary ${JSON.stringify(misspelled)} is not the name of a program.`,
      "Give one name, such as terraform, and repeat the option for each.",
    );
  }
  // The value is not quoted: it may be the secret itself.
  if (options.acceptSecret?.some((fingerprint) => !/^[0-9a-f]{12}$/.test(fingerprint))) {
    throw refuse(
      "--accept-secret takes a fingerprint.",
      "Copy the 12 hex digits from the finding.",
    );
  }
  return options;
}
