import vm from "node:vm";
import type { Program } from "acorn";
import { hasReason } from "../../core/error.ts";
import type { AgentOptions, Step, WorkflowContext } from "../api.ts";
import type { Run } from "../engine/run.ts";
import type { Script } from "./script.ts";

// Claude Code's scripts are `export const meta = {…}` and then the body of an async function,
// which finds the engine in its globals.

export interface Meta {
  name?: string;
  /** Where the word `export` is. */
  offset: number;
}

const MAX_ITEMS = 4096;

/** A resume must take the same path through the script, so the clock and chance are withheld. */
const WITHHOLD = new vm.Script(`{
  const refuse = (what) => () => {
    throw new Error(what + " is not available in a workflow script. Pass the value in args.");
  };
  Math.random = refuse("Math.random()");
  Date.now = refuse("Date.now()");
  Date = new Proxy(Date, {
    apply: refuse("Date()"),
    construct: (target, args, newTarget) =>
      args.length > 0 ? Reflect.construct(target, args, newTarget) : refuse("new Date()")(),
  });
}`);

/** Undefined for a script with a default export, which is in our own dialect. */
export function findMeta({ body }: Program): Meta | undefined {
  const exported = body.filter(({ type }) => type.startsWith("Export"));
  const [node] = exported;
  if (exported.length !== 1 || node?.type !== "ExportNamedDeclaration") return undefined;
  if (node.declaration?.type !== "VariableDeclaration") return undefined;
  const [{ id, init } = {}] = node.declaration.declarations;
  if (id?.type !== "Identifier" || id.name !== "meta") return undefined;
  const properties = init?.type === "ObjectExpression" ? init.properties : [];
  const [name] = properties.flatMap((property) => {
    if (property.type !== "Property" || property.value.type !== "Literal") return [];
    const { key } = property;
    const named = key.type === "Identifier" ? key.name : key.type === "Literal" && key.value;
    return named === "name" ? String(property.value.value) : [];
  });
  return { name, offset: node.start };
}

export function compileClaudeScript(
  path: string,
  source: string,
  { offset }: Meta,
  load: (reference: string) => Promise<Script>,
): Script["run"] {
  const body = source.slice(0, offset) + source.slice(offset + "export".length);
  const code = `(async () => {"use strict";${body.replace(/^#!/, "//")}\n})()`;
  const compiled = new vm.Script(code, { filename: path });
  return async (context, run, nested) => {
    const workflow = async (reference: string | { scriptPath: string }, args: unknown) => {
      if (nested) throw new Error("workflow() nests only one level deep.");
      const script = await load(typeof reference === "string" ? reference : reference.scriptPath);
      return script.run({ ...context, args }, run, true);
    };
    const realm = vm.createContext();
    WITHHOLD.runInContext(realm);
    Object.assign(realm, globalsFor(context, run, realm), { workflow });
    return compiled.runInContext(realm);
  };
}

function globalsFor(context: WorkflowContext<unknown>, run: Run, realm: vm.Context) {
  // Values are rebuilt in the script's realm, where `instanceof Array` must hold for them.
  const own: typeof globalThis = vm.runInContext("({JSON, Array})", realm);
  const copy = (value: unknown) => value && own.JSON.parse(JSON.stringify(value));
  const { log } = context;
  const spent = () =>
    run.journal.state.agents
      .flatMap(({ attempts }) => attempts)
      .reduce((sum, { tokens }) => sum + (tokens?.output ?? 0), 0);
  return {
    agent: async (prompt: string, options?: Record<string, unknown>) =>
      copy(await context.agent(prompt, translate(options ?? {})).catch(nullUnlessMisused)),
    parallel: async (tasks: (() => unknown)[]) =>
      own.Array.from(await context.parallel(bounded(tasks))),
    pipeline: async (items: unknown[], ...steps: Step<unknown, unknown, unknown>[]) =>
      own.Array.from(await context.pipeline(bounded(items), ...steps)),
    phase: (title: unknown) => context.stage(String(title)),
    log,
    console: { log, info: log, warn: log, error: log, debug: log },
    args: copy(context.args),
    budget: { total: null, spent, remaining: () => Number.POSITIVE_INFINITY },
    setTimeout,
    clearTimeout,
  };
}

/** Claude Code ignores the options that it does not know, and those that are null. */
function translate({ phase, ...options }: Record<string, unknown>): AgentOptions {
  const { label, schema, model, effort, agentType, isolation } = options;
  const known = {
    ...{ label: label && String(label), stage: phase && String(phase), schema, effort, isolation },
    model: model === "inherit" ? undefined : model,
    // This is what an agent is by default, here and on a harness that has no such definition.
    agentType: agentType === "general-purpose" ? undefined : agentType,
  };
  return Object.fromEntries(Object.entries(known).filter(([, value]) => value));
}

function nullUnlessMisused(error: unknown): null {
  if (hasReason(error, "schema_unmet") || hasReason(error, "unknown_agent")) throw error;
  return null;
}

function bounded<T>(list: T[]): T[] {
  if (list?.length > MAX_ITEMS) throw new Error(`A list may hold at most ${MAX_ITEMS} items.`);
  return list;
}
