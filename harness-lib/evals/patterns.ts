import { once } from "node:events";
import { Worker } from "node:worker_threads";
import pLimit from "p-limit";
import { CannotGrade } from "./cannot-grade.ts";

const TIME_LIMIT_SECONDS = 2;

/** Runs in the worker. Only `vm` can interrupt a regular expression, and it blocks its thread. */
const WORKER_SOURCE = `
const { parentPort } = process.getBuiltinModule("node:worker_threads");
const { runInThisContext } = process.getBuiltinModule("node:vm");
parentPort.on("message", ({ pattern, flags, texts, most, timeout }) => {
  globalThis.count = () => {
    const expression = new RegExp(pattern, flags.includes("g") ? flags : flags + "g");
    return texts.map((text) => {
      let count = 0;
      for (const _ of text.matchAll(expression)) if (++count >= most) break;
      return count;
    });
  };
  try {
    parentPort.postMessage({ counts: runInThisContext("count()", { timeout }) });
  } catch (error) {
    parentPort.postMessage({ code: error.code, message: error.message });
  }
  delete globalThis.count;
});`;

const oneAtATime = pLimit(1);
let worker: Worker | undefined;

/**
 * Counts the matches of a user's regular expression in each text, up to `most`. One that backtracks
 * without end would stall every leaf of this replica, so it runs in a thread, with a time limit.
 */
export function countMatches(
  pattern: string,
  texts: string[],
  { flags = "", most = 1, signal }: { flags?: string; most?: number; signal: AbortSignal },
): Promise<number[]> {
  return oneAtATime(async () => {
    signal.throwIfAborted();
    worker ??= startWorker();
    const busy = worker;
    busy.ref();
    busy.postMessage({ pattern, flags, texts, most, timeout: TIME_LIMIT_SECONDS * 1000 });
    const [{ counts, code, message }] = await once(busy, "message").finally(() => busy.unref());
    if (counts) return counts;
    throw new CannotGrade(
      code === "ERR_SCRIPT_EXECUTION_TIMEOUT"
        ? `/${pattern}/ was stopped after ${TIME_LIMIT_SECONDS} seconds. Simplify it.`
        : `/${pattern}/ failed: ${message}.`,
    );
  });
}

function startWorker(): Worker {
  return new Worker(WORKER_SOURCE, { eval: true, execArgv: [] }).on("error", () => {
    worker = undefined;
  });
}

/** As Claude Code's graders read a glob: only `*`, `**` and `?` are special, and dots are not. */
export function globAsPattern(glob: string): string {
  const special: Record<string, string> = { "**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "." };
  return `^${glob.replace(/\*\*\/?|[*?.+^${}()|[\]\\]/g, (sign) => special[sign] ?? `\\${sign}`)}$`;
}
