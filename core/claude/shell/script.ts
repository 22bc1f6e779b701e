import { posix } from "node:path";
import type { Command, For, Redirect, Select, SyntaxNode } from "unbash";
import { Expander } from "./expander.ts";
import { type FileUse, filesOf } from "./files.ts";
import { operandsOf } from "./options.ts";
import { type Place, UnreadableShell, walkShell } from "./syntax.ts";
import { innerCommands, innerScript, programOf, shellSource } from "./wrappers.ts";

/** How many scripts may lie within each other, as in `sh -c "eval …"`. */
const MAX_INNER_SCRIPTS = 8;
/** Each `cd` that may not run doubles the folders that the shell may be in. */
const MAX_FOLDERS = 8;
/** Matching a path takes time for each folder above it. */
const MAX_PATH_DEPTH = 100;
const MAX_FOLDERS_IN_ALL_PATHS = 30_000;

export interface ReadCommand {
  words: string[];
  /** Whether a variable is expanded anywhere in it. */
  usesVariable: boolean;
}

/** What a script's text says that it may do, in any of its branches and functions. */
export interface ScriptReading {
  /** Its simple commands, expanded. `sudo rm x` gives both that and `rm x`. */
  commands: ReadCommand[];
  /** The same as lines of text: as written, without their quotes, and expanded. */
  spellings: Set<string>;
  /** The whole script, its pipelines and its commands as written, with their operators. */
  passages: Set<string>;
  /** A path starts with `/` or `~`. */
  files: FileUse[];
}

/** Reads a script that starts in `cwd`, an absolute path. Throws UnreadableShell. */
export function readScript(
  script: string,
  cwd: string,
  variables: Record<string, string> = {},
): ScriptReading {
  const reader = new ScriptReader(cwd, variables);
  reader.read(script);
  return reader.reading;
}

class ScriptReader {
  readonly reading: ScriptReading = {
    commands: [],
    spellings: new Set(),
    passages: new Set(),
    files: [],
  };
  readonly #cwd: string;
  readonly #expander: Expander;
  #formerFolders: string[] = [];
  #innerScripts = 0;
  #variablesSeen = 0;
  #foldersInPaths = 0;

  constructor(cwd: string, variables: Record<string, string>) {
    this.#cwd = cwd;
    this.#expander = new Expander({ ...variables, HOME: "~", PWD: cwd, CLAUDE_PROJECT_DIR: cwd });
  }

  read(script: string): void {
    this.reading.passages.add(script.trim());
    walkShell(script, (node, place) => this.#visit(node, place));
  }

  /** The folders that the shell may be in by now. */
  get #folders(): string[] {
    return this.#expander.variables.get("PWD") ?? [];
  }

