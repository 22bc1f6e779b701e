import type { Command } from "commander";

/** Each asks the CLI for candidates, so a script never goes out of date. With none, files are offered. */
export const SCRIPTS = {
  bash: `_promote() {
  local IFS=$'\\n'
  COMPREPLY=($(promote __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}"))
}
complete -o default -F _promote promote`,
  zsh: `_promote() {
  local -a candidates
  candidates=(\${(f)"$(promote __complete -- "\${(@)words[2,CURRENT]}")"})
  if (( $#candidates )); then compadd -a candidates; else _files; fi
}
compdef _promote promote`,
  fish: `function __promote_candidates
  set -l current (commandline -ct)
  promote __complete -- (commandline -opc)[2..] "$current"
end
complete -c promote -f -n '__promote_candidates | string length -q' -a '(__promote_candidates)'`,
};

/** `words` follow `promote`. The last is the one being typed. */
export function candidatesFor(program: Command, words: string[]): string[] {
  const typed = words.at(-1) ?? "";
  let command = program;
  for (const word of words.slice(0, -1)) {
    command = command.commands.find((child) => child.name() === word) ?? command;
  }
  const help = command.createHelp();
  const options = help.visibleOptions(command);
  const awaited = options.find(
    ({ long, short, required }) => required && [long, short].includes(words.at(-2) ?? ""),
  );
  const positional = [
    ...help.visibleCommands(command).map((child) => child.name()),
    ...command.registeredArguments.flatMap((argument) => argument.argChoices ?? []),
  ];
  const anyWord = typed.startsWith("-") ? options.flatMap(({ long }) => long ?? []) : positional;
  return (awaited ? (awaited.argChoices ?? []) : anyWord).filter((word) => word.startsWith(typed));
}
