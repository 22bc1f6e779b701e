import { readFileSync } from "node:fs";
import { stringify } from "yaml";
import { FORMAT_VERSIONS } from "../core/bundle/manifest.ts";
import { EXIT, KINDS, type ReasonTable } from "../core/reasons/define.ts";
import { reasonGroups } from "../core/reasons/index.ts";
import { customResourceDefinition } from "../core/resource/crd.ts";
import { CLAUDE_FEATURES } from "../harness-lib/runtimes/claude/features.ts";
import { PI_FEATURES } from "../harness-lib/runtimes/pi/features.ts";
import { featuresPage } from "./features-page.ts";

/** The checked-in files that derive from source, by path. A test fails if one has drifted. */
export function generatedFiles(): Record<string, string> {
  const crd = `# Generated from core/resource/schema.ts by \`npm run generate\`.\n${stringify(
    customResourceDefinition(),
    { aliasDuplicateObjects: false, lineWidth: 100 },
  )}`;
  const features = [...new Set([...PI_FEATURES, ...CLAUDE_FEATURES])].sort();
  const capabilities = { formatVersions: FORMAT_VERSIONS, features };
  return {
    "crds/promotedbundles.yaml": crd,
    // A chart can read only its own folder.
    "charts/promote/files/promotedbundles.yaml": crd,
    "charts/promote/files/capabilities.json": `${JSON.stringify(capabilities, null, 2)}\n`,
    "docs/features.md": featuresPage(),
    "charts/promote/files/sandbox-main.sh": withoutComments("../core/sandbox/main.sh"),
    "docs/reasons.md": reasonsPage(),
  };
}

/** A change to a pod's command replaces every pod, which a change to a comment should not. */
function withoutComments(script: string): string {
  return readFileSync(new URL(script, import.meta.url), "utf8").replace(/^#.*\n/gm, "");
}

function reasonsPage(): string {
  const sections = Object.entries<ReasonTable>(reasonGroups).map(([heading, group]) => {
    const rows = Object.entries(group).map(([code, { kind, meaning, remedy, exit }]) => {
      const cells = [
        `\`${code}\``,
        kind,
        meaning,
        remedy,
        exit && exit !== EXIT.failure ? exit : "",
      ];
      return `| ${cells.map((cell) => String(cell).replaceAll("|", "\\|")).join(" | ")} |`;
    });
    return [
      `## ${heading}`,
      "",
      "| Code | Kind | Meaning | Remedy | Exit |",
      "| --- | --- | --- | --- | --- |",
      ...rows,
      "",
    ];
  });
  return [
    "<!-- Generated from core/reasons by `npm run generate`. -->",
    "",
    "# Reason codes",
    "",
    "Errors, findings and conditions carry one of these codes. A command exits with 0 on success, 1 on a",
    "runtime failure, 2 on a usage or preflight error, 3 on a secret and 4 on drift. Where Exit is empty,",
    "a command that fails for that reason exits with 1.",
    "",
    "| Kind | What its codes have in common |",
    "| --- | --- |",
    ...Object.entries(KINDS).map(([kind, meaning]) => `| ${kind} | ${meaning} |`),
    "",
    ...sections.flat(),
  ].join("\n");
}
