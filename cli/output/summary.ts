import { relative } from "node:path";
import type { Upload } from "../../core/store/upload.ts";
import type { Built } from "../build-bundle.ts";
import { count, formatBytes } from "./style.ts";

/** The rows that `build` and `push` share. */
export function summaryRows(built: Built, lockfileState: string, upload?: Upload): string[][] {
  const { bundle, lockfile, configuration } = built;
  const { skills, commands, agents, context, memory, entry } = bundle.manifest;
  const bySource = (source: string) => skills.filter((skill) => skill.source === source).length;
  const sources = ["user", "project", "plugin"].map((source) => `${bySource(source)} ${source}`);
  const reasons = lockfile.dropped.map(({ reason }) => reason);
  const dropped = [...new Set(reasons)].map(
    (code) => `${reasons.filter((r) => r === code).length} ${code}`,
  );
  const uploaded = upload ? `, ${formatBytes(upload.bytes)} uploaded` : "";
  return [
    ["resolved", `${count(skills.length, "skill")} (${sources.join(", ")})`],
    [
      "travels",
      [
        count(skills.length, "skill"),
        count(commands.length, "command"),
        count(agents.length, "agent"),
      ].join(", "),
    ],
    ["dropped", dropped.join(", ") || "nothing"],
    [
      "context",
      `${count(context.length, "instruction file")}, ${count(memory.length, "memory file")}`,
    ],
    ["secrets", `none in ${count(configuration.files.length, "file")}`],
    ["entry", entry ? `/${entry}` : "none"],
    ["bundle", `${bundle.digest}\n${formatBytes(sizeOf(built))}${uploaded}`],
    ["lockfile", `${relative(".", built.lockfilePath)} (${lockfileState})`],
  ];
}

export function summaryJson(built: Built) {
  const { bundle, lockfile, lockfilePath } = built;
  return {
    name: lockfile.options.name,
    digest: bundle.digest,
    size: sizeOf(built),
    lockfilePath,
    lockfile,
  };
}

function sizeOf({ bundle }: Built): number {
  return bundle.parts.reduce((sum, part) => sum + part.raw.length, 0);
}
