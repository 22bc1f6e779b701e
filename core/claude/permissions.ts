import { posix } from "node:path";
import ignore from "ignore";
import type { FileUse } from "./shell/files.ts";
import { readScript, type ScriptReading } from "./shell/script.ts";
import { UnreadableShell } from "./shell/syntax.ts";
import { programOf } from "./shell/wrappers.ts";
import {
  matchesCommand,
  matchesWildcard,
  parseRule,
  type RuleList,
  type ToolRule,
} from "./tool-rule.ts";

/** Makes a path absolute, as the shell that runs the call would. */
interface PathResolver {
  resolve(path: string): string;
}

interface Rule extends ToolRule {
  kind: RuleList["kind"];
  text: string;
}

interface PathRule extends Rule {
  covers(path: string): boolean;
}

type Access = FileUse["access"];

/** For the settings that block what lies outside the working directories: the folders that do not. */
export type Confinement = Partial<Record<Access, string[]>>;

const BLOCKS = {
  Read: "permissions.blockReadsOutsideWorkingDirectories",
  Edit: "permissions.blockWritesOutsideWorkingDirectories",
};
const HARMLESS_DEVICE = /^\/dev\/(null|zero|u?random|std(in|out|err)|fd\/\d+)$/;

/**
 * A bundle's permissions.deny and permissions.ask. A leaf has nobody to ask, so both refuse. As in
 * Claude Code they judge what a call names, not what a program then does, and no rule that allows
 * can lift one. test/vendors/permissions.test.ts compares the two. Each check throws to refuse.
 */
export class PermissionRules {
  readonly #rules: Rule[];
  readonly #pathRules: PathRule[];
  readonly #workspace: PathResolver;
  readonly #confinement: Confinement;

  constructor(lists: RuleList[], workspace: PathResolver, confinement: Confinement = {}) {
    const parsed = lists.map(({ kind, rules }) =>
      rules.map((text): Rule => ({ ...parseRule(text), kind, text })),
    );
    this.#rules = parsed.flat();
    this.#pathRules = parsed.flatMap((rules) => pathRulesOf(rules, workspace));
    this.#workspace = workspace;
    this.#confinement = confinement;
  }

  /** Whether a tool, by Claude Code's name, is denied altogether. The model is then not shown it. */
  withholds(tool: string): boolean {
    return this.#rulesFor([tool]).some(({ kind, specifier }) => kind === "deny" && !specifier);
  }

