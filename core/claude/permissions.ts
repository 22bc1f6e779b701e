import { posix } from "node:path";
import ignore from "ignore";
import { parseRule, type ToolRule } from "../bundle/deny-rules.ts";
import { filesOf, simpleCommands } from "./simple-commands.ts";

/** Makes a path absolute, as the shell that runs the call would. */
interface PathResolver {
  resolve(path: string): string;
}

type Access = "Read" | "Edit";

/**
 * A bundle's permissions.deny. As in Claude Code it judges what a call names, not what a program
 * then does. test/vendors/permissions.test.ts compares the two. Each check throws for a denied call.
 */
export class DenyRules {
  readonly #rules: (ToolRule & { text: string; covers(path: string): boolean })[];
  readonly #workspace: PathResolver;

  constructor(rules: string[], workspace: PathResolver) {
    this.#rules = rules.map((text) => {
      const rule = parseRule(text);
      return { ...rule, text, covers: pathMatcher(rule.specifier ?? "", workspace) };
    });
    this.#workspace = workspace;
  }

  /** The tools that are denied altogether, by Claude Code's names. */
  get tools(): string[] {
    return this.#rules.flatMap(({ tool, specifier }) => (specifier ? [] : tool));
  }

  checkCommand(script: string): void {
    if (this.#rules.length === 0) return;
    for (const command of simpleCommands(script)) {
      const { reads, writes } = filesOf(command);
      for (const spelling of command.spellings) this.checkName(["Bash"], spelling);
      for (const path of reads) this.checkPath("Read", path);
      for (const path of writes) this.checkPath("Edit", path);
    }
  }

  /** For a command, an agent or a skill. */
  checkName(tools: string[], name: string): void {
    const matches = ({ tool, specifier = "*" }: ToolRule) =>
      tools.includes(tool) && wildcard(specifier).test(name);
    refuse(this.#rules.find(matches));
  }

  /** What may not be read may not be changed either. */
  checkPath(access: Access, path: string): void {
    refuse(this.#ruleFor(access, path) ?? this.#ruleFor("Read", path));
  }

  mayRead(path: string): boolean {
    return !this.#ruleFor("Read", path);
  }

  #ruleFor(access: Access, path: string) {
    const absolute = this.#workspace.resolve(path);
    return this.#rules.find(({ tool, covers }) => tool === access && covers(absolute));
  }
}

/** A gitignore pattern in the working directory, unless it starts with `~/`, or `//` for the root. */
function pathMatcher(specifier: string, workspace: PathResolver) {
  const [, anchor = "", rest = ""] = /^(\/\/|~\/|\.\/)?(.*)/s.exec(specifier) ?? [];
  const base = workspace.resolve(anchor);
  const pattern = anchor === "//" || anchor === "~/" ? `/${rest}` : rest;
  // Claude Code reads `secrets/**` as a folder of that name at any depth.
  const globs = ignore().add(pattern.replace(/(?<=.)\/\*\*$/, ""));
  return (path: string) => {
    const relative = posix.relative(base, path);
    return ignore.isPathValid(relative) && globs.ignores(relative);
  };
}

/** `*` is any text. At the end, ` *` and `:*` also match nothing at all. */
function wildcard(specifier: string): RegExp {
  const head = specifier.replace(/[ :]\*$/, "");
  const source = head.replace(/[^\w *]/g, "\\$&").replaceAll("*", ".*");
  return new RegExp(`^${source}${head === specifier ? "" : "( .*)?"}$`, "s");
}

function refuse(rule: { text: string } | undefined): void {
  if (rule) throw new Error(`Permission was denied by the rule ${rule.text}.`);
}
