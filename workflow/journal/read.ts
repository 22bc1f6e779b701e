import { createReadStream, statSync } from "node:fs";
import split from "split2";
import { PromoteError } from "../../core/error.ts";
import { isAlive } from "../project.ts";
import { eventSchemas, JOURNAL_VERSION, type JournalEvent } from "./events.ts";
import { applyEvent, initialState, isOpen, type RunState, statusAfterCrash } from "./state.ts";

/** Many heartbeats long. */
const SILENCE_MS = 120_000;

export async function readJournal(file: string): Promise<RunState> {
  let run: RunState | undefined;
  for await (const event of readEvents(file)) {
    if (event.type === "run.start") {
      const { type, at, ...start } = event;
      run = initialState(start, at);
    } else if (run) applyEvent(run, event);
  }
  if (!run) throw new PromoteError("journal_unreadable", `${file} does not start a run.`);
  if (!isOpen(run)) return run;
  const heartbeatAt = Math.round(statSync(file).mtimeMs);
  if (isAlive(run.pid) && Date.now() - heartbeatAt < SILENCE_MS) return run;
  for (const agent of run.agents.filter(isOpen)) agent.status = statusAfterCrash(agent);
  return { ...run, status: "crashed", updatedAt: Math.max(run.updatedAt, heartbeatAt) };
}

/** A crash can tear only the last line. Skipping any other could run an agent twice. */
async function* readEvents(file: string): AsyncGenerator<JournalEvent> {
  const lines = split();
  createReadStream(file, { highWaterMark: 1 << 20 })
    .on("error", (error) => lines.destroy(new PromoteError("journal_unreadable", error.message)))
    .pipe(lines);
  let number = 0;
  let damaged: number | undefined;
  for await (const line of lines as AsyncIterable<string>) {
    number++;
    if (!line.trim()) continue;
    if (damaged) {
      throw new PromoteError("journal_unreadable", `Line ${damaged} of ${file} is damaged.`);
    }
    const event = parseEvent(line.trim(), file);
    if (event === "damaged") damaged = number;
    else if (event !== "unknown") yield event;
  }
}

/** For a journal in the cluster, where no line can be torn. `name` is for messages. */
export function parseLines(lines: string[], name: string): JournalEvent[] {
  return lines.flatMap((line) => {
    const event = parseEvent(line, name);
    if (event !== "damaged") return event === "unknown" ? [] : event;
    throw new PromoteError("journal_unreadable", `A line of ${name} is damaged.`);
  });
}

function parseEvent(line: string, file: string): JournalEvent | "damaged" | "unknown" {
  let raw: { type?: unknown; at?: unknown; version?: number } | null;
  try {
    raw = JSON.parse(line);
  } catch {
    return "damaged";
  }
  if (typeof raw?.type !== "string" || typeof raw.at !== "number") return "damaged";
  if (raw.type === "run.start" && Number(raw.version) > JOURNAL_VERSION) {
    const message = `${file} has format ${raw.version}, and this promote reads ${JOURNAL_VERSION}.`;
    throw new PromoteError("journal_unreadable", message);
  }
  if (!Object.hasOwn(eventSchemas, raw.type)) return "unknown";
  const { data } = eventSchemas[raw.type as JournalEvent["type"]].safeParse(raw);
  return data ? ({ ...data, type: raw.type, at: raw.at } as JournalEvent) : "damaged";
}
