import { argumentsOf, names, operandsOf } from "./options.ts";

/** A program that runs the rest of its words as a command. */
interface Wrapper {
  /** The options that take a value. */
  valued?: string;
  /** How many operands of its own come before the command. */
  operands?: number;
  /** The options whose value is a command line. */
  script?: string;
  /** The options with which it runs nothing. */
  inert?: string;
}

const WRAPPERS = new Map<string, Wrapper>(
  Object.entries({
    builtin: {},
    busybox: {},
    chroot: { valued: "--userspec --groups", operands: 1 },
    chrt: { valued: "-D -P -T", operands: 1, inert: "-p --pid" },
    command: { inert: "-v -V" },
    doas: { valued: "-C -u" },
    env: { valued: "-a --argv0 -C --chdir -u --unset", script: "-S --split-string" },
    exec: { valued: "-a" },
    flock: {
      valued: "-E --conflict-exit-code -w --wait --timeout",
      operands: 1,
      script: "-c --command",
    },
    ionice: { valued: "-c --class -n --classdata", inert: "-p --pid" },
    ltrace: { valued: "-a -A -D -e -F -l -n -o --output -p -s -u -x" },
    nice: { valued: "-n --adjustment" },
    nocorrect: {},
    noglob: {},
    nohup: {},
    nsenter: { valued: "-G --setgid -S --setuid -t --target" },
    pkexec: { valued: "-u --user" },
    runuser: { valued: "-g --group -G -s --shell -u --user", script: "-c --command" },
    script: { operands: Number.POSITIVE_INFINITY, script: "-c --command" },
    setsid: {},
    stdbuf: { valued: "-e --error -i --input -o --output" },
    strace: { valued: "-a -b -e -E -I -o --output -O -p -P -s -S -u -U -X" },
    su: { operands: Number.POSITIVE_INFINITY, script: "-c --command" },
    sudo: {
      valued: `-C --close-from -D --chdir -g --group -h --host -p --prompt -R --chroot -r --role
        -T --command-timeout -t --type -U --other-user -u --user`,
      inert: "-l --list",
    },
    taskset: { operands: 1, inert: "-p --pid" },
    time: { valued: "-f --format -o --output" },
    timeout: { valued: "-k --kill-after -s --signal", operands: 1 },
    unshare: { valued: "-G --setgid -R --root -S --setuid -w --wd --map-user --map-group" },
    watch: { valued: "-n --interval -q --equexit" },
    xargs: {
      valued: `-a --arg-file -d --delimiter -E -I -L -n --max-args -P --max-procs -s --max-chars
        --process-slot-var`,
    },
  }),
);

const SHELLS = names("sh ash bash dash ksh zsh");
const SHELL_VALUED = names("-o -O --rcfile --init-file");
const FIND_ACTIONS = names("-exec -execdir -ok -okdir");

/** A command's program, without its folder. */
export function programOf([first = ""]: string[]): string {
  return first.slice(first.lastIndexOf("/") + 1);
}

/** Whether a program is known to run commands that are among its words. */
export function mayWrap(name: string): boolean {
  const program = programOf([name]);
  return program === "find" || WRAPPERS.has(program);
}

/** Where among a command's words are those of the commands that it runs, as `rm x` in `sudo rm x`. */
export function innerCommands(words: string[]): { from: number; to: number }[] {
  if (programOf(words) === "find") return actionsOfFind(words);
  // A variable that we do not know, such as $SUDO, may be empty or a wrapper.
  const from = words[0]?.startsWith("$") && !words[0].includes("/") ? 1 : unwrap(words).from;
  return from !== undefined && from < words.length ? [{ from, to: words.length }] : [];
}

/** The shell code that a command takes in its words, as `eval` and `sh -c` do. */
export function innerScript(words: string[]): string | undefined {
  const program = programOf(words);
  if (program === "eval") return words.slice(words[1] === "--" ? 2 : 1).join(" ");
  if (program === "trap") return operandsOf(words)[0];
  const { from, script } = unwrap(words);
  if (program === "watch" && from) return words.slice(from).join(" ");
  const shell = shellSource(words);
  return shell?.from === "argument" ? shell.operand : script;
}

/** If the command starts a shell, where that takes its commands from, and its first operand. */
export function shellSource(
  words: string[],
): { from: "argument" | "input" | "file"; operand?: string } | undefined {
  if (!SHELLS.includes(programOf(words))) return undefined;
  const options = new Set<string>();
  let operand: string | undefined;
  // A shell's `+o name` takes a value as `-o name` does.
  const dashed = words.map((word) => (word.startsWith("+") ? `-${word.slice(1)}` : word));
  for (const { option, value } of argumentsOf(dashed, SHELL_VALUED)) {
    if (option) options.add(option);
    else {
      operand = value;
      break;
    }
  }
  if (options.has("-c")) return { from: "argument", operand };
  const readsInput = options.has("-s") || operand === undefined || operand === "/dev/stdin";
  return { from: readsInput ? "input" : "file", operand };
}

function unwrap(words: string[]): { from?: number; script?: string } {
  const wrapper = WRAPPERS.get(programOf(words));
  if (!wrapper) return {};
  const [scriptOptions, inert] = [names(wrapper.script), names(wrapper.inert)];
  const valued = [...names(wrapper.valued), ...scriptOptions];
  let operands = wrapper.operands ?? 0;
  for (const { option, value, at } of argumentsOf(words, valued)) {
    if (option === undefined) {
      // `env` and `sudo` take variables before the command.
      if (!/^\w+=/.test(value) && operands-- <= 0) return { from: at };
    } else if (inert.includes(option)) return {};
    else if (scriptOptions.includes(option)) {
      return { script: [value, ...words.slice(at + 1)].join(" ") };
    }
  }
  return {};
}

function actionsOfFind(words: string[]): { from: number; to: number }[] {
  const actions = [];
  let from: number | undefined;
  for (const [at, word] of words.entries()) {
    if (from === undefined) {
      if (FIND_ACTIONS.includes(word)) from = at + 1;
    } else if (word === ";" || (word === "+" && words[at - 1] === "{}")) {
      actions.push({ from, to: at });
      from = undefined;
    }
  }
  return actions;
}
