import { randomUUID } from "node:crypto";
import { MiB } from "../bundle/limits.ts";

/** For lists of files, refs and commits. */
const MAX_LISTING_BYTES = 64 * MiB;

export interface GitCall {
  cwd: string;
  args: string[];
  input?: Buffer;
  /** The value of GIT_INDEX_FILE. */
  index?: string;
  /** More output than this need not be given. */
  maxBytes: number;
}

/** A machine on which git runs: a pod, or this one. */
export interface GitHost {
  /** A folder outside every checkout, which the host removes later. */
  scratch: string;
  /** Gives git's stdout. Throws a GitError if git fails, and anything else if the host does. */
  run(call: GitCall): Promise<Buffer>;
}

/** One repository cannot give what was asked for. Others still may. */
export class GitError extends Error {}

type CallOptions = Partial<Pick<GitCall, "input" | "maxBytes">>;

/** A working tree on a host. */
export class Repository {
  readonly host: GitHost;
  readonly dir: string;
  /** Always named, because without its own .git a folder is part of the repository around it. */
  readonly gitDir: string;
  readonly #index?: string;

  constructor(host: GitHost, dir: string, gitDir = `${dir}/.git`, index?: string) {
    this.host = host;
    this.dir = dir;
    this.gitDir = gitDir;
    this.#index = index;
  }

  /** The same objects with an empty index, and with `dir` as the working tree. */
  withNewIndex(dir = this.dir): Repository {
    return new Repository(this.host, dir, this.gitDir, `${this.host.scratch}/${randomUUID()}`);
  }

  async bytes(args: string[], options: CallOptions = {}): Promise<Buffer> {
    const { input, maxBytes = MAX_LISTING_BYTES } = options;
    const output = await this.host.run({
      cwd: this.dir,
      args: [`--git-dir=${this.gitDir}`, "--work-tree=.", ...args],
      input,
      index: this.#index,
      maxBytes: maxBytes + 1,
    });
    if (output.length <= maxBytes) return output;
    throw new GitError(`it is over the limit of ${maxBytes / MiB} MiB`);
  }

  async text(...args: string[]): Promise<string> {
    return (await this.bytes(args)).toString().replace(/\n$/, "");
  }

  async lines(...args: string[]): Promise<string[]> {
    return (await this.text(...args)).split("\n").filter(Boolean);
  }

  /** For commands that are given -z. */
  async records(...args: string[]): Promise<string[]> {
    return (await this.text(...args)).split("\0").filter(Boolean);
  }

  /** Gives the id of a revision, if it exists. */
  resolve(revision: string): Promise<string | undefined> {
    return unlessGitFails(this.text("rev-parse", "--verify", "--quiet", revision));
  }

  emptyTree(): Promise<string> {
    return this.text("hash-object", "-t", "tree", "--stdin");
  }
}

/** For a question that git answers with its exit code. */
export async function unlessGitFails<T>(answer: Promise<T>): Promise<T | undefined> {
  try {
    return await answer;
  } catch (error) {
    if (error instanceof GitError) return undefined;
    throw error;
  }
}
