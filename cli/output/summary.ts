import { relative } from "node:path";
import type { EvalCaseRef } from "../../core/bundle/manifest.ts";
import { runtimeOf } from "../../core/bundle/manifest.ts";
import { sizeOfBundle } from "../../core/bundle/pack.ts";
import type { Upload } from "../../core/store/upload.ts";
import type { Built } from "../build-bundle.ts";
import { displayPath } from "../resolve/locations.ts";
import { componentRows, runtimeLine } from "./components.ts";
import { pinRows } from "./pins.ts";
import { restrictionLines } from "./restrictions.ts";
import { count, formatBytes } from "./style.ts";
import { groupedLines, warningLines } from "./warnings.ts";

export interface SummaryOptions {
  lockfileState: string;
  upload?: Upload;
  verbose?: boolean;
}

/** Up to this many warnings are shown in full without being asked for. */
const FEW = 5;

/** The rows that `build` and `push` share. */
export function summaryRows(
  built: Built,
  { lockfileState, upload, verbose }: SummaryOptions,
): string[][] {
  const { bundle, configuration, locations } = built;
  const { skills, commands, agents, entry, requires, evals } = bundle.manifest;
  const bySource = (source: string) => skills.filter((skill) => skill.source === source).length;
  const sources = ["user", "project", "plugin"].map((source) => `${bySource(source)} ${source}`);
  const left = configuration.dropped.filter(({ kind }) => kind === "skill").length;
  const travels = [count(commands.length, "command"), count(agents.length, "agent")];
  const doubtful = built.warnings.filter(({ code }) => code === "possible_secret").length;
  const uploaded = upload ? `, ${formatBytes(upload.bytes)} uploaded` : "";
  const limits = restrictionLines(built).join("\n");
  return [
    ["resolved", count(skills.length + left, "skill")],
    ["travels", `${count(skills.length, "skill")} (${sources.join(", ")}), ${travels.join(", ")}`],
    ...componentRows(built, verbose),
    ...pinRows(built),
    ["runtime", runtimeLine(built, verbose)],
    ["dropped", droppedLines(built, verbose).join("\n") || "nothing"],
    ["context", contextCounts(built).join(", ")],
    ...(evals ? [["evals", describeEvals(evals, built.lockfile.options.checkRuns)]] : []),
    ...(requires ? [["requires", requires.join(", ")]] : []),
    ...(limits ? [["limits", limits]] : []),
    [
      "secrets",
      `${doubtful ? `${doubtful} possible` : "none"} in ${count(configuration.files.length, "file")}`,
    ],
    ["warnings", warningSummary(built, verbose).join("\n") || "none"],
    ["unchecked", "tool versions, credentials and egress in the pool"],
    ["name", describeName(built, lockfileState)],
    ["entry", entry ? `/${entry}` : "none"],
    ["bundle", `${bundle.digest}\n${formatBytes(sizeOfBundle(built.bundle))}${uploaded}`],
    ["lockfile", `${relative(".", locations.lockfile)} (${lockfileState})`],
  ];
}

export function summaryJson(built: Built) {
  const { bundle, lockfile, locations, configuration, warnings } = built;
  return {
    name: lockfile.options.name,
    previousName: previousName(built),
    digest: bundle.digest,
    size: sizeOfBundle(built.bundle),
    runtime: runtimeOf(bundle.manifest),
    lockfilePath: locations.lockfile,
    lockfile,
    dropped: configuration.dropped,
    warnings,
  };
}

/** The lockfile remembers --name, so a change of it decides where later pushes go. */
function describeName(built: Built, lockfileState: string): string {
  const { name } = built.lockfile.options;
  const before = previousName(built);
  if (!before) return name;
  if (lockfileState === "locked") return `${name}, this time only: the lockfile keeps ${before}`;
  return [
    `${name}, in place of ${before}: later pushes, runs and rollbacks go to ${name} too`,
    `to go back:  promote build --name ${before}`,
  ].join("\n");
}

function previousName({ lockfile, previousLockfile }: Built): string | undefined {
  const before = previousLockfile?.options.name;
  return before === lockfile.options.name ? undefined : before;
}

function describeEvals(cases: EvalCaseRef[], runsOfEach?: number): string {
  const runs = cases.reduce((sum, each) => sum + (runsOfEach ?? each.runs), 0);
  return `${count(cases.length, "case")}, ${count(runs, "run")}`;
}

function contextCounts({ lockfile }: Built): string[] {
  const { context, memory, agentMemory = [], namedFiles, env } = lockfile;
  return [
    count(context.length, "instruction file"),
    count(memory.length + agentMemory.length, "memory file"),
    ...(namedFiles ? [count(namedFiles.length, "named file")] : []),
    ...(env ? [count(env.length, "variable")] : []),
  ];
}

function droppedLines({ configuration: { dropped }, locations }: Built, verbose = false): string[] {
  return verbose
    ? dropped.map(
        ({ reason, name, origin }) => `${reason}: ${name} (${displayPath(locations, origin)})`,
      )
    : groupedLines(
        dropped,
        (row) => row.reason,
        (row) => row.name,
      );
}

function warningSummary(built: Built, verbose = false): string[] {
  if (verbose || built.warnings.length <= FEW) return warningLines(built);
  return [
    ...groupedLines(
      built.warnings,
      (row) => row.code,
      (row) => row.subject,
    ),
    "--verbose gives the file and line of each",
  ];
}
