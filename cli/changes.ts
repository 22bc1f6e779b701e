import { comparePaths } from "../core/bundle/paths.ts";
import type { Lockfile } from "../core/lockfile.ts";
import { describePin } from "./resolve/pins/pins.ts";

export interface Change {
  /** From the baseline to this machine. */
  change: "added" | "removed" | "changed";
  kind:
    | "skill"
    | "command"
    | "agent"
    | "instructions"
    | "memory"
    | "setting"
    | "case"
    | "runtime"
    | "hook"
    | "server"
    | "plugin"
    | "workflow"
    | "program"
    | "part"
    | "option"
    | "file";
  name: string;
}

type Compared = Omit<
  Lockfile,
  "lockfileVersion" | "digest" | "builtWith" | "sandboxImage" | "binaries" | "dropped"
>;

const COMPONENT_KINDS: [Change["kind"], RegExp][] = [
  ["hook", /^hooks\//],
  ["server", /^(mcp|lsp)\//],
  ["plugin", /^plugins\//],
  ["workflow", /^workflows\//],
  ["setting", /^(settings|options|output-styles)\//],
];

/** What differs between two lockfiles. Tool versions, strictness and what stays behind are not drift. */
export function lockfileChanges(before: Compared, after: Compared): Change[] {
  const by = (kind: Change["kind"], rows: (lockfile: Compared) => [string, string][]) =>
    compare(kind, rows(before), rows(after), (a, b) => a === b);
  const names = (list: string[]) => list.map((name): [string, string] => [name, ""]);
  return [
    ...by("skill", ({ skills }) => skills.map(({ name, source, hash }) => [name, source + hash])),
    ...by("command", ({ commands }) => names(commands)),
    ...by("agent", ({ agents }) => names(agents)),
    ...by("instructions", ({ context }) => names(context)),
    ...by("memory", ({ memory }) => names(memory)),
    ...by("memory", ({ agentMemory = [] }) =>
      names(agentMemory.map((path) => `agent-memory/${path}`)),
    ),
    ...by("file", ({ namedFiles = [] }) => names(namedFiles)),
    ...by("setting", ({ env = [] }) => names(env.map((name) => `env/${name}`))),
    ...by("setting", ({ effortHash }) => (effortHash ? [["effortLevel", effortHash]] : [])),
    ...by("setting", ({ restrictions = [] }) => names(restrictions)),
    ...by("case", ({ evals = [] }) => names(evals)),
    ...compare("runtime", [[runtimeIn(before), ""]], [[runtimeIn(after), ""]], () => true),
    ...COMPONENT_KINDS.flatMap(([kind, pattern]) =>
      by(kind, ({ components = [] }) =>
        components.flatMap(({ name, hash }) => (pattern.test(name) ? [[name, hash]] : [])),
      ),
    ),
    ...by("plugin", ({ plugins = [] }) => plugins.map((pin) => [pin.name, describePin(pin)])),
    ...by("program", ({ requiredPrograms = [] }) => names(requiredPrograms)),
    ...(before.parts
      ? by("part", ({ parts = [] }) => parts.map(({ name, hash }) => [name, hash]))
      : []),
    ...by("option", ({ options }) =>
      Object.entries(options).flatMap(([name, value]) =>
        value === undefined || name === "strict" ? [] : [[name, String(value)]],
      ),
    ),
  ];
}

function runtimeIn({ runtime }: Compared): string {
  return runtime?.name ?? "pi";
}

/** A file, with the hash of its bytes. */
export interface ListedFile {
  path: string;
  executable: boolean;
  hash: string;
}

export function fileChanges(before: ListedFile[], after: ListedFile[]): Change[] {
  const rows = (files: ListedFile[]) =>
    files.map((file): [string, ListedFile] => [file.path, file]);
  const isSame = (a: ListedFile, b: ListedFile) =>
    a.executable === b.executable && a.hash === b.hash;
  return compare("file", rows(before), rows(after), isSame);
}

function compare<T>(
  kind: Change["kind"],
  before: [string, T][],
  after: [string, T][],
  isSame: (a: T, b: T) => boolean,
): Change[] {
  const [old, now] = [new Map(before), new Map(after)];
  return [...new Set([...old.keys(), ...now.keys()])]
    .sort(comparePaths)
    .flatMap((name): Change[] => {
      const [a, b] = [old.get(name), now.get(name)];
      if (a === undefined) return [{ change: "added", kind, name }];
      if (b === undefined) return [{ change: "removed", kind, name }];
      return isSame(a, b) ? [] : [{ change: "changed", kind, name }];
    });
}
