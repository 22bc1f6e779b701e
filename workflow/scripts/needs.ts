import nodeModule from "node:module";
import { type AnyNode, type Expression, parse, type SpreadElement } from "acorn";
import { findMeta } from "./claude-dialect.ts";

/** Something that a script's text asks for. `target` is absent if the script computes it. */
export interface Need {
  /** `url` is `new URL("./file", import.meta.url)`, and `workflow` Claude Code's call of another script. */
  kind: "import" | "require" | "url" | "workflow";
  target?: string;
  line: number;
}

export interface ScriptFacts {
  needs: Need[];
  /** Present for a script in Claude Code's dialect. */
  meta?: { name?: string };
  hasDefaultExport: boolean;
}

/** Reads a module without running it. Throws if it does not parse. */
export function inspectScript(path: string, source: string): ScriptFacts {
  const program = parse(/\.[cm]?ts$/.test(path) ? withoutTypes(source) : source, {
    ecmaVersion: "latest",
    sourceType: /\.c[jt]s$/.test(path) ? "script" : "module",
    allowReturnOutsideFunction: true,
    locations: true,
  });
  const meta = findMeta(program);
  const nodes = [...nodesIn(program)];
  const needs = nodes.flatMap((node) => {
    const need = needOf(node, meta !== undefined);
    return need ? [{ ...need, line: node.loc?.start.line ?? 0 }] : [];
  });
  return { needs, meta, hasDefaultExport: nodes.some(givesDefaultExport) };
}

function withoutTypes(source: string): string {
  if (!nodeModule.stripTypeScriptTypes) throw new Error("TypeScript needs Node 22.13 or later");
  return nodeModule.stripTypeScriptTypes(source);
}

function* nodesIn(root: AnyNode): Generator<AnyNode> {
  const pending: unknown[] = [root];
  for (const value of pending) {
    if (!value || typeof value !== "object") continue;
    if ("type" in value) yield value as AnyNode;
    for (const child of Object.values(value)) pending.push(child);
  }
}

function needOf(node: AnyNode, isClaudeDialect: boolean): Omit<Need, "line"> | undefined {
  if ("source" in node && node.source) return { kind: "import", target: textOf(node.source) };
  if (node.type !== "CallExpression" && node.type !== "NewExpression") return undefined;
  const [first, second] = node.arguments;
  const callee = node.callee.type === "Identifier" ? node.callee.name : undefined;
  if (callee === "require") return { kind: "require", target: textOf(first) };
  if (callee === "workflow" && isClaudeDialect) {
    const [property] = first?.type === "ObjectExpression" ? first.properties : [];
    return {
      kind: "workflow",
      target: textOf(property?.type === "Property" ? property.value : first),
    };
  }
  const isBesideScript =
    second?.type === "MemberExpression" && second.object.type === "MetaProperty";
  return callee === "URL" && isBesideScript ? { kind: "url", target: textOf(first) } : undefined;
}

function textOf(node: Expression | SpreadElement | undefined): string | undefined {
  if (node?.type === "Literal" && typeof node.value === "string") return node.value;
  const isPlainTemplate = node?.type === "TemplateLiteral" && node.expressions.length === 0;
  return isPlainTemplate ? (node.quasis[0]?.value.cooked ?? undefined) : undefined;
}

function givesDefaultExport(node: AnyNode): boolean {
  if (node.type === "ExportDefaultDeclaration") return true;
  const name = node.type === "ExportSpecifier" ? node.exported : node;
  // `module.exports = …` is the default export of CommonJS.
  return name.type === "Identifier" && ["default", "exports"].includes(name.name);
}
