import { type Content, type Html, html } from "./html.ts";

export type Query = Record<string, string | undefined>;
type Changes = Record<string, string | number | undefined>;

/** A path with a query, from which empty values are left out. */
export function href(path: string, query: Changes = {}): string {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) if (value) search.set(name, String(value));
  return search.size > 0 ? `${path}?${search}` : path || "?";
}

/** The same page, with some of its query changed. */
export function hereWith(query: Query, changes: Changes): string {
  return href("", { ...query, ...changes });
}

export function runLink(runId: string, text: Content = runId): Html {
  return html`<a href="/workflows/${encodeURIComponent(runId)}">${text}</a>`;
}

/** The id is in the query, since it may hold slashes and dots. */
export function leafLink(id: string, text: Content = id): Html {
  return html`<a href="${href("/leaf", { id })}">${text}</a>`;
}

export function bundleLink(name: string): Html {
  return html`<a href="/bundles/${encodeURIComponent(name)}">${name}</a>`;
}
