import type { ReasonTable } from "./define.ts";

export const warningReasons = {
  missing_sibling: {
    kind: "finding",
    meaning: "A skill, command or agent names a file of its own that does not travel.",
    remedy: "Add the file, or correct the path.",
  },
  missing_binary: {
    kind: "finding",
    meaning: "A script or shell block runs a program that the sandbox image is not known to have.",
    remedy: "Add it to the image, and describe that image with --inventory.",
  },
  dangling_memory_link: {
    kind: "finding",
    meaning: "A memory file links to one that does not travel.",
    remedy: "Remove the link, or stop denying its target.",
  },
  possible_secret: {
    kind: "finding",
    meaning:
      "A file that travels seems to hold a secret, or is an archive that the scan cannot read.",
    remedy: "Remove it. If it is no secret, pass its fingerprint to --accept-secret.",
  },
  laptop_path: {
    kind: "finding",
    meaning: "A file names a path in your home that a sandbox does not have.",
    // biome-ignore lint/suspicious/noTemplateCurlyInString: Claude Code's syntax
    remedy: "Use ${CLAUDE_SKILL_DIR}, or a path relative to the skill.",
  },
  interaction_dependent: {
    kind: "finding",
    meaning: "A skill or command asks a person, and nobody answers an unattended leaf.",
    remedy: "Say what to do without an answer, or pass --drop-interactive or --mode attended.",
  },
  bad_encoding: {
    kind: "finding",
    meaning: "A file was saved in a way that a model or a Linux shell cannot read.",
    remedy: "Save it as UTF-8, and a script with LF line ends and no byte order mark.",
  },
  bad_frontmatter: {
    kind: "finding",
    meaning: "Claude Code cannot read the frontmatter of a skill, command, agent or rule.",
    remedy:
      "Start the file with ---, `key: value` lines and ---, with plain spaces and LF or CRLF.",
  },
  unmatched_deny: {
    kind: "finding",
    meaning: "A deny pattern matches nothing, so what it was meant for may be travelling.",
    remedy: "Correct the pattern, or remove it.",
  },
} satisfies ReasonTable;
