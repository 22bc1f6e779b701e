import type { Chooses, Row, Support } from "../core/claude/features/define.ts";
import { type Area, FEATURES } from "../core/claude/features/index.ts";

const SECTIONS: Record<Area, [heading: string, lead: string]> = {
  place: ["Places", "SUBFOLDER is any [folder below the project](what-travels.md#subfolders)."],
  setting: ["Settings", "One that stays behind is listed as `settings/KEY`."],
  hook: ["Hook events", "Each hook has [a name](what-travels.md#hooks), such as `hooks/guard`."],
  variable: [
    "Variables in the setting `env`",
    "Listed as `env/NAME`. The first row that matches counts, and [the value matters too](what-travels.md#variables).",
  ],
  skill: [
    "Frontmatter of skills and commands",
    "Listed as `NAME#FIELD`, and hooks as `hooks/NAME:HOOK`.",
  ],
  agent: ["Frontmatter of agents", "Listed as `NAME#FIELD`."],
  rule: ["Frontmatter of rules", "A rule is a file under `rules/`."],
  plugin: [
    "Plugins",
    "Paths under a plugin's root, and keys of its plugin.json. Listed as `plugins/NAME/COMPONENT`.",
  ],
};

const CLAUDE_ONLY: Record<Chooses, string> = {
  always: "Needs `claude`",
  if_shared: "Needs `claude` if shared",
  never: "Only on `claude`",
};

/** docs/features.md, which is the feature table for people. */
export function featuresPage(): string {
  const sections = (Object.keys(FEATURES) as Area[]).flatMap((area) => [
    `## ${SECTIONS[area][0]}`,
    "",
    SECTIONS[area][1],
    "",
    "| What | In a leaf | Keys |",
    "| --- | --- | --- |",
    ...FEATURES[area].map(tableRow),
    "",
  ]);
  return [
    "<!-- Generated from core/claude/features by `npm run generate`. -->",
    "",
    "# Claude Code's features in a leaf",
    "",
    "This is everything that Claude Code reads, and what becomes of it. A key that is not here is listed as `unknown_key`.",
    "[What travels](what-travels.md) has the rules and examples.",
    "",
    "| In a leaf | Meaning |",
    "| --- | --- |",
    "| Honoured | It travels, and has its effect. |",
    "| Needs `claude` | The build chooses that [runtime](what-travels.md#the-runtime). With `--runtime pi` it is listed under this [reason code](reasons.md#what-stays-behind). |",
    "| Needs `claude` if shared | The same when `.claude/settings.json` has it. In your own settings it is like the next. |",
    "| Only on `claude` | It travels when the runtime is `claude`, and does not choose it. On Pi it is listed. |",
    "| Cannot travel | A build lists it under this reason code. |",
    "| Not needed | It means nothing in an unattended run, and is not listed. |",
    "",
    ...sections,
  ].join("\n");
}

function tableRow({
  about,
  support,
  keys,
  harmless = [],
  unenforced,
  enforcedByClaude,
}: Row): string {
  const code = (items: unknown[]) => items.map((item) => `\`${item}\``).join(", ");
  const unless = harmless.length > 0 ? `, unless it is ${code(harmless)}` : "";
  const but = unenforced ? `, but ${code(unenforced)} is listed as \`not_enforced\`` : "";
  const needs = enforcedByClaude ? `, and ${code(enforcedByClaude)} needs \`claude\`` : "";
  return `| ${about} | ${fateOf(support)}${unless}${but}${needs} | ${code(keys)} |`;
}

function fateOf(support: Support): string {
  switch (support.kind) {
    case "every_runtime":
      return "Honoured";
    case "claude_only":
      return `${CLAUDE_ONLY[support.chooses]}: \`${support.reason}\``;
    case "cannot_travel":
      return `Cannot travel: \`${support.reason}\``;
    case "nothing_unattended":
      return "Not needed";
  }
}
