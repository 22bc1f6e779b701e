import type { Definition } from "../../core/bundle/manifest.ts";
import {
  type Frontmatter,
  flagField,
  listField,
  pathsField,
  textField,
} from "../../core/claude/frontmatter.ts";
import { collectAgentMemory, type MemoryOff } from "./agent-memory.ts";
import type { Candidate, Collector, SourceFile } from "./collector.ts";
import { effortOfField } from "./effort.ts";
import { fieldOf, travellingFields } from "./parts.ts";
import type { Scope } from "./scopes.ts";

/** A skill, command or agent that travels. */
interface Kept {
  candidate: Candidate & { name: string };
  file: SourceFile;
  frontmatter: Frontmatter;
  scope: Scope;
}

/** What the manifest says of a skill or a command. The fields that stay behind are listed. */
export function definePrompt(kept: Kept, collector: Collector): Definition {
  const { fields, common } = defineCommon("skill", kept, collector);
  const summary = textField(fields.description) ?? firstLineOf(kept.file.data, common.bodyOffset);
  const hint = fields["argument-hint"];
  return {
    ...common,
    description: [summary, textField(fields.when_to_use)].filter(Boolean).join(" - "),
    // YAML reads `[file]` as a list.
    argumentHint: Array.isArray(hint)
      ? `[${listField(hint, "")?.join(", ") ?? ""}]`
      : textField(hint),
    arguments: listField(fields.arguments),
    disallowedTools: listField([fields["disallowed-tools"], fields.disallowedTools].flat()),
    disableModelInvocation: flagField(fields["disable-model-invocation"]),
    paths: pathsField(fields),
  };
}

export function defineAgent(kept: Kept, memoryOff: MemoryOff, collector: Collector): Definition {
  const { candidate, file, scope } = kept;
  const { fields, common } = defineCommon("agent", kept, collector);
  const tools = listField(fields.tools);
  const description = textField(fields.description) ?? `Agent from ${scope.plugin?.name} plugin`;
  return {
    ...common,
    description: description.replaceAll("\\n", "\n"),
    // An empty list grants nothing, where no list grants everything.
    tools: tools?.includes("*")
      ? undefined
      : (tools ?? (Array.isArray(fields.tools) ? [] : undefined)),
    disallowedTools: listField(fields.disallowedTools),
    maxTurns: turnsOf(fields.maxTurns, fieldOf(candidate, file.origin, "maxTurns"), collector),
    skills: listField(fields.skills),
    memory: collectAgentMemory(candidate, fields.memory, memoryOff, collector),
    planMode: fields.permissionMode === "plan" || undefined,
  };
}

function defineCommon(area: "skill" | "agent", kept: Kept, collector: Collector) {
  const { candidate, file, frontmatter, scope } = kept;
  const { origin, path } = file;
  const fields = travellingFields(area, candidate, { origin, ...frontmatter }, collector);
  const model = textField(fields.model);
  const common = {
    name: candidate.name,
    path,
    source: scope.source,
    plugin: scope.plugin?.name,
    bodyOffset: frontmatter.bodyOffset,
    model: model === "inherit" ? undefined : model,
    effort: effortOfField(fields.effort, fieldOf(candidate, origin, "effort"), collector),
  };
  return { fields, common };
}

function turnsOf(value: unknown, field: Candidate, collector: Collector): number | undefined {
  const written = textField(value);
  if (written === undefined) return undefined;
  return /^[1-9]\d{0,8}$/.test(written) ? Number(written) : collector.drop(field, "bad_value");
}

function firstLineOf(data: Buffer, offset: number): string {
  const [line = ""] = /\S.*/.exec(data.toString("utf8", offset, offset + 4096)) ?? [];
  const text = line.replace(/^#+\s+/, "").trim();
  return text.length > 100 ? `${text.slice(0, 97).toWellFormed()}...` : text;
}
