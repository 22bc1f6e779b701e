import { EXIT, type ReasonTable } from "./define.ts";

export const buildReasons = {
  usage: {
    kind: "refused",
    meaning: "An option or argument is not valid.",
    remedy: "Run the command with --help.",
    exit: EXIT.usage,
  },
  empty_configuration: {
    kind: "refused",
    meaning: "There is no skill, command, agent, instruction file or memory to promote.",
    remedy: "Run promote in your project, or name it with --project. Check CLAUDE_CONFIG_DIR.",
    exit: EXIT.usage,
  },
  unreadable_file: {
    kind: "refused",
    meaning: "A configuration file exists, but cannot be read or parsed.",
    remedy: "Fix the file or its permissions, or leave it behind with --deny.",
    exit: EXIT.usage,
  },
  file_changed: {
    kind: "failed",
    meaning: "A file changed after it was scanned and hashed, so its new bytes were not sent.",
    remedy:
      "Run the command again. If a program keeps writing to the file, leave it behind with --deny.",
  },
  unwritable_file: {
    kind: "failed",
    meaning: "A lockfile or an output file cannot be written.",
    remedy: "Check the path, its permissions and the free disk space.",
  },
  destination_exists: {
    kind: "refused",
    meaning: "The folder to unpack a bundle into already holds something.",
    remedy: "Name a new or empty folder.",
    exit: EXIT.usage,
  },
  unknown_entry: {
    kind: "refused",
    meaning: "The entry names no command or skill that travels.",
    remedy: "Pass --entry the name of a command or skill.",
    exit: EXIT.usage,
  },
  limit_exceeded: {
    kind: "refused",
    meaning: "The bundle is over a limit: 256 MiB and 50,000 files in all, 64 MiB a file.",
    remedy: "Move large data out of your skills, into the sandbox image or a repository.",
    exit: EXIT.usage,
  },
  secret_found: {
    kind: "refused",
    meaning: "A file that would travel holds a credential.",
    remedy:
      "Remove the credential, and rotate it if the file was ever shared. If it is none, pass its fingerprint to --accept-secret.",
    exit: EXIT.secret,
  },
  cannot_travel: {
    kind: "refused",
    meaning:
      "A hook or a server needs this machine (a path, a login, Docker or localhost), or is not valid.",
    remedy: "Change it as the message says, or leave it behind with the --deny that it gives.",
    exit: EXIT.usage,
  },
  plugin_unpinnable: {
    kind: "refused",
    meaning: "The project's settings enable a plugin that no git commit holds in full.",
    remedy:
      "Use a marketplace and a source in git, or copy the plugin into a directory marketplace in the repository.",
    exit: EXIT.usage,
  },
  plugin_unreachable: {
    kind: "unreachable",
    meaning: "A pinned plugin is not in this machine's cache, and git cannot fetch it.",
    remedy: "Check the network, and that `git ls-remote` can read that address without asking.",
  },
  plugin_gone: {
    kind: "refused",
    meaning: "A plugin's repository lacks the commit, as after a force-push, or the branch or tag.",
    remedy:
      "Have its owner restore that, correct the source's ref, or pin the newest: promote build --update-plugin NAME",
    exit: EXIT.drift,
  },
  plugin_mismatch: {
    kind: "refused",
    meaning:
      "The pinned commit of a plugin does not give the pinned hash: the lockfile was edited.",
    remedy: "Restore the lockfile from git, or pin the newest: promote build --update-plugin NAME",
    exit: EXIT.drift,
  },
  invalid_lockfile: {
    kind: "refused",
    meaning: "The lockfile cannot be parsed, or a newer promote wrote it.",
    remedy: "Restore it from git, upgrade promote, or delete it and run `promote build`.",
    exit: EXIT.usage,
  },
  warnings_block: {
    kind: "refused",
    meaning: "The build is strict, and preflight has warnings.",
    remedy: "Fix what they name, deny it, or pass --no-strict.",
    exit: EXIT.usage,
  },
  lockfile_missing: {
    kind: "refused",
    meaning: "The command compares with the lockfile, and the project has none.",
    remedy: "Run `promote build`, and commit the lockfile.",
    exit: EXIT.drift,
  },
  drift: {
    kind: "refused",
    meaning: "The configuration on this machine is not the one that the lockfile describes.",
    remedy: "Run `promote build` and commit the lockfile. For CI, build it with --scope project.",
    exit: EXIT.drift,
  },
  unknown_pool: {
    kind: "refused",
    meaning: "No pod in the namespace belongs to the pool.",
    remedy: "Check --pool and the namespace, or scale the pool up. --no-wait pushes all the same.",
    exit: EXIT.usage,
  },
  pool_unfit: {
    kind: "refused",
    meaning: "The pool lacks Claude Code, a program or a variable that the bundle needs.",
    remedy: "Give it to the pool, or leave behind what needs it. The push prints both ways.",
    exit: EXIT.usage,
  },
  personal_files_declined: {
    kind: "stopped",
    meaning: "You chose not to send your personal files.",
    remedy: "Use --scope project, --no-memory or --deny to leave them out.",
  },
  personal_files_of_another: {
    kind: "refused",
    meaning: "The resource holds personal files that someone else pushed, and would lose them.",
    remedy: "Push under another --name, or replace it with --take-over.",
  },
} satisfies ReasonTable;
