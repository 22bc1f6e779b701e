import { hasKind, messageOf, PromoteError } from "../../core/error.ts";
import { formatValue } from "../../workflow/journal/summary.ts";
import { type Content, type Html, html } from "./html.ts";

// What several pages are made of. Those that steer a list are in controls.ts.

export type Tone = "good" | "busy" | "bad" | "warn" | "idle" | "past";

const MAX_TEXT = 100_000;

const TONES: Record<Tone, string[]> = {
  good: ["succeeded", "responded", "passed", "ready", "current", "active"],
  busy: ["running", "pending", "checking"],
  bad: ["failed", "crashed", "revoked", "lost", "withheld", "not ready"],
  warn: ["cancelled", "aborted", "retried", "suspended", "skipped"],
  past: ["replayed", "candidate"],
  idle: [],
};

export function toneOf(status: string): Tone {
  const tones = Object.keys(TONES) as Tone[];
  return tones.find((tone) => TONES[tone].includes(status)) ?? "idle";
}

/** The browser marks an open status as unknown once it has lost the server. */
export function badge(status: string, tone = toneOf(status)): Html {
  const open = (tone === "busy" || status === "queued") && " open";
  return html`<span class="badge ${tone}${open}">${status}</span>`;
}

export function notice(tone: Tone, ...content: Content[]): Html {
  return html`<div class="notice ${tone}">${content}</div>`;
}

export function failure({ code, message }: { code?: string; message?: string }): Html {
  return notice("bad", html`<p>${message} <code class="reason">${code}</code></p>`);
}

/** Stands in for what could not be read, so that the rest of the page still shows. */
export function problem(error: unknown): Html {
  const hint = error instanceof PromoteError && html`<small>${withCode(error.hint)}</small>`;
  return notice(hasKind(error, "access") ? "idle" : "bad", html`<p>${messageOf(error)}</p>`, hint);
}

/** Remedies are written for a terminal, with commands in backticks. */
export function withCode(text: string): Content {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? html`<code>${part}</code>` : part));
}

export function heading(title: Content, ...beside: Content[]): Html {
  return html`<header><h1>${title}</h1>${beside}</header>`;
}

export function section(title: Content, content: Content, beside?: Content): Html {
  return html`<section><h2>${title}<span class="beside">${beside}</span></h2>${content}</section>`;
}

export function empty(content: Content): Html {
  return html`<p class="card empty">${content}</p>`;
}

export function tiles(facts: [name: string, value: Content, note?: Content][]): Html {
  return html`<dl class="tiles card">${facts.map(([name, value, note]) => html`<div><dt>${name}<dd>${value}<small>${note}</small></div>`)}</dl>`;
}

/** Names and values. Those without a value are left out. */
export function fields(values: Record<string, Content>): Html {
  const given = Object.entries(values).filter(([, value]) => value && String(value) !== "");
  return html`<dl class="fields">${given.map(([name, value]) => html`<dt>${name}<dd>${value}`)}</dl>`;
}

export interface Column<Row> {
  name: string;
  cell(row: Row): Content;
  /** `number` is set to the right, and `minor` is left out of a narrow window. */
  kind?: "number" | "minor" | "number minor";
}

/** A row's id lets the focus stay on it when rows come and go. Its first link is what Enter opens. */
export function table<Row>(rows: Row[], idOf: (row: Row) => string, columns: Column<Row>[]): Html {
  const head = columns.map(({ name, kind }) => html`<th class="${kind}" scope="col">${name}`);
  const body = rows.map(
    (row) =>
      html`<tr id="${idOf(row)}">${columns.map(({ cell, kind }) => html`<td class="${kind}">${cell(row)}`)}`,
  );
  return html`<div class="card scrolls"><table><thead><tr>${head}<tbody>${body}</table></div>`;
}

export function meter(shares: [Tone, number][]): Html {
  const parts = shares.filter(([, share]) => share > 0);
  return html`<span class="meter">${parts.map(([tone, share]) => html`<i class="${tone}" style="flex:${share}"></i>`)}</span>`;
}

export function command(text: string): Html {
  return html`<span class="command"><code>${text}</code><button type="button" data-copy="${text}">Copy</button></span>`;
}

/** `whole` is the command that prints what is too long for a page. */
export function block(title: string, value: unknown, whole: string): Html | undefined {
  const text = formatValue(value);
  if (!text) return undefined;
  return titled(title, text.slice(0, MAX_TEXT), text.length > MAX_TEXT && cutShort(whole));
}

export function patchBlock(title: Content, patch: string | undefined, whole: string) {
  if (!patch) return undefined;
  const lines = patch
    .slice(0, MAX_TEXT)
    .split(/(?<=\n)/)
    .map((line) => html`<span class="${kindOfLine(line)}">${line}</span>`);
  return titled(title, lines, patch.length > MAX_TEXT && cutShort(whole), "patch");
}

export function timeOf(when: number | string | undefined): Content {
  if (when === undefined) return undefined;
  return new Date(when).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
}

/** Such as "5 min ago" or "in 3 h", with the time itself as a tooltip. */
export function relative(when: number | string | undefined): Content {
  if (when === undefined) return undefined;
  const minutes = (new Date(when).getTime() - Date.now()) / 60_000;
  const span = describeMinutes(Math.abs(minutes));
  const text = minutes > 0 ? `in ${span}` : `${span} ago`;
  return html`<time title="${timeOf(when)}">${minutes <= 0 && minutes > -1 ? "just now" : text}</time>`;
}

export function grouped(number: number): string {
  return number.toLocaleString("en");
}

export function counted(number: number, singular: string, plural = `${singular}s`): string {
  return `${grouped(number)} ${number === 1 ? singular : plural}`;
}

function describeMinutes(minutes: number): string {
  if (minutes < 90) return `${Math.max(1, Math.round(minutes))} min`;
  return minutes < 48 * 60 ? `${Math.round(minutes / 60)} h` : `${Math.round(minutes / 1440)} days`;
}

function titled(title: Content, text: Content, note: Content, kind = ""): Html {
  // HTML drops one line break after <pre>, which must not be the text's own.
  return html`${title && html`<h3>${title}</h3>`}<pre class="${kind}">\n${text}</pre>${note}`;
}

function cutShort(whole: string): Html {
  return html`<small>Cut short. <code>${whole}</code> gives all of it.</small>`;
}

function kindOfLine(line: string): string {
  if (/^(diff |--- (a\/|\/dev|")|\+\+\+ (b\/|\/dev|")|index )/.test(line)) return "file";
  return { "+": "good", "-": "bad", "@": "busy" }[line.charAt(0)] ?? "";
}
