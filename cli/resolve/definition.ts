import type { Definition } from "../../core/bundle/manifest.ts";
import {
  type Frontmatter,
  flagField,
  listField,
  pathsField,
  textField,
} from "../../core/claude/frontmatter.ts";
import type { SourceFile } from "./collector.ts";
import type { Scope } from "./scopes.ts";

/** What the manifest says of a skill or a command. */
export function definePrompt(
  name: string,
  file: SourceFile,
  frontmatter: Frontmatter,
  scope: Scope,
): Definition {
  const { fields, bodyOffset } = frontmatter;
  const summary = textField(fields.description) ?? firstLineOf(file.data, bodyOffset);
  const hint = fields["argument-hint"];
  return {
    ...defineCommon(name, file, frontmatter, scope),
    description: [summary, textField(fields.when_to_use)].filter(Boolean).join(" - "),
    // YAML reads `[file]` as a list.
    argumentHint: Array.isArray(hint)
      ? `[${listField(hint, "")?.join(", ") ?? ""}]`
      : textField(hint),
    arguments: listField(fields.arguments),
    disableModelInvocation: flagField(fields["disable-model-invocation"]),
    paths: pathsField(fields),
  };
}

export function defineAgent(
  name: string,
  file: SourceFile,
  frontmatter: Frontmatter,
  scope: Scope,
): Definition {
  const { fields } = frontmatter;
  const tools = listField(fields.tools);
  const description = textField(fields.description) ?? `Agent from ${scope.plugin?.name} plugin`;
  return {
    ...defineCommon(name, file, frontmatter, scope),
    description: description.replaceAll("\\n", "\n"),
    // An empty list grants nothing, where no list grants everything.
    tools: tools?.includes("*")
      ? undefined
      : (tools ?? (Array.isArray(fields.tools) ? [] : undefined)),
    disallowedTools: listField(fields.disallowedTools),
  };
}

function defineCommon(name: string, file: SourceFile, frontmatter: Frontmatter, scope: Scope) {
  const model = textField(frontmatter.fields.model);
  return {
    name,
    path: file.path,
    source: scope.source,
    plugin: scope.plugin?.name,
    bodyOffset: frontmatter.bodyOffset,
    model: model === "inherit" ? undefined : model,
  };
}

function firstLineOf(data: Buffer, offset: number): string {
  const [line = ""] = /\S.*/.exec(data.toString("utf8", offset, offset + 4096)) ?? [];
  const text = line.replace(/^#+\s+/, "").trim();
  return text.length > 100 ? `${text.slice(0, 97).toWellFormed()}...` : text;
}
