import { argumentsOf, names } from "./options.ts";
import { innerCommands, programOf } from "./wrappers.ts";

/** A program whose first operand is a script. */
interface Interpreter {
  /** The options that take a value. */
  valued?: string;
  /** The options with which its operands are data. */
  inline?: string;
  /** The words that come before the script, as `run` does in `uv run x.py`. */
  verbs?: string;
  /** Set if the operand may also be another program, as in `npx tsx x.ts`. */
  launches?: boolean;
}

const shell = { valued: "-o -O --rcfile --init-file", inline: "-c -s" };
const node = {
  valued: "-r --require --import --loader --env-file --tsconfig",
  inline: "-e --eval -p --print --test --check",
};
const runner = { verbs: "run", launches: true };

const INTERPRETERS = new Map<string, Interpreter>(
  Object.entries({
    ...Object.fromEntries(names("sh ash bash dash ksh zsh fish").map((name) => [name, shell])),
    ...Object.fromEntries(names("node tsx ts-node zx").map((name) => [name, node])),
    ".": {},
    source: {},
    bun: { ...node, verbs: "run" },
    bundle: { verbs: "exec", launches: true },
    bunx: { launches: true },
    deno: { valued: "-c --config --import-map", verbs: "run" },
    go: { verbs: "run" },
    npx: { valued: "-p --package", inline: "-c --call", launches: true },
    perl: { valued: "-I", inline: "-e -E" },
    php: { valued: "-c -d", inline: "-r -l" },
    pipenv: runner,
    pipx: runner,
    pnpm: { verbs: "exec dlx", launches: true },
    poetry: runner,
    pwsh: { inline: "-c" },
    python: { valued: "-W -X", inline: "-c -m" },
    ruby: { valued: "-I -r", inline: "-e" },
    uv: {
      ...runner,
      valued: `--with --with-requirements --with-editable -p --python --project --env-file --extra
        --group --directory`,
      inline: "-m --module",
    },
    yarn: { verbs: "exec dlx run", launches: true },
  }),
);

const SCRIPT = /\/|\.(sh|bash|zsh|py|[cm]?[jt]s|rb|pl|php|ps1|go)$/;
const MAX_LAYERS = 8;

/** Where among a command's words are the files that it runs: programs by their path, and scripts. */
export function scriptsAmong(words: string[], layer = 0): number[] {
  if (layer > MAX_LAYERS || words.length === 0) return [];
  const within = (from: number, to?: number) =>
    scriptsAmong(words.slice(from, to), layer + 1).map((index) => from + index);
  const own = words[0]?.includes("/") ? [0] : [];
  const interpreter = INTERPRETERS.get(programOf(words).replace(/(?<=^python)[\d.]+$/, ""));
  if (!interpreter)
    return [...own, ...innerCommands(words).flatMap(({ from, to }) => within(from, to))];
  const operand = firstOperand(words, interpreter);
  if (operand === undefined) return own;
  const word = words[operand] ?? "";
  // A package's name, such as @scope/tool, has a slash too.
  if (SCRIPT.test(word) && !word.startsWith("@")) return [...own, operand];
  if (interpreter.launches) return [...own, ...within(operand).filter((at) => at !== operand)];
  return interpreter.verbs ? own : [...own, operand];
}

function firstOperand(words: string[], { valued, inline, verbs }: Interpreter): number | undefined {
  for (const { option, value, at } of argumentsOf(words, names(valued))) {
    if (option !== undefined && names(inline).includes(option)) return undefined;
    if (option === undefined && !names(verbs).includes(value)) return at;
  }
  return undefined;
}
