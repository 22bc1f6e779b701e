import { spawnSync } from "node:child_process";
import { appendFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { LIMITS, MiB } from "../../../core/bundle/limits.ts";
import { PromoteError } from "../../../core/error.ts";
import { type GitSource, withoutLogin } from "./sources.ts";

/** A file, link or submodule of a commit. `mode` is git's. */
export interface Leaf {
  mode: string;
  id: string;
  size: number;
}
export const MODE = { executable: "100755", link: "120000", submodule: "160000" };
export type Tree = Map<string, Tree | Leaf>;

export interface Commit {
  id: string;
  tree: Tree;
  read(leaves: Leaf[]): Buffer[];
}

const TIMEOUT_MS = 300_000;

/** The user's configuration stays in force, for their logins, proxies and mirrors. These override it. */
const OVERRIDES = [
  "core.hooksPath=/dev/null",
  "gc.auto=0",
  "maintenance.auto=false",
  "http.lowSpeedLimit=1",
  "http.lowSpeedTime=30",
].flatMap((setting) => ["-c", setting]);

/** Git sets these for a hook, and they would point our commands at the project's repository. */
const OF_ANOTHER_REPOSITORY =
  /^GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|SHALLOW_FILE|QUARANTINE_PATH|DEFAULT_HASH)$/;

/**
 * Fetches commits into temporary bare repositories, and reads their objects as they are stored.
 * Nothing is checked out, so no filter, hook or submodule runs, and no line end or mode is changed.
 */
export class GitFetcher {
  readonly #env: NodeJS.ProcessEnv;
  readonly #dirs: string[] = [];
  readonly #commits = new Map<string, Commit>();

  constructor(env: NodeJS.ProcessEnv) {
    const kept = Object.entries(env).filter(([name]) => !OF_ANOTHER_REPOSITORY.test(name));
    this.#env = {
      ...Object.fromEntries(kept),
      GIT_TERMINAL_PROMPT: "0",
      // No source can name a file. The user's `insteadOf` can, for a mirror.
      GIT_ALLOW_PROTOCOL: "https:http:ssh:file",
    };
  }

  /** Without a commit, gives the newest of the source's branch or tag. */
  fetch(source: GitSource, commit: string | undefined): Commit {
    const key = `${source.url} ${commit ?? source.ref}`;
    const found = this.#commits.get(key) ?? this.#download(source, commit);
    this.#commits.set(key, found);
    return found;
  }

  [Symbol.dispose](): void {
    for (const dir of this.#dirs) rmSync(dir, { recursive: true, force: true });
  }

  #download({ url, ref }: GitSource, commit: string | undefined): Commit {
    const dir = this.#createRepository(url);
    const fetch = (...args: string[]) =>
      this.#git(dir, ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", ...args]);
    const wanted = commit ?? ref ?? "HEAD";
    const shallow = fetch("--depth=1", "origin", `${wanted}:refs/wanted`);
    if (shallow.problem) {
      // Some servers give only whole branches. This also tells a lost commit from a lost server.
      const all = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
      const { problem } = shallow.timedOut ? shallow : fetch("origin", ...all);
      if (problem) throw unreachable(`Cannot fetch ${withoutLogin(url)}: ${problem}`);
      if (!commit) fetch("origin", `${wanted}:refs/wanted`);
    }
    const found = this.#git(dir, ["rev-parse", "--verify", `${commit ?? "refs/wanted"}^{commit}`]);
    if (found.problem) {
      const what = commit ? `commit ${commit}` : `branch or tag ${wanted}`;
      throw new PromoteError("plugin_gone", `${withoutLogin(url)} has no ${what}.`);
    }
    const id = found.output.toString().trim();
    return { id, tree: this.#list(dir, id), read: (leaves) => this.#read(dir, leaves) };
  }

  #createRepository(url: string): string {
    const dir = mkdtempSync(join(tmpdir(), "promote-plugin-"));
    this.#dirs.push(dir);
    this.#output(dir, ["init", "--quiet", "--bare", "--template="]);
    // In a file, since every user of the machine can read a command's arguments.
    const lines = ['[remote "origin"]', `url = ${JSON.stringify(url)}`];
    // Git would hand a password that worked to the user's credential helper, to keep.
    if (/^https?:\/\/[^/@]*:[^/]*@/.test(url)) lines.push("[credential]", "helper =");
    appendFileSync(join(dir, "config"), `${lines.join("\n")}\n`);
    return dir;
  }

  #list(dir: string, commit: string): Tree {
    const root: Tree = new Map();
    const listing = this.#output(dir, ["ls-tree", "-r", "-z", "--long", commit]).toString();
    for (const row of listing.split("\0").filter(Boolean)) {
      const tab = row.indexOf("\t");
      const [mode = "", , id = "", size] = row.slice(0, tab).split(/ +/);
      const folders = row.slice(tab + 1).split("/");
      const name = folders.pop() ?? "";
      folders.reduce(subtree, root).set(name, { mode, id, size: Number(size) || 0 });
    }
    return root;
  }

  #read(dir: string, leaves: Leaf[]): Buffer[] {
    if (leaves.length === 0) return [];
    const input = leaves.map(({ id }) => `${id}\n`).join("");
    const output = this.#output(dir, ["cat-file", "--batch"], input);
    // Each object is a line that describes it, its bytes, and a line feed.
    let end = -1;
    return leaves.map(({ size }) => {
      const start = output.indexOf("\n", end + 1) + 1;
      end = start + size;
      return output.subarray(start, end);
    });
  }

  #output(dir: string, args: string[], input?: string): Buffer {
    const { output, problem } = this.#git(dir, args, input);
    if (problem) throw unreachable(`git ${args[0]} failed: ${problem}`);
    return output;
  }

  #git(dir: string, args: string[], input?: string) {
    const { stdout, stderr, status, error } = spawnSync(
      "git",
      [`--git-dir=${dir}`, ...OVERRIDES, ...args],
      {
        cwd: dir,
        env: this.#env,
        input,
        timeout: TIMEOUT_MS,
        maxBuffer: LIMITS.bundleBytes + 16 * MiB,
      },
    );
    const code = (error as NodeJS.ErrnoException | undefined)?.code;
    if (code === "ENOENT") {
      throw new PromoteError("plugin_unreachable", "This machine has no git.", {
        hint: "Install git.",
      });
    }
    const said = error?.message ?? (stderr.toString().trim() || `git ended with ${status}`);
    const timedOut = code === "ETIMEDOUT";
    return {
      output: stdout,
      timedOut,
      problem: status === 0 && !error ? undefined : withoutLogin(said),
    };
  }
}

function subtree(parent: Tree, name: string): Tree {
  const known = parent.get(name);
  const tree: Tree = known instanceof Map ? known : new Map();
  parent.set(name, tree);
  return tree;
}

function unreachable(message: string): PromoteError {
  return new PromoteError("plugin_unreachable", message);
}
