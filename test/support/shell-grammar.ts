import * as fc from "fast-check";
import { shellQuote } from "../../core/shell-quote.ts";

/** Puts a script at one position of the grammar. `depth` keeps the names of nested ones apart. */
type Position = (script: string, depth: number) => string;

const backticks = (script: string) => `\`${script.replace(/[\\`$]/g, "\\$&")}\n\``;
const captured = (script: string) => `$( ${script}\n)`;
/** A `#` stands for the substitution. */
const inWord = (template: string) => (script: string) =>
  template.replace("#", () => captured(script));

/** Wherever bash runs a command. */
export const POSITIONS: Record<string, Position> = {
  "after ;": (s) => `true; ${s}`,
  "after &&": (s) => `true && ${s}`,
  "after ||": (s) => `false || ${s}`,
  "after |": (s) => `true | ${s}`,
  "after |&": (s) => `true |& ${s}`,
  "after a comment": (s) => `# we don't\n${s}`,
  "after an ANSI-C quote": (s) => `echo $'it\\'s'; ${s}`,
  "after a here-document": (s, n) => `cat <<E${n}\nit's\nE${n}\n${s}`,
  "after a continued line": (s) => `true && \\\n${s}`,
  "in the background": (s) => `{ ${s}\n} & wait`,
  negated: (s) => `! { ${s}\n}`,
  timed: (s) => `time { ${s}\n}`,
  subshell: (s) => `( ${s}\n)`,
  "redirected group": (s) => `{ ${s}\n} 2>/dev/null`,
  "if's test": (s) => `if ${s}\nthen :; fi`,
  "if's body": (s) => `if true; then ${s}\nfi`,
  "elif's test": (s) => `if false; then :; elif ${s}\nthen :; fi`,
  else: (s) => `if false; then :; else ${s}\nfi`,
  "while's test": (s) => `while ${s}\nfalse; do :; done`,
  "until's body": (s) => `until false; do ${s}\nbreak; done`,
  "for's body": (s) => `for i in 1; do ${s}\ndone`,
  "arithmetic for's body": (s, n) => `for ((i${n} = 0; i${n} < 1; i${n}++)); do ${s}\ndone`,
  "select's body": (s) => `select i in a; do ${s}\nbreak; done <<<1`,
  "case's body": (s) => `case a in (a) ${s}\n;; esac`,
  "case's fall-through": (s) => `case a in (a) : ;& (b) ${s}\n;; esac`,
  function: (s, n) => `f${n}() { ${s}\n}; f${n}`,
  "function keyword": (s, n) => `function f${n} { ${s}\n}; f${n}`,
  coprocess: (s) => `coproc { ${s}\n}; wait`,
  backticks: (s) => `echo ${backticks(s)}`,
  "backticks in double quotes": (s) => `echo "${backticks(s).replaceAll('"', '\\"')}"`,
  "process substitution": (s) => `cat <( ${s}\n)`,
  "here-document": (s, n) => `cat <<E${n}\n'${captured(s)}'\nE${n}`,
  "indented here-document": (s, n) => `cat <<-E${n}\n\t${captured(s)}\n\tE${n}`,
  argument: inWord("echo #"),
  "double quotes": inWord('echo "a # b"'),
  "locale quotes": inWord('echo $"#"'),
  assignment: inWord("x=#"),
  "assignment before a command": inWord("x=# true"),
  export: inWord("export x=#"),
  array: inWord("x=(a #)"),
  subscript: inWord("x[0#]=a"),
  "here-string": inWord("cat <<<#"),
  redirection: inWord("true >/dev/null#"),
  "for's list": inWord("for i in #; do :; done"),
  "case's word": inWord("case # in (a) ;; esac"),
  "case's pattern": inWord("case a in (#) ;; esac"),
  "[[ ]]": inWord("[[ -n # ]]"),
  "[[ =~ ]]": inWord("[[ a =~ # ]]"),
  "(( ))": inWord("(( 1 + 0# ))"),
  "$(( ))": inWord("echo $(( 1 + 0# ))"),
  default: inWord(`echo \${unset:-#}`),
  "quoted default": inWord(`echo "\${unset:-#}"`),
  replacement: inWord(`echo \${PWD/?/#}`),
  slice: inWord(`echo \${PWD:0#}`),
  braces: inWord("echo {a,#}"),
  eval: (s) => `eval ${shellQuote(s)}`,
  "bash -c": (s) => `bash -ec ${shellQuote(`set +e; ${s}`)}`,
  "bash's input": (s, n) => `bash <<'E${n}'\n${s}\nE${n}`,
  trap: (s) => `(trap ${shellQuote(s)} EXIT)`,
};

/** Wherever the same text is only text. */
export const INERT: Record<string, (command: string) => string> = {
  "an argument": (c) => `echo ${c}`,
  "single quotes": (c) => `echo '$(${c})'`,
  "double quotes": (c) => `echo "a; ${c}"`,
  "ANSI-C quotes": (c) => `echo $'\\'; ${c}'`,
  "an escaped substitution": (c) => `echo "\\$(${c})"`,
  "a comment": (c) => `true # ; ${c}`,
  "a here-document": (c) => `cat <<END\n${c}\nEND`,
  "a quoted here-document": (c) => `cat <<'END'\n$(${c})\nEND`,
  "an array": (c) => `x=(${c})`,
  "a look-up": (c) => `command -v ${c}`,
  "a wrapped command's argument": (c) => `timeout -s KILL 5 echo ${c}`,
};

