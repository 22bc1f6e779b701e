import { posix } from "node:path";
import pLimit from "p-limit";
import { MiB } from "../../core/bundle/limits.ts";
import { isShared } from "../../core/bundle/paths.ts";
import { type BundleFile, encodeEntries, TAR_END } from "../../core/bundle/tar.ts";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { CallResult } from "../../core/sandbox/channel.ts";
import type { LeafCallOptions, LeafShell } from "../../core/sandbox/leaf-shell.ts";
import { variablesIn } from "./environ.ts";
import { Secrets } from "./mask.ts";
import { type RunOptions, type RunResult, runScript } from "./run-script.ts";
import { type Purpose, Stock } from "./stock.ts";

const MAX_FILE_BYTES = 16 * MiB;
const NO_SUCH_FILE = 2;
/** Each call in progress holds an exec, and a model may ask for hundreds in one turn. */
const MAX_CALLS = 8;

/** A place for one leaf. A lease is one. */
export interface Sandbox {
  shell: Pick<LeafShell, "call">;
  /** The leaf's own directory, which does not exist yet. */
  dir: string;
  /** The pod's copy of the bundle. */
  bundleDir?: string;
  /** Leaves in the pod only the stock that this leaf may see. Without it, every checkout is cold. */
  assign?(purpose: Purpose): Promise<Stock>;
}

export interface WorkspaceHooks {
  /** Ends the leaf. The workspace aborts it when the pod is lost, and does nothing more after. */
  stop: AbortController;
  /** Awaited before the first thing that it would not be safe to do twice. */
  beforeFirstRun?(): Promise<void>;
}

/** A leaf's directory in a sandbox, and what can be done there. */
export class Workspace {
  readonly dir: string;
  readonly cwd: string;
  /** The pool's. */
  secrets = new Secrets();
  /** Whether the model has been shown a mask. */
  hasMasked = false;
  /** The variables that the pool sets. */
  poolVariables = new Map<string, string>();
  /** Paths in the working directory where the bundle's files stand. They are no part of a patch. */
  overlaid = new Set<string>();
  readonly #sandbox: Sandbox;
  readonly #hooks: WorkspaceHooks;
  readonly #limit = pLimit(MAX_CALLS);
  #began?: Promise<void>;
  #calls = 0;

  constructor(sandbox: Sandbox, hooks: WorkspaceHooks) {
    this.#sandbox = sandbox;
    this.#hooks = hooks;
    this.dir = sandbox.dir;
    this.cwd = `${sandbox.dir}/work`;
  }

