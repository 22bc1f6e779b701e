import { type Content, type Html, html } from "./html.ts";

export interface Page {
  title: string;
  content: Content;
  /** How often the browser fetches it again. Absent, it never changes. */
  refreshSeconds?: number;
}

export interface Frame {
  /** The context and the namespace. Absent where only this project's runs are served. */
  cluster?: { context?: string; namespace: string };
  /** The path of the part of the site that the page belongs to. */
  section?: string;
}

const SECTIONS = {
  "/": "Overview",
  "/bundles": "Bundles",
  "/pools": "Pools",
  "/leaves": "Leaves",
  "/workflows": "Runs",
  "/schedules": "Schedules",
  "/usage": "Spending",
};

export function layout(
  { title, content, refreshSeconds }: Page,
  { cluster, section }: Frame,
): Html {
  const links = Object.entries(SECTIONS)
    .filter(([path]) => cluster || path === "/workflows")
    .map(
      ([path, name]) =>
        html`<a href="${path}" aria-current="${String(path === section)}">${name}</a>`,
    );
  const place =
    cluster &&
    html`<span class="place" title="Context and namespace">${cluster.context && `${cluster.context} / `}<b>${cluster.namespace}</b></span>`;
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title} · promote</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/page.css">
<script type="module" src="/live.js"></script>
<p id="offline" role="alert" hidden></p>
<div id="page" data-refresh="${refreshSeconds}">
  <nav aria-label="Sections"><b class="brand">promote</b><span class="sections">${links}</span>${place}</nav>
  <main id="main" tabindex="-1">${content}</main>
  <footer><kbd>j</kbd> <kbd>k</kbd> next and previous row <kbd>Enter</kbd> open <kbd>Esc</kbd> close <kbd>/</kbd> search <kbd>[</kbd> <kbd>]</kbd> turn the page</footer>
</div>
</html>`;
}