/** Ways to write a call of the program `marker`. A `#` stands for its argument. */
export const CALLS = [
  "marker #",
  "\\marker #",
  "m'ark'\"er\" #",
  "$'\\155arker' #",
  "./bin/marker #",
  "{marker,#}",
  "name=marker; $name #",
  "A=1 marker #",
  "2>/dev/null marker #",
  "command -p env bin/marker #",
  "env -u X A=1 marker #",
  "env --unset X marker #",
  "env -S 'marker #'",
  "(exec -a other marker #)",
  "nice -n 5 marker #",
  "nohup marker # >/dev/null",
  "setsid -w marker #",
  "stdbuf -o L marker #",
  "timeout -s KILL 5 marker #",
  "timeout --kill-after 1 --signal=KILL 5s nice -5 marker #",
  "flock -s -w 5 bin marker #",
  "echo a | xargs -n 1 marker #",
  "echo a | xargs -rI {} marker # {}",
  "find bin -maxdepth 0 -exec marker # \\;",
];

/** A program that notes its first argument in the file `ran`, beside its own folder. */
export const MARKER_PROGRAM = '#!/bin/sh\necho "$1" >>"$(dirname "$0")/../ran"\n';

export interface ShellCase {
  /** The marker's argument. */
  id: string;
  script: string;
  /** Its call or its inert place, then the positions around that, innermost first. */
  path: string[];
  runsMarker: boolean;
  isNested: boolean;
}

/** Each position, call and inert place once, then `count` seeded nestings of them. */
export async function shellCases(count: number): Promise<ShellCase[]> {
  const positions = Object.keys(POSITIONS);
  const cores = [...CALLS, ...Object.keys(INERT)];
  const nestings = fc.tuple(
    fc.constantFrom(...cores),
    fc.array(fc.constantFrom(...positions), { minLength: 1, maxLength: 3 }),
  );
  const paths = [
    ...cores.map((core) => [core]),
    ...positions.map((position) => [CALLS[0], position]),
    ...(await fc.sample(nestings, { numRuns: count, unbiased: true })).map((path) => path.flat()),
  ];
  return paths.map((path, at) => {
    const [core, ...around] = path;
    const id = `case${at}`;
    const inner = INERT[core]?.(`marker ${id}`) ?? core.replace("#", id);
    // What a script prints would become a number or a file's name in the one around it.
    const quiet = (text: string) => (text === `marker ${id}` ? text : `{ ${text}\n} >/dev/null`);
    const script = around.reduce(
      (text, position, depth) => POSITIONS[position](quiet(text), depth),
      inner,
    );
    return { id, script, path, runsMarker: !INERT[core], isNested: at >= paths.length - count };
  });
}

/** Commands that print `<`, the text in the place of `#`, and `>`. */
export const QUOTING_CONTEXTS: Record<string, string> = {
  bare: "printf '<%s>' #",
  "part of a word": "printf %s '<'#'>'",
  "double quotes": 'printf %s "<#>"',
  "single quotes": "printf %s '<#>'",
  "ANSI-C quotes": "printf %s $'\\x3c#\\x3e'",
  "after an ANSI-C quote": ": $'it\\'s'; printf %s \"<#>\"",
  "after a comment": ': COMMENT we don\'t want merges\nprintf %s "<#>"',
  "after a here-document": ": <<END\nit's\nEND\nprintf %s '<#>'",
  "after a case": "printf %s \"$(case a in a) printf %s '<#>' ;; esac)\"",
  "here-document": "cat <<END\n<#>\nEND",
  "quotes in a here-document": "cat <<END | sed '1d; $d'\n'\n<#>\n'\nEND",
  "quoted here-document": "cat <<'END' | sed 1d\n$(exit) \\\n<#>\nEND",
  "indented quoted here-document": 'cat <<-"THE END"\n\t<#>\n\tTHE END',
  "substitution in a here-document": "cat <<END\n$(printf %s '<#>')\nEND",
  "here-string": "cat <<<'<'#'>'",
  backticks: "x=`printf %s '<#>'`; printf %s \"$x\"",
  assignment: 'x=#; printf %s "<$x>"',
  export: 'export x=#; printf %s "<$x>"',
  array: `x=(#); printf %s "<\${x[0]}>"`,
  default: `printf '<%s>' \${unset:-#}`,
  "quoted default": `printf %s "<\${unset:-#}>"`,
  "for's list": 'for x in #; do printf %s "<$x>"; done',
  "[[ ]]": `[[ # =~ ^(.*)$ ]] && printf %s "<\${BASH_REMATCH[1]}>"`,
  braces: "printf '<%s>%.0s' {#,b}",
};

/** Wherever a command's output gets through as it is. */
const SURROUNDINGS: ((script: string) => string)[] = [
  (s) => s,
  (s) => `( ${s}\n)`,
  (s) => `if true; then ${s}\nfi`,
  (s) => `show() { ${s}\n}; show`,
  (s) => `printf %s "$( ${s}\n)"`,
  (s) => `cat <( ${s}\n)`,
];

/** A command with a placeholder for the first argument in the given context, somewhere in a script. */
export function commandWithPlaceholder(context: string): fc.Arbitrary<string> {
  return fc
    .tuple(
      fc.constantFrom("$0", "$ARGUMENTS[0]", "$one"),
      fc.array(fc.constantFrom(...SURROUNDINGS), { maxLength: 2 }),
    )
    .map(([placeholder, surroundings]) =>
      surroundings.reduce(
        (script, surround) => surround(script),
        QUOTING_CONTEXTS[context].replace("#", () => placeholder).replace("COMMENT", "#"),
      ),
    );
}