  /** Comes before `create`. */
  async takeStock(purpose: Purpose): Promise<Stock> {
    try {
      return (await this.#sandbox.assign?.(purpose)) ?? new Stock(undefined, purpose);
    } catch (error) {
      throw this.#lose(`Cannot prepare the pod: ${messageOf(error)}`);
    }
  }

  async create(privateFiles: BundleFile[]): Promise<void> {
    const { dir, bundleDir = "" } = this.#sandbox;
    const input = privateFiles.length > 0 ? [encodeEntries(privateFiles), TAR_END] : undefined;
    const argv = ["leaf_create", dir, bundleDir, input ? "private" : ""];
    const { exitCode, output } = await this.call(argv, { input });
    const environAt = output.indexOf(0) + 1;
    if (exitCode !== 0) {
      const complaint = output.subarray(0, Math.min(environAt || 300, 300));
      throw this.#lose(`Cannot prepare ${dir}: ${complaint}`);
    }
    this.secrets = Secrets.inEnviron(output.subarray(environAt));
    this.poolVariables = variablesIn(output.subarray(environAt));
  }

  /** For text that goes to the model. */
  mask(text: string): string {
    const masked = this.secrets.mask(text);
    this.hasMasked ||= masked !== text;
    return masked;
  }

  /** The same directory, for what is left to do once the leaf has stopped. */
  reopen(stop: AbortController): Workspace {
    const { secrets, hasMasked, overlaid } = this;
    return Object.assign(new Workspace(this.#sandbox, { stop }), { secrets, hasMasked, overlaid });
  }

  /** A second directory in the same pod, which the caller creates and removes. It has no bundle. */
  beside(name: string): Workspace {
    return new Workspace({ shell: this.#sandbox.shell, dir: `${this.dir}-${name}` }, this.#hooks);
  }

  /** Where a path of the bundle is in the sandbox. */
  locate(path: string): string {
    return `${isShared(path) ? this.#sandbox.bundleDir : `${this.dir}/config`}/${path}`;
  }

  /** The folders that hold the leaf's own files and its bundle's. */
  get ownFolders(): string[] {
    const { dir, bundleDir } = this.#sandbox;
    return bundleDir ? [dir, bundleDir] : [dir];
  }

  /** Makes a path absolute. `~` is the leaf's home, never the harness's. */
  resolve(path: string): string {
    return posix.resolve(this.cwd, path.replace(/^(~|\$HOME)(?=\/|$)/, `${this.dir}/home`));
  }

  /** Runs a script with bash, or with sh in an image that has none. */
  async run(script: string, options: RunOptions = {}): Promise<RunResult> {
    await this.begin();
    const result = await this.#limit(() => runScript(this, String(++this.#calls), script, options));
    return { ...result, output: this.mask(result.output) };
  }

  /** Gives a whole file or throws, so that an edit never writes back a part of one. */
  async read(path: string): Promise<Buffer> {
    const data = await this.readStart(path, MAX_FILE_BYTES + 1);
    if (data.length <= MAX_FILE_BYTES) return data;
    throw new Error(`${path} is over 16 MiB. Use bash to work on a part of it.`);
  }

  async readStart(path: string, bytes: number): Promise<Buffer> {
    await this.begin();
    const { exitCode, output } = await this.#limit(() =>
      this.call(["leaf_read", path, String(bytes)], { maxOutputBytes: bytes + 4096 }),
    );
    if (exitCode === 0) return output;
    if (exitCode !== NO_SUCH_FILE) throw new Error(output.toString().trim());
    throw Object.assign(new Error(`There is no file ${path}.`), { code: "ENOENT" });
  }

  async write(path: string, content: string): Promise<void> {
    await this.begin();
    const { exitCode, output } = await this.#limit(() =>
      this.call(["leaf_write", path], { input: [Buffer.from(content)] }),
    );
    if (exitCode !== 0) throw new Error(output.toString().trim());
  }

  /** Calls a function of leaf.sh. It returns as soon as the leaf stops; teardown ends the rest. */
  async call(argv: string[], options?: LeafCallOptions): Promise<CallResult> {
    const { signal } = this.#hooks.stop;
    signal.throwIfAborted();
    if (argv.some((word) => word.includes("\0"))) throw new Error("A NUL byte cannot be passed.");
    const result = this.#sandbox.shell.call(argv, { ...options, signal }).catch((error) => {
      this.#lose(messageOf(error));
      throw signal.reason;
    });
    return this.waitFor(result);
  }

  /** Gives up on `work` as soon as the leaf stops. */
  waitFor<T>(work: Promise<T>): Promise<T> {
    const { signal } = this.#hooks.stop;
    const { promise, resolve, reject } = Promise.withResolvers<T>();
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject);
    return promise.finally(() => signal.removeEventListener("abort", abort));
  }

  /** Await it before a `call` that it would not be safe to make twice. `run`, `read` and `write` do. */
  begin(): Promise<void> {
    this.#began ??= Promise.resolve(this.#hooks.beforeFirstRun?.()).catch((error) =>
      this.#hooks.stop.abort(error),
    );
    return this.#began;
  }

  #lose(message: string): PromoteError {
    const error = new PromoteError("sandbox_lost", message);
    this.#hooks.stop.abort(error);
    return error;
  }
}

/** Ends a leaf's processes and removes its directory. Says whether all of that is gone. */
export async function removeWorkspace({ shell, dir }: Sandbox): Promise<boolean> {
  const result = await shell.call(["leaf_remove", dir], { timeoutMs: 120_000 }).catch(() => {});
  return result?.exitCode === 0;
}
