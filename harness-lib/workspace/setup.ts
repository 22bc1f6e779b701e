import { posix } from "node:path";
import { hasReason, PromoteError } from "../../core/error.ts";
import { nameSome } from "../../core/leaf/files.ts";
import { callGit, checkOut, GIT_TIMEOUT_MS } from "./checkout.ts";
import type { Products } from "./patch.ts";
import { keepOutOfPatch } from "./setup-products.ts";
import { type SetupSettings, setupSettingsOf } from "./setup-settings.ts";
import type { Stock } from "./stock.ts";
import type { Workspace } from "./workspace.ts";

/** Caches are filled again from nothing after this, so that they follow the default branch and never pile up. */
const REFILL_AFTER_MS = 6 * 60 * 60_000;
/** So that a default branch whose set-up fails does not cost every leaf a second run. */
const RETRY_AFTER_MS = 10 * 60_000;
/** With the rest of a message, this stays below the length at which a result cuts it. */
const SHOWN_CHARACTERS = 3000;
const UNHURRIED = { timeoutMs: GIT_TIMEOUT_MS };

export interface SetupContext {
  repoUrl: string;
  /** The checkout is the last commit of the default branch, with no patch applied. */
  isTrusted: boolean;
  stock: Stock;
  notify(message: string): void;
}

/**
 * Runs the pool's set-up command in a checkout, if it has one. Gives what that made and the
 * repository does not ignore.
 *
 * The command runs the checkout's code, which may be a stranger's. So the pod's caches are only ever
 * filled by a run on the default branch, and any other run gets a copy that goes with its leaf.
 */
export async function setUp(
  workspace: Workspace,
  context: SetupContext,
): Promise<Products | undefined> {
  const settings = setupSettingsOf(workspace.poolVariables);
  if (!settings) return undefined;
  const { stock, notify } = context;
  const fillsCaches = await provideCaches(workspace, settings, context);
  await callGit(workspace, ["setup_before", workspace.dir], "Cannot prepare for the set-up");
  await runCommand(workspace, settings, notify);
  if (fillsCaches) await saveCaches(workspace, settings, context);
  const { undone, products } = await keepOutOfPatch(workspace);
  if (undone.length > 0) {
    notify(`The set-up changed tracked files, which were put back: ${nameSome(undone)}.`);
  }
  const root = posix.dirname(workspace.dir);
  await workspace.call(["stock_make_way", root, stock.volumeKiB], UNHURRIED);
  return products;
}

/** Copies the pod's caches to the leaf's home. Says whether the leaf's own run is to fill them instead. */
async function provideCaches(workspace: Workspace, settings: SetupSettings, context: SetupContext) {
  const { stock, isTrusted, notify } = context;
  if (settings.caches.length === 0) return false;
  if (stock.isShared) {
    notify("The set-up starts without caches: a pod that runs several leaves at once keeps none.");
    return false;
  }
  const { caches, filledAt = 0 } = stock.own;
  const age = Date.now() - filledAt;
  if (age < REFILL_AFTER_MS && (await restoreCaches(workspace, stock))) return false;
  if (isTrusted) return true;
  if (!caches && age < RETRY_AFTER_MS) return false;
  await fillFromDefaultBranch(workspace, settings, context);
  await restoreCaches(workspace, stock);
  return false;
}

async function fillFromDefaultBranch(
  workspace: Workspace,
  settings: SetupSettings,
  context: SetupContext,
): Promise<void> {
  const { repoUrl, stock, notify } = context;
  const scratch = workspace.beside("setup");
  notify("The set-up runs on the default branch first, to fill this pod's caches.");
  await scratch.create([]);
  try {
    await checkOut(scratch, { repoUrl }, stock);
    await runCommand(scratch, settings, notify);
    await saveCaches(scratch, settings, context);
  } catch (error) {
    if (!hasReason(error, "setup_failed") && !hasReason(error, "checkout_failed")) throw error;
    // The leaf's own ref may be the one that mends it.
    notify(`No caches were filled. ${error.message}`);
    await stock.record({ caches: undefined, filledAt: Date.now() });
  }
  await workspace.call(["leaf_remove", scratch.dir], UNHURRIED);
}

async function runCommand(
  workspace: Workspace,
  { command, timeoutSeconds }: SetupSettings,
  notify: SetupContext["notify"],
): Promise<void> {
  const startedAt = Date.now();
  const { exitCode, output } = await workspace.run(`set -e\n${command}`, { timeoutSeconds });
  const seconds = ((Date.now() - startedAt) / 1000).toFixed(1);
  if (exitCode === 0) return notify(`The set-up took ${seconds} s.`);
  throw new PromoteError(
    "setup_failed",
    `The pool's set-up command ended with exit code ${exitCode} after ${seconds} s:\n${output.trim().slice(-SHOWN_CHARACTERS)}`,
  );
}

async function restoreCaches(workspace: Workspace, stock: Stock): Promise<boolean> {
  const { path, fingerprint } = stock.entry("caches", posix.dirname(workspace.dir));
  if (!fingerprint) return false;
  const argv = ["setup_restore_caches", workspace.dir, path, fingerprint];
  return (await workspace.call(argv, UNHURRIED)).exitCode === 0;
}

async function saveCaches(
  workspace: Workspace,
  { caches }: SetupSettings,
  { stock, notify }: SetupContext,
): Promise<void> {
  const { saving } = stock.entry("caches", posix.dirname(workspace.dir));
  const argv = ["setup_save_caches", workspace.dir, ...saving, ...caches];
  const { exitCode, output } = await workspace.call(argv, UNHURRIED);
  const said = output.toString().trim();
  if (exitCode !== 0) {
    const cause = said.slice(-300) || "they would fill over a quarter of the pool's workspaceSize";
    notify(`The caches were not kept: ${cause}.`);
  }
  await stock.record({ caches: exitCode === 0 ? said : undefined, filledAt: Date.now() });
}
