import type { Status } from "../../workflow/journal/state.ts";
import { type Html, html } from "./html.ts";

/** While `live`, the page's script fetches it again every second. */
export function layout(title: string, live: boolean, content: Html): Html {
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title} · promote</title>
<link rel="stylesheet" href="/page.css">
<script type="module" src="/live.js"></script>
<nav><a href="/workflows"><b>promote</b> workflows</a></nav>
<main data-live="${String(live)}">${content}</main>
</html>`;
}

export function badge(status: Status | "replayed"): Html {
  return html`<span class="badge ${status}">${status}</span>`;
}

export function timeOf(ms: number): string {
  return new Date(ms).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
}
