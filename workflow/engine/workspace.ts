import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { MiB } from "../../core/bundle/limits.ts";
import { type Checkout, collectChanges } from "../../core/changes/collect.ts";
import { unlessGitFails } from "../../core/changes/repository.ts";
import { messageOf } from "../../core/error.ts";
import { git, headOf, runGit } from "../git.ts";
import { runsDir } from "../journal/runs.ts";
import type { Job, Outcome } from "./attempts.ts";
import type { Run } from "./run.ts";

const MAX_PATCH_BYTES = 256 * MiB;
const START = "refs/promote/start";

type Work = Pick<Outcome, "patch" | "otherWork" | "leftWork" | "error">;

/** Where a local agent works. */
export interface Workspace {
  cwd: string;
  note?: string;
  /** Gives what the agent changed in a checkout of its own. */
  close(): Promise<Work>;
}

export async function openWorkspace(
  run: Run,
  { number, options }: Job,
): Promise<Workspace | Required<Pick<Outcome, "error">>> {
  const { root, cwd } = run.plan;
  const dir = join(runsDir(root), run.journal.state.runId, `agent-${number}`);
  try {
    if (options.repoUrl) return await openClone(run, dir, options.repoUrl, options.ref);
    if (options.isolation) return await openWorktree(run, dir);
    return { cwd, close: async () => ({}) };
  } catch (error) {
    await rm(dir, { recursive: true, force: true });
    run.signal.throwIfAborted();
    return { error: { code: "checkout_failed", message: messageOf(error) } };
  }
}

/** The agent starts in the project, so it has the user's configuration and not the clone's hooks. */
async function openClone(run: Run, dir: string, url: string, ref = "HEAD"): Promise<Workspace> {
  const { cwd } = run.plan;
  const source = existsSync(resolve(cwd, url)) ? resolve(cwd, url) : url;
  await mkdir(dir);
  // As in a leaf, `ref` need not be a branch or a tag, and comes over the same connection.
  const clone = ["clone", "--quiet", "--no-checkout", "--origin=origin", "--", source, "."];
  await git(dir, ["-c", `remote.origin.fetch=+${ref}:${START}`, ...clone], run.signal);
  await mendRemoteHead(dir);
  await git(dir, ["checkout", "--quiet", "--detach", START]);
  await git(dir, ["update-ref", "-d", START]);
  const base = await headOf(dir);
  return {
    cwd,
    note: `The repository for this task is checked out at ${dir}. Work there, and nowhere else.`,
    async close() {
      const work = await changesIn(run, { dir, base });
      if (!work.error) await rm(dir, { recursive: true, force: true });
      return work;
    },
  };
}

/** If the ref names the default branch, git has origin/HEAD lead to START, which does not stay. */
async function mendRemoteHead(dir: string): Promise<void> {
  const remoteHead = "refs/remotes/origin/HEAD";
  const target = await unlessGitFails(git(dir, ["symbolic-ref", remoteHead]));
  if (target?.trim() !== START) return;
  const branch = (await git(dir, ["symbolic-ref", "HEAD"])).trim().slice("refs/heads/".length);
  await git(dir, ["symbolic-ref", remoteHead, `refs/remotes/origin/${branch}`]);
}

/** As in Claude Code, a worktree stays if the agent changed it. */
async function openWorktree(run: Run, dir: string): Promise<Workspace> {
  const { root, cwd } = run.plan;
  await headOf(root).catch((cause) => {
    throw new Error(`A worktree needs a git repository with a commit. ${messageOf(cause)}`);
  });
  await git(root, ["worktree", "add", "--quiet", "--detach", dir]);
  const base = await headOf(dir);
  const same = join(dir, relative(root, cwd));
  return {
    cwd: existsSync(same) ? same : dir,
    async close() {
      const work = await changesIn(run, { dir, base, shared: true });
      if (work.patch || work.otherWork) {
        run.log("notice", `An agent left changes in the worktree ${dir}`);
      } else if (!work.error) await git(root, ["worktree", "remove", "--force", dir]);
      return work;
    },
  };
}

/** If any of the work cannot be given, the agent fails, and the folder stays. */
async function changesIn(
  run: Run,
  checkout: Pick<Checkout, "dir" | "base" | "shared">,
): Promise<Work> {
  const scratch = await mkdtemp(join(tmpdir(), "promote-"));
  try {
    const host = { scratch, run: runGit };
    const changes = await collectChanges({ ...checkout, host, maxBytes: MAX_PATCH_BYTES });
    const { patch, otherWork, notices, incomplete } = changes;
    for (const notice of notices) run.log("notice", notice);
    if (!incomplete) return { patch, otherWork };
    const message = `${incomplete.message} The agent's work is kept in ${checkout.dir}`;
    return { error: { code: incomplete.code, message }, leftWork: true };
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
