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
  shadowed: {
    kind: "finding",
    meaning: "Claude Code loads another of the same name, or the same file under another name.",
    remedy: "Rename or remove one of the two.",
  },
  hook: {
    kind: "finding",
    meaning: "Hooks do not run in a leaf.",
    remedy: "Make the step part of a skill. Enforce limits in the pool.",
  },
  mcp_server: {
    kind: "finding",
    meaning: "A leaf has no MCP servers.",
    remedy: "Put a command-line client in the sandbox image, and name it in a skill.",
  },
  output_style: {
    kind: "finding",
    meaning: "The settings choose an output style, and a leaf has none.",
    remedy: "Put its instructions in a file, and pass that to --append-system-prompt.",
  },
  managed_policy: {
    kind: "finding",
    meaning:
      "Your organization installed it for Claude Code on this machine, and of it only permissions.deny travels.",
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
      "Version control data, packages, caches, .env files and, in the project scope, what git ignores.",
    remedy: "Put packages in the sandbox image, and credentials in the pool's values.",
  },
  unsafe_path: {
    kind: "finding",
    meaning: "A link is broken, loops or leaves its source tree, or a name cannot be stored.",
    remedy: "Copy the file into the folder, or rename it.",
  },
} satisfies ReasonTable;