  set #folders(folders: string[]) {
    this.#expander.variables.set("PWD", [...new Set(folders)].slice(0, MAX_FOLDERS));
  }

  #visit(node: SyntaxNode, place: Place): void {
    const before = this.#folders;
    if (node.type === "Command" || node.type === "Pipeline") {
      this.reading.passages.add(place.source.slice(node.pos, node.end));
    }
    this.#enter(node, place);
    if (isSubshell(node, place.ancestors.at(-1))) this.#folders = before;
    else if (mayNotRun(node, place.ancestors.at(-1))) this.#folders = [...before, ...this.#folders];
  }

  #enter(node: SyntaxNode, { descend }: Place): void {
    const variablesBefore = this.#variablesSeen;
    let afterFirst: string[] | undefined;
    descend((child) => {
      afterFirst ??= this.#folders;
      if (isLoop(node) && child === node.wordlist?.at(-1)) this.#startLoop(node);
    });
    if (node.type === "Command") this.#command(node, this.#variablesSeen > variablesBefore);
    if (node.type === "Redirect") this.#redirect(node);
    if (node.type === "Assignment") this.#expander.assign(node);
    // Of `a && b`, only `a` is sure to run.
    if (node.type === "AndOr") this.#folders = [...(afterFirst ?? []), ...this.#folders];
    if (node.type === "SimpleExpansion" || node.type === "ParameterExpansion")
      this.#variablesSeen++;
  }

  #startLoop({ name, wordlist = [] }: For | Select): void {
    this.#expander.variables.set(name.value, [...new Set(this.#expander.expand(wordlist).flat())]);
  }

  #command(node: Command, usesVariable: boolean): void {
    const args = node.name ? [node.name, ...node.args] : [];
    const assignments = node.prefix.filter((each) => each.type === "Assignment");
    const written = args.map(({ text }) => text);
    const unquoted = args.map((arg) => (arg.type === "Word" ? arg.value : arg.text));
    this.#spell([...assignments.map(({ text }) => text), ...written]);
    for (const words of [written, unquoted].flatMap((each) => this.#layers(each)))
      this.#spell(words);

    const commands = this.#expander.expand(args).flatMap((words) => this.#layers(words));
    for (const words of commands) {
      this.#spell(words);
      this.reading.commands.push({ words, usesVariable });
      for (const { access, path } of filesOf(words)) this.#useFile(access, path);
      const script = shellSource(words)?.from === "input" ? inputOf(node) : innerScript(words);
      if (script) this.#readInner(script, programOf(words) === "eval");
    }
    const destinations = commands.flatMap((words) => this.#destinations(words));
    if (destinations.length === 0) return;
    this.#formerFolders = this.#folders;
    this.#folders = destinations;
  }

  /** A command, and those that it wraps. */
  #layers(words: string[]): string[][] {
    const layers = words.length > 0 ? [words] : [];
    for (const layer of layers) {
      for (const { from, to } of innerCommands(layer)) {
        const inner = layer.slice(from, to);
        this.#expander.spend(inner);
        layers.push(inner);
      }
    }
    return layers;
  }

  #spell(words: string[]): void {
    if (words.length === 0) return;
    this.reading.spellings.add(words.join(" "));
    this.reading.spellings.add([programOf(words), ...words.slice(1)].join(" "));
  }

  #readInner(script: string, inSameShell: boolean): void {
    if (++this.#innerScripts > MAX_INNER_SCRIPTS) throw new UnreadableShell("is nested too deeply");
    this.#expander.spend([script]);
    const before = this.#folders;
    this.read(script);
    if (!inSameShell) this.#folders = before;
    this.#innerScripts--;
  }

  #redirect({ operator, target }: Redirect): void {
    for (const path of this.#expander.expand(target ? [target] : []).flat()) {
      const isDescriptor = operator.endsWith("&") && /^(\d+-?|-)$/.test(path);
      if (!isDescriptor) this.#useFile(operator === "<" ? "Read" : "Edit", path);
    }
  }

  #useFile(access: FileUse["access"], written: string): void {
    for (const path of this.#resolve(written)) this.reading.files.push({ access, path });
  }

  /** Where a command takes the shell, if anywhere. */
  #destinations(words: string[]): string[] {
    const [program = ""] = words;
    if (!["cd", "pushd", "popd"].includes(program)) return [];
    if (program === "popd" || words.includes("-")) return [this.#cwd, ...this.#formerFolders];
    const [target = "~"] = operandsOf(words);
    // A folder that only running the command would tell is taken for the working directory.
    return /[$`*]/.test(target) ? [this.#cwd] : this.#resolve(target);
  }

  #resolve(path: string): string[] {
    const isAbsolute = path.startsWith("/") || path === "~" || path.startsWith("~/");
    const paths = isAbsolute ? [path] : this.#folders.map((folder) => `${folder}/${path}`);
    this.#expander.spend(paths);
    for (const each of paths) {
      const depth = posix.normalize(each).split("/").length;
      this.#foldersInPaths += depth;
      if (depth > MAX_PATH_DEPTH || this.#foldersInPaths > MAX_FOLDERS_IN_ALL_PATHS) {
        throw new UnreadableShell("names too many paths, or one that is too deep");
      }
    }
    return paths;
  }
}

function isLoop(node: SyntaxNode): node is For | Select {
  return node.type === "For" || node.type === "Select";
}

/** Whether a `cd` in the node ends with it. */
function isSubshell(node: SyntaxNode, parent: SyntaxNode | undefined): boolean {
  if (parent?.type === "Pipeline") return parent.commands.length > 1;
  if (node.type === "Script") return parent !== undefined;
  if (node.type === "Statement") return node.background === true;
  return node.type === "Subshell" || node.type === "Coproc";
}

function mayNotRun(node: SyntaxNode, parent: SyntaxNode | undefined): boolean {
  if (node.type === "CompoundList") return parent?.type !== "BraceGroup";
  return node.type === "Function";
}

/** The text of a command's here-document or here-string. */
function inputOf({ redirects }: Command): string | undefined {
  const input = redirects.findLast(({ type }) => type !== "Redirect");
  if (input?.type !== "HereDoc") return input?.target?.value;
  const { parts, text } = input.body;
  return parts?.map((part) => (part.type === "Literal" ? part.value : part.text)).join("") ?? text;
}
