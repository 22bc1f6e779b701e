import { EXIT, type ReasonTable } from "./define.ts";

export const buildReasons = {
  usage: {
    meaning: "An option or argument is not valid.",
    remedy: "Run the command with --help.",
    exit: EXIT.usage,
  },
  empty_configuration: {
    meaning: "There is no skill, command, agent, instruction file or memory to promote.",
    remedy: "Run promote in your project, or name it with --project. Check CLAUDE_CONFIG_DIR.",
    exit: EXIT.usage,
  },
  unreadable_file: {
    meaning: "A configuration file exists, but cannot be read or parsed.",
    remedy: "Fix the file or its permissions.",
    exit: EXIT.usage,
  },
  unwritable_file: {
    meaning: "A lockfile or an output file cannot be written.",
    remedy: "Check the path, its permissions and the free disk space.",
  },
  destination_exists: {
    meaning: "The folder to unpack a bundle into already holds something.",
    remedy: "Name a new or empty folder.",
    exit: EXIT.usage,
  },
  unknown_entry: {
    meaning: "The entry names no command or skill that travels.",
    remedy: "Pass --entry the name of a command or skill.",
    exit: EXIT.usage,
  },
  limit_exceeded: {
    meaning: "The bundle is over a limit: 256 MiB and 50,000 files in all, 64 MiB a file.",
    remedy: "Move large data out of your skills, into the sandbox image or a repository.",
    exit: EXIT.usage,
  },
  secret_found: {
    meaning: "A file that would travel holds a credential.",
    remedy: "Remove the credential from the file, and rotate it if the file was ever shared.",
    exit: EXIT.secret,
  },
  invalid_lockfile: {
    meaning: "The lockfile cannot be parsed, or a newer promote wrote it.",
    remedy: "Restore it from git, upgrade promote, or delete it and run `promote build`.",
    exit: EXIT.usage,
  },
  shadowed: {
    meaning: "Claude Code loads another skill, command or agent of the same name instead.",
    remedy: "Rename or remove one of the two.",
  },
  local_debris: {
    meaning: "Version control data, installed packages, caches and .env files stay behind.",
    remedy: "Put packages in the sandbox image, and credentials in the pool's values.",
  },
  unsafe_path: {
    meaning: "A link is broken or leaves its folder, or a name cannot be stored in a bundle.",
    remedy: "Copy the file into the folder, or rename it.",
  },
} satisfies ReasonTable;
