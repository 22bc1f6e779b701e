import type { ClaudePath } from "../resolve/claude-paths.ts";
import type { SourceFile } from "../resolve/disk-file.ts";
import type { Mention } from "./mentions.ts";
import type { SecretHit } from "./secrets.ts";

/**
 * All that a build asks of every file. It follows from the file's bytes and its path in the bundle,
 * so a file that has not changed need not be read. What would be empty is left out.
 */
export interface Facts {
  secrets?: SecretHit[];
  /** The programs that its shell code runs, each with the first line that does. */
  uses?: { name: string; line: number }[];
  /** The shell functions that it defines. */
  functions?: string[];
  /** The files that it tells its reader to open. */
  mentions?: Mention[];
  /** The files that it tells its reader to make. */
  made?: string[];
  /** The paths that start with `../` or at a plugin's root. */
  outwardPaths?: string[];
  claudePaths?: ClaudePath[];
  /** For a script, also those that it puts together. */
  claudePathsInCode?: ClaudePath[];
  homePaths?: HomePath[];
  memoryLinks?: MemoryLink[];
  encodingProblem?: string;
}

/** A file, with what is known of its content. */
export interface Examined {
  file: SourceFile;
  facts: Facts;
}

/** A path that starts at `~`, `$HOME` or this machine's home. */
export interface HomePath {
  start: string;
  rest: string;
  line: number;
}

/** A link in a note of memory. */
export interface MemoryLink {
  subject: string;
  /** Whether it is a wikilink, which names a note by its title. */
  isTitle: boolean;
  line: number;
}
