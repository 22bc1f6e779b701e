import { type Content, type Html, html } from "./html.ts";
import { hereWith, type Query } from "./links.ts";
import { grouped } from "./parts.ts";

// A page's state is its query, so each control is a link or a field that changes one value of it.

export interface Paged<Item> {
  items: Item[];
  pager: Content;
}

/** Links of which one is chosen. The first is the default. */
export function tabs(query: Query, name: string, choices: [value: string, text: Content][]): Html {
  const chosen = choices.find(([value]) => value === query[name]) ?? choices[0];
  const links = choices.map(([value, text]) => {
    const target = hereWith(query, { [name]: value, page: undefined, agent: undefined });
    return html`<a id="${name}-${value}" href="${target}" aria-current="${String(value === chosen?.[0])}">${text}</a>`;
  });
  return html`<span class="tabs">${links}</span>`;
}

export function searchField(query: Query, hint: string): Html {
  return html`<input id="search" type="search" name="q" value="${query.q}" placeholder="${hint}" aria-label="${hint}" autocomplete="off" spellcheck="false">`;
}

export function select(query: Query, name: string, choices: [value: string, text: string][]): Html {
  const options = choices.map(
    ([value, text]) =>
      html`<option value="${value}" ${value === (query[name] ?? "") && "selected"}>${text}</option>`,
  );
  return html`<select id="select-${name}" name="${name}" aria-label="${name}">${options}</select>`;
}

/** The page of `all` that the query names, or else the one that has the item at `index`. */
export function paged<Item>(query: Query, all: Item[], size: number, index = 0): Paged<Item> {
  const last = Math.max(1, Math.ceil(all.length / size));
  const wanted = Number.parseInt(query.page ?? "", 10) || Math.floor(index / size) + 1;
  const page = Math.min(Math.max(1, wanted), last);
  const start = (page - 1) * size;
  const items = all.slice(start, start + size);
  const turn = (id: string, to: number, text: string) =>
    to >= 1 && to <= last && to !== page
      ? html`<a id="page-${id}" href="${hereWith(query, { page: to, agent: undefined })}" aria-label="The ${id} page">${text}</a>`
      : html`<span aria-hidden="true">${text}</span>`;
  const range = `${grouped(start + 1)}–${grouped(start + items.length)} of ${grouped(all.length)}`;
  const pager = html`<span class="pager"><small>${range}</small>${turn("first", 1, "«")}${turn("previous", page - 1, "‹")}${turn("next", page + 1, "›")}${turn("last", last, "»")}</span>`;
  return { items, pager: last > 1 && pager };
}
