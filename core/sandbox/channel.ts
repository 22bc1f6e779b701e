import { randomUUID } from "node:crypto";
import type { Duplex } from "node:stream";
import pLimit from "p-limit";
import { messageOf, PromoteError } from "../error.ts";
import { shellQuote } from "../shell-quote.ts";

/** Bytes that are read as they are sent, as often as they are needed. */
export interface Streamed {
  length: number;
  chunks(): AsyncIterable<Buffer>;
}

export type Input = Buffer | Streamed;

/** Input is gathered into writes of this size, each of which waits for the one before. */
const WRITE_BYTES = 2 * 1024 * 1024;

export interface CallOptions {
  /** The command's stdin. Without it, stdin is empty. A stream that fails closes the channel. */
  input?: Input[];
  /**
   * Passing it closes the channel, which is the only way to stop waiting for a shell. It starts
   * again whenever input has gone out, since many pods may be sharing one link.
   */
  timeoutMs?: number;
  /** Passing it closes the channel too: whatever a sandbox sends back is untrusted. */
  maxOutputBytes?: number;
}

export interface CallResult {
  exitCode: number;
  /** stdout and stderr, as they were written. */
  output: Buffer;
}

/** The shell or the connection to it ended. A call in progress may have run, or may still. */
export class BrokenChannel extends PromoteError {}

/**
 * A long-lived `sh` that runs one command at a time. A call costs a round trip, where a new exec
 * costs a TLS handshake and a container runtime's process.
 *
 * A request is a line of shell. Its reply is the command's output, then a random marker and the
 * exit code. Input follows only once the shell has printed the marker a first time, since `sh`
 * reads ahead and would take the input for commands.
 */
export class Channel {
  readonly #shell: Duplex;
  readonly #turn = pLimit(1);
  #onData?: (chunk: Buffer) => void;
  #onClose?: (error: PromoteError) => void;
  #failure?: PromoteError;
  #timer?: NodeJS.Timeout;

  /** `shell` is the stdin and stdout of `sh`. `library` defines the functions that calls may name. */
  constructor(shell: Duplex, library = "") {
    this.#shell = shell;
    const lost = (cause: unknown) => {
      const { code, message } = lostShell(messageOf(cause ?? "the shell ended"));
      this.#fail(new BrokenChannel(code, message));
    };
    shell.on("data", (chunk: Buffer) => this.#onData?.(chunk));
    shell.on("error", lost).on("end", lost).on("close", lost);
    // The shell must keep its stderr open: containerd ends stdin when either output closes.
    if (shell.destroyed) lost(shell.errored);
    else shell.write(`${library}\n`);
  }

  get closed(): boolean {
    return this.#failure !== undefined;
  }

  /** Runs a program or library function in a subshell. No word of `argv` is ever read as shell. */
  call(argv: string[], options: CallOptions = {}): Promise<CallResult> {
    return this.#turn(() => this.#call(argv, options));
  }

  close(): void {
    this.#fail(lostShell("the channel was closed"));
  }

  async #call(argv: string[], options: CallOptions): Promise<CallResult> {
    const { input = [], timeoutMs = 30_000, maxOutputBytes = 1024 * 1024 } = options;
    const length = input.reduce((sum, chunk) => sum + chunk.length, 0);
    const marker = randomUUID();
    const command = `( ${argv.map(quote).join(" ")} ) 2>&1`;
    const finish = `printf '${marker}%03d' "$?"\n`;
    const reply = { marker, maxBytes: maxOutputBytes };
    this.#timer = setTimeout(() => {
      this.#fail(new PromoteError("PodTimeout", `No answer in ${Math.round(timeoutMs / 1000)} s.`));
    }, timeoutMs);
    try {
      if (length === 0) return await this.#exchange(`${command} </dev/null; ${finish}`, reply);
      // Input that nobody consumed would run as commands. So the rest is drained, and if `head`
      // fails the shell dies.
      const feed = `{ head -c ${length} || kill -9 $$; }`;
      const consume = `{ ${command}; code=$?; ! read -r _ || cat >/dev/null; exit $code; }`;
      const request = `printf '${marker}000'; ${feed} | ${consume}; ${finish}`;
      return await this.#exchange(request, reply, input);
    } finally {
      clearTimeout(this.#timer);
    }
  }

  /**
   * Sends a request, and collects what comes back up to the marker and the three digits after it.
   * With `input`, the first marker asks for that, and the reply starts after it.
   */
  #exchange(
    request: string,
    { marker, maxBytes }: { marker: string; maxBytes: number },
    input?: Input[],
  ): Promise<CallResult> {
    return new Promise((resolve, reject) => {
      if (this.#failure) return reject(this.#failure);
      this.#onClose = reject;
      if (!input) this.#collect(marker, maxBytes, resolve);
      else {
        this.#collect(marker, maxBytes, (_, rest) => {
          this.#collect(marker, maxBytes, resolve);
          this.#feed(input).catch((error) =>
            this.#fail(error instanceof PromoteError ? error : lostShell(messageOf(error))),
          );
          // A command may print before it reads.
          this.#onData?.(rest);
        });
      }
      this.#shell.write(request);
    });
  }

  #collect(marker: string, maxBytes: number, done: (reply: CallResult, rest: Buffer) => void) {
    const trailerLength = marker.length + 3;
    const chunks: Buffer[] = [];
    let size = 0;
    let tail = Buffer.alloc(0);
    this.#onData = (chunk) => {
      chunks.push(chunk);
      size += chunk.length;
      // The marker may straddle chunks, and a stray process may write after it.
      const window = Buffer.concat([tail, chunk]);
      const at = window.indexOf(marker);
      const end = at + trailerLength;
      if (at >= 0 && end <= window.length) {
        this.#onData = undefined;
        const exitCode = Number(window.toString("latin1", at + marker.length, end));
        const output = Buffer.concat(chunks, size - window.length + at);
        done({ exitCode, output }, window.subarray(end));
      } else if (size > maxBytes + trailerLength) {
        this.#fail(lostShell(`it sent more than ${maxBytes} bytes`));
      }
      tail = window.subarray(-trailerLength);
    };
  }

  async #feed(input: Input[]): Promise<void> {
    let batch: Buffer[] = [];
    let bytes = 0;
    for (const item of input) {
      for await (const chunk of Buffer.isBuffer(item) ? [item] : item.chunks()) {
        batch.push(chunk);
        bytes += chunk.length;
        if (bytes < WRITE_BYTES) continue;
        await this.#write(batch);
        if (this.#failure) return;
        this.#timer?.refresh();
        batch = [];
        bytes = 0;
      }
    }
    await this.#write(batch);
  }

  /** Resolves when the chunks have gone out or the shell has failed, which its own events report. */
  #write(chunks: Buffer[]): Promise<unknown> {
    this.#shell.cork();
    const writes = chunks.map((chunk) => new Promise((done) => this.#shell.write(chunk, done)));
    this.#shell.uncork();
    return Promise.all(writes);
  }

  #fail(error: PromoteError): void {
    if (this.#failure) return;
    this.#failure = error;
    this.#onData = undefined;
    this.#onClose?.(error);
    this.#shell.destroy();
  }
}

function quote(word: string): string {
  if (word.includes("\0")) throw new TypeError("A shell argument cannot hold a NUL byte.");
  return shellQuote(word);
}

function lostShell(cause: string): PromoteError {
  // The container runtime's words for a missing program.
  return /executable file not found|no such file or directory/.test(cause)
    ? new PromoteError("NoShell", "The container has no `sh`.")
    : new PromoteError("ExecFailed", `Lost the pod's shell: ${cause}`);
}
