import { type Argument, argumentsOf, names, operandsOf } from "./options.ts";
import { programOf } from "./wrappers.ts";

export interface FileUse {
  access: "Read" | "Edit";
  path: string;
}

/** Programs whose operands are files that they show, or show something of. */
const READERS = names(`. base32 base64 cat cd cmp column comm cut diff expand file fmt fold head
  hexdump join less ls md5sum more nl numfmt od paste pr pushd rev sha1sum sha256sum sha512sum sort
  source stat strings tac tail tr tsort unexpand uniq wc xxd`);
const WRITERS = names("mkdir mv rm rmdir shred tee touch truncate unlink");
const TARGET_FOLDER = names("-t --target-directory");

const GREP = `-A -B -C -d -D -m --after-context --before-context --context --exclude --exclude-dir
  --include --max-count`;
/** Programs whose first operand is a pattern or a program, with their options that take a value. */
const PATTERN_FIRST = new Map(
  Object.entries({
    awk: "-F -v",
    egrep: GREP,
    fgrep: GREP,
    gawk: "-F -v",
    grep: GREP,
    jq: "--indent",
    rg: `${GREP} -g --glob --iglob -j -M -r --replace -t --type -T --type-not`,
    sed: "-l",
  }),
);
/** With one of these options, there is no such first operand. */
const PATTERN = names("-e --regexp --expression");
const PATTERN_FILE = names("-f --file --from-file");

/** The files that a command's words name, as far as that can be told without running it. */
export function filesOf(words: string[]): FileUse[] {
  const program = programOf(words);
  if (PATTERN_FIRST.has(program)) return filesAfterPattern(words);
  if (program === "git") return filesOfGit(words);
  if (program === "cp") return filesOfCopy(words);
  if (program === "dd") return filesOfDd(words);
  if (program === "find") {
    const rest = words.slice(1).filter((word) => !["-H", "-L", "-P"].includes(word));
    const end = rest.findIndex((word) => /^[-(!]/.test(word));
    return uses("Read", end === -1 ? rest : rest.slice(0, end));
  }
  if (WRITERS.includes(program)) {
    const target = valuesOf([...argumentsOf(words, TARGET_FOLDER)], TARGET_FOLDER);
    return uses("Edit", [...operandsOf(words), ...target]);
  }
  return READERS.includes(program) ? uses("Read", operandsOf(words)) : [];
}

/** A git command's words from its subcommand on. */
export function gitSubcommand(words: string[]): string[] {
  const valued = names("-c -C --git-dir --work-tree");
  const subcommand = [...argumentsOf(words, valued)].find(({ option }) => !option);
  return subcommand ? words.slice(subcommand.at) : [];
}

function filesAfterPattern(words: string[]): FileUse[] {
  const program = programOf(words);
  // The -e of jq sets its exit code.
  const patternOptions = program === "jq" ? PATTERN_FILE : [...PATTERN, ...PATTERN_FILE];
  const valued = [...names(PATTERN_FIRST.get(program)), ...patternOptions];
  const args = [...argumentsOf(words, valued)];
  const files = operandsOf(words, valued).slice(valuesOf(args, patternOptions).length > 0 ? 0 : 1);
  const inPlace = program === "sed" && valuesOf(args, ["-i", "--in-place"]).length > 0;
  return [...uses(inPlace ? "Edit" : "Read", files), ...uses("Read", valuesOf(args, PATTERN_FILE))];
}

function filesOfGit(words: string[]): FileUse[] {
  const subcommand = gitSubcommand(words);
  return subcommand[0] === "diff" || subcommand[0] === "grep" ? filesOf(subcommand) : [];
}

function filesOfCopy(words: string[]): FileUse[] {
  const operands = operandsOf(words, TARGET_FOLDER);
  const target = valuesOf([...argumentsOf(words, TARGET_FOLDER)], TARGET_FOLDER);
  return [
    ...uses("Read", operands),
    ...uses("Edit", target.length > 0 ? target : operands.slice(-1)),
  ];
}

function filesOfDd(words: string[]): FileUse[] {
  const given = (key: string) =>
    words.filter((word) => word.startsWith(key)).map((word) => word.slice(key.length));
  return [...uses("Read", given("if=")), ...uses("Edit", given("of="))];
}

function valuesOf(args: Argument[], options: string[]): string[] {
  return args.filter(({ option }) => option && options.includes(option)).map(({ value }) => value);
}

function uses(access: FileUse["access"], paths: string[]): FileUse[] {
  return paths.map((path) => ({ access, path }));
}