  /** For any tool: the rules that name all of it, or a parameter, as `Agent(model:opus)` does. */
  checkCall(tools: string[], input: Record<string, unknown>): void {
    const matches = ({ specifier }: Rule) => {
      if (!specifier) return true;
      const [, name = "", pattern = ""] = /^\s*([\w-]+)\s*:(.*)$/s.exec(specifier) ?? [];
      // `Bash(command:*)` is about the builtin of that name.
      const value = name !== "command" && Object.hasOwn(input, name) ? input[name] : undefined;
      return value !== undefined && matchesWildcard(pattern.trim(), String(value));
    };
    refuse(this.#rulesFor(tools).find(matches));
  }

  /** `variables` are those that are set before the script runs. */
  checkCommand(script: string, variables: Record<string, string> = {}): void {
    if (this.#rules.length === 0 && !this.#confinement.Read) return;
    const { spellings, passages, files, commands } = this.#read(script, variables);
    const matches = ({ specifier }: Rule) => {
      if (!specifier) return true;
      // Only a rule that has an operator, such as `curl * | sh`, is about more than one command.
      const texts = /[|;&<>]/.test(specifier) ? [...spellings, ...passages] : [...spellings];
      return texts.some((text) => matchesCommand(specifier, text));
    };
    refuse(this.#rulesFor(["Bash"]).find(matches));
    for (const { access, path } of files) {
      // As in Claude Code, the block on writes binds only the tools for files.
      if (access === "Read") this.checkPath(access, path);
      else refuse(this.#ruleForPath(access, path));
    }
    for (const { words } of commands) this.#checkFetch(words);
  }

  /** For an agent, or a skill with or without its arguments. */
  checkName(tools: string[], name: string): void {
    refuse(this.#ruleForName(tools, name));
  }

  mayName(tools: string[], name: string): boolean {
    return !this.#ruleForName(tools, name);
  }

  checkPath(access: Access, path: string): void {
    refuse(this.#ruleForPath(access, path));
    if (!this.#isBlocked(access, path)) return;
    throw new Error(`Permission was denied by the setting ${BLOCKS[access]}: ${path} is outside.`);
  }

  mayRead(path: string): boolean {
    return !this.#ruleForPath("Read", path) && !this.#isBlocked("Read", path);
  }

  #isBlocked(access: Access, path: string): boolean {
    const folders = this.#confinement[access];
    if (!folders) return false;
    const absolute = this.#workspace.resolve(path);
    return !HARMLESS_DEVICE.test(absolute) && !folders.some((dir) => isInside(dir, absolute));
  }

  #read(script: string, variables: Record<string, string>): ScriptReading {
    try {
      return readScript(script, this.#workspace.resolve("."), variables);
    } catch (error) {
      if (!(error instanceof UnreadableShell)) throw error;
      throw new Error(
        `Permission was denied, since the permission rules cannot be checked. ${error.message}`,
      );
    }
  }

  /** A leaf has no WebFetch, and fetches with these programs in its place. */
  #checkFetch(words: string[]): void {
    if (!["curl", "wget"].includes(programOf(words))) return;
    const hosts = words.slice(1).flatMap(hostOf);
    const matches = ({ specifier = "" }: Rule) =>
      hosts.some((host) => matchesWildcard(specifier.toLowerCase(), `domain:${host}`));
    refuse(this.#rulesFor(["WebFetch"]).find(matches));
  }

  /** A rule without a specifier may name its tools by a pattern, such as `Web*`. */
  #rulesFor(tools: string[]): Rule[] {
    return this.#rules.filter(({ tool, specifier }) =>
      tools.some((name) => (specifier ? tool === name : matchesWildcard(tool, name))),
    );
  }

  #ruleForName(tools: string[], name: string): Rule | undefined {
    return this.#rulesFor(tools).find(({ specifier = "*" }) => {
      const pattern = specifier.replace(/^\//, "");
      // `plugin:*` takes in `plugin:skill`.
      return matchesCommand(pattern, name) || matchesWildcard(pattern, name);
    });
  }

  /** What may not be read may not be changed either. */
  #ruleForPath(access: Access, path: string): Rule | undefined {
    const absolute = this.#workspace.resolve(path);
    return this.#pathRules.find(
      ({ tool, covers }) => (tool === access || tool === "Read") && covers(absolute),
    );
  }
}

/** Whether a path in a leaf is a folder or lies below it. Both are absolute and normalized. */
export function isInside(folder: string, path: string): boolean {
  return path === folder || path.startsWith(`${folder}/`);
}

/** As in a .gitignore, a `!pattern` makes an exception to the relative patterns before it. */
function pathRulesOf(rules: Rule[], workspace: PathResolver): PathRule[] {
  return rules.flatMap((rule, at) => {
    const { tool, specifier } = rule;
    if (!["Read", "Edit"].includes(tool) || !specifier || specifier.startsWith("!")) return [];
    const exceptions = rules
      .slice(at + 1)
      .filter((later) => later.tool === tool && !/^[/~]/.test(specifier))
      .flatMap((later) => (later.specifier?.startsWith("!") ? later.specifier : []));
    return { ...rule, covers: pathMatcher(specifier, exceptions, workspace) };
  });
}

/** A gitignore pattern in the working directory, unless it starts with `~/`, or `//` for the root. */
function pathMatcher(specifier: string, exceptions: string[], workspace: PathResolver) {
  const [, anchor = "", rest = ""] = /^(\/\/|~\/|\.\/)?(.*)/s.exec(specifier) ?? [];
  const base = workspace.resolve(anchor);
  const pattern = anchor === "//" || anchor === "~/" ? `/${rest}` : rest;
  // Claude Code reads `secrets/**` as a folder of that name at any depth.
  const globs = ignore().add([pattern.replace(/(?<=.)\/\*\*$/, ""), ...exceptions]);
  return (path: string) => {
    const relative = posix.relative(base, path);
    return ignore.isPathValid(relative) && globs.ignores(relative);
  };
}

/** The host of a word that is a URL. curl and wget take one without its scheme too. */
function hostOf(word: string): string[] {
  const url = word.replace(/^--url=/, "");
  const whole = url.includes("://") ? url : `http://${url}`;
  if (url.startsWith("-") || !URL.canParse(whole)) return [];
  return [new URL(whole).hostname.replace(/\.$/, "")];
}

function refuse(rule: Rule | undefined): void {
  if (!rule) return;
  const why = rule.kind === "ask" ? ", which asks for approval, and nobody is here to give it" : "";
  throw new Error(`Permission was denied by the rule ${rule.text}${why}.`);
}
