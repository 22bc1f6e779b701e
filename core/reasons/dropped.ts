import type { ReasonTable } from "./define.ts";

export const dropReasons = {
  no_harness_equivalent: {
    kind: "finding",
    meaning: "The skill needs Claude Code's own interface, or tools that only its apps have.",
    remedy: "If it is your own and works in a sandbox, rename its folder.",
  },
  user_denied: {
    kind: "finding",
    meaning: "A promote.deny file, --deny or --no-memory keeps it back.",
    remedy: "Remove the pattern, or pass --forget deny or --memory.",
  },
  hidden_from_leaves: {
    kind: "finding",
    meaning: "Something names or links to a file of .claude/evals, which no leaf may read.",
    remedy: "If leaves need the file, move it out of that folder.",
  },
  shadowed: {
    kind: "finding",
    meaning: "Claude Code loads another of the same name, or the same file under another name.",
    remedy: "Rename or remove one of the two.",
  },
  hook: {
    kind: "finding",
    meaning: "The build has --runtime pi, and hooks run only on Claude Code.",
    remedy: "Pass --forget runtime, or make the step part of a skill.",
  },
  only_notifies: {
    kind: "finding",
    meaning: "All that the hook does is to play a sound or show a notice, and nobody is in a pod.",
    remedy: "To hear from a leaf, have the hook post to a service.",
  },
  mcp_server: {
    kind: "finding",
    meaning: "The build has --runtime pi, and MCP servers run only on Claude Code.",
    remedy: "Pass --forget runtime, or put a command-line client in the sandbox image.",
  },
  output_style: {
    kind: "finding",
    meaning: "The settings or a plugin have an output style, and the bundle runs on Pi.",
    remedy: "Pass --runtime claude, or give its instructions to --append-system-prompt.",
  },
  needs_claude_code: {
    kind: "finding",
    meaning:
      "Only Claude Code itself honours this setting, field or component, and the bundle runs on Pi.",
    remedy: "Pass --runtime claude. On Pi, choose a model with `promote run --model`.",
  },
  pool_decides: {
    kind: "finding",
    meaning: "It sets up this machine's provider or network, and the cluster has its own.",
    remedy: "Set models, proxies and egress in the chart's values.",
  },
  not_enforced: {
    kind: "finding",
    meaning:
      "Claude Code's sandbox limits what it does here, and does not limit a leaf. On Pi, nor does the mode dontAsk.",
    remedy:
      "Forbid calls with permissions.deny, and limit egress and credentials in the pool's values.",
  },
  laptop_only: {
    kind: "finding",
    meaning: "The setting or variable is about this machine's folders, programs or logins.",
    remedy: "Use a path relative to the project, or set the variable in the pool's values.",
  },
  pool_variable: {
    kind: "finding",
    meaning:
      "The variable's value could be a credential, so only its name travels, and the pool must set it.",
    remedy: "Set it under `env` or `envFrom` in the pool's values, or pass --deny env/NAME.",
  },
  unknown_key: {
    kind: "finding",
    meaning:
      "A setting or field is misspelled, meant for another program, or newer than this release.",
    remedy: "If Claude Code is meant to read it, check its spelling in docs/features.md.",
  },
  bad_value: {
    kind: "finding",
    meaning: "A setting, variable or field has a name or a value that a leaf cannot use.",
    remedy:
      "effort is low, medium, high or xhigh, or max in frontmatter. maxTurns is a whole number. memory is user, project or local. A variable holds text.",
  },
  whole_folder: {
    kind: "finding",
    meaning:
      "A command, agent or skill names a folder under .claude, which may hold records of past work.",
    remedy: "Name the files that it needs, or move them into its skill's folder or .claude/docs.",
  },
  not_searched: {
    kind: "finding",
    meaning: "The project has too many folders to search them all for instructions and skills.",
    remedy: "Make it a git repository that ignores what is generated, or pass --project.",
  },
  submodule: {
    kind: "finding",
    meaning:
      "A submodule has instructions or skills of its own, and a leaf's checkout does not fetch it.",
    remedy:
      "If a leaf needs them, @import the file from CLAUDE.md, or link the skill into .claude/skills.",
  },
  managed_policy: {
    kind: "finding",
    meaning:
      "Your organization installed it for Claude Code on this machine, and of it only what forbids travels.",
    remedy: "Copy what a leaf needs into the project. Enforce limits in the pool.",
  },
  not_loaded: {
    kind: "finding",
    meaning: "Claude Code does not load it either: it is misplaced, incomplete or turned off.",
    remedy: "A skill is skills/NAME/SKILL.md. An agent needs a name and a description.",
  },
  plugin_unavailable: {
    kind: "finding",
    meaning: "The settings enable a plugin that Claude Code cannot load.",
    remedy: "Install it again with /plugin, or turn it off.",
  },
  external_import: {
    kind: "finding",
    meaning:
      "A project's instructions import a file outside it, which Claude Code skips unapproved.",
    remedy: "Move the file into the project, or approve the import in Claude Code.",
  },
  outside_repository: {
    kind: "finding",
    meaning: "The scope is project, and this is not in the repository.",
    remedy: "Copy it into the repository, or use --scope all.",
  },
  local_debris: {
    kind: "finding",
    meaning:
      "Version control data, packages, caches, .env files, Claude Code's own state and, in the project scope, what git ignores.",
    remedy: "Put packages in the sandbox image, and credentials in the pool's values.",
  },
  unsafe_path: {
    kind: "finding",
    meaning: "A link is broken, loops or leaves its source tree, or a name cannot be stored.",
    remedy: "Copy the file into the folder, or rename it.",
  },
} satisfies ReasonTable;
