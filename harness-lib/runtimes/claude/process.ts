import { posix } from "node:path";
import pLimit from "p-limit";
import * as z from "zod";
import { PromoteError } from "../../../core/error.ts";
import { CLAUDE_CODE_VERSION } from "../../../core/versions.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import { parseJson } from "./messages.ts";

const NOT_INSTALLED = 127;
/** Claude Code may be silent for as long as a tool runs. The leaf's own deadline ends the wait. */
const UNTIL_THE_LEAF_ENDS = { timeoutMs: 2 * 86_400_000 };
const KILL_MS = 5000;
const STDERR = "Server stderr: ";
const logEntrySchema = z.object({ error: z.string() });

export interface Launch {
  args: string[];
  variables: Record<string, string>;
  /** Variables of the pool that it must not get. */
  withheld: string[];
  /** For the model gateway. It arrives on a pipe, so that nothing which Claude Code starts inherits it. */
  token: string;
  /** The gateway's host, which is reached directly even if the pool has a proxy. */
  gatewayHost: string;
}

export interface Exit {
  /** Absent if the shell that waited for it was killed too. */
  code?: number;
  /** The end of it. */
  stderr: string;
}

export function describeExit({ code }: Exit): string {
  return code === undefined ? "was killed" : `exited with ${code}`;
}

/** Claude Code in a leaf's pod. core/sandbox/claude.sh is the other half. */
export class ClaudeProcess implements AsyncDisposable {
  readonly #workspace: Workspace;
  readonly #inOrder = pLimit(1);
  #hasEnded = false;

  private constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  static async start(workspace: Workspace, launch: Launch): Promise<ClaudeProcess> {
    const { exitCode, output } = await workspace.call([
      "claude_start",
      workspace.dir,
      launch.token,
      launch.gatewayHost,
      ...launch.withheld.flatMap((name) => ["-u", name]),
      ...Object.entries(launch.variables).map(([name, value]) => `${name}=${value}`),
      "claude",
      ...launch.args,
    ]);
    if (exitCode === 0) return new ClaudeProcess(workspace);
    if (exitCode !== NOT_INSTALLED) {
      throw new PromoteError("start_failed", `Cannot start Claude Code: ${output}`);
    }
    throw new PromoteError(
      "runtime_missing",
      `The bundle runs on Claude Code ${CLAUDE_CODE_VERSION}, and the pool's image has no \`claude\`.`,
    );
  }

  /** Never fails: if the program has ended or the leaf has stopped, `output` says so. */
  write(text: string): Promise<void> {
    return this.#toInput("claude_send", text);
  }

  /** Claude Code then finishes what it has begun, and exits. */
  closeInput(): Promise<void> {
    return this.#toInput("claude_close_input");
  }

  /** Its stdout, to the end. What is not asked for waits in the pod, and holds the program up. */
  async *output(): AsyncGenerator<Buffer, void> {
    const argv = ["claude_read", this.#workspace.dir];
    for (;;) {
      const { exitCode, output } = await this.#workspace.call(argv, UNTIL_THE_LEAF_ENDS);
      if (exitCode !== 0) {
        const message = `Cannot read Claude Code's output (exit code ${exitCode}). ${output}`;
        throw new PromoteError("runtime_crashed", message.trim());
      }
      this.#hasEnded = output.length === 0;
      if (this.#hasEnded) return;
      yield output;
    }
  }

  /** Ask once `output` has ended. */
  async exit(): Promise<Exit> {
    const { output } = await this.#workspace.call(["claude_exit", this.#workspace.dir]);
    const [code = "", ...lines] = output.toString().split("\n");
    const stderr = this.#endOf(lines.join("\n"));
    return { code: code === "" ? undefined : Number(code), stderr };
  }

  /** The end of what an MCP server wrote to stderr, from Claude Code's log. Ask once `output` has ended. */
  async serverStderr(name: string): Promise<string> {
    const folder = `mcp-logs-${name.replace(/[^a-zA-Z0-9]/g, "-")}`;
    const { output } = await this.#workspace.call([
      "claude_server_log",
      this.#workspace.dir,
      folder,
    ]);
    const entries = output
      .toString()
      .split("\n")
      .map((line) => parseJson(line, logEntrySchema));
    const printed = entries
      .map((entry) => entry?.error)
      .findLast((error) => error?.startsWith(STDERR));
    return this.#endOf(printed?.slice(STDERR.length) ?? "");
  }

  /** What the pod's `claude --version` gives. It takes a second process, so `init` is asked first. */
  async version(): Promise<string> {
    const { output } = await this.#workspace.call(["claude", "--version"]);
    return output.toString().replace("(Claude Code)", "").trim();
  }

  /**
   * If it still runs, ends it and all that it started, so that a partial patch is taken of files
   * that stand still. That is worth only a short wait, since teardown does it again.
   */
  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#hasEnded) return;
    const { dir } = this.#workspace;
    const stop = new AbortController();
    const timer = setTimeout(() => stop.abort(), KILL_MS);
    const argv = ["leaf_kill", `${posix.basename(dir)}.`, dir];
    await this.#workspace
      .reopen(stop)
      .call(argv)
      .catch(() => {});
    clearTimeout(timer);
  }

  /** The mask comes before the cut, which could fall in a secret. */
  #endOf(text: string): string {
    return this.#workspace.secrets.mask(text).trim().slice(-1000);
  }

  async #toInput(name: string, ...words: string[]): Promise<void> {
    const argv = [name, this.#workspace.dir, ...words];
    await this.#inOrder(() => this.#workspace.call(argv, UNTIL_THE_LEAF_ENDS)).catch(() => {});
  }
}
