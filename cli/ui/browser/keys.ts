import { apply } from "./fields.ts";
import { go } from "./load.ts";

const ROWS = "a.row, tbody tr td:first-child a:first-child, .transcript summary";

const byId = (id: string) => document.getElementById(id) as HTMLAnchorElement | null;
const rows = () => [...document.querySelectorAll<HTMLElement>(ROWS)];

export function listenToKeys(): void {
  addEventListener("keydown", (event) => {
    if (event.metaKey || (event.ctrlKey && !event.getModifierState("AltGraph"))) return;
    const action = actionFor(event.key, event.target as HTMLElement);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

function actionFor(key: string, target: HTMLElement): (() => unknown) | undefined {
  if (target.matches("select")) return undefined;
  if (target.matches("input")) {
    // Escape first empties the field, which the browser does.
    const leaves = key === "Escape" && !(target as HTMLInputElement).value;
    if (leaves) return () => target.blur();
    return key === "Enter" || key === "ArrowDown"
      ? () => toResults(target as HTMLInputElement)
      : undefined;
  }
  // Anywhere but on a row, the arrows scroll.
  const arrows = target.matches(ROWS) && { ArrowDown: () => move(1), ArrowUp: () => move(-1) };
  const actions: Record<string, () => unknown> = {
    ...arrows,
    j: () => move(1),
    k: () => move(-1),
    "]": () => turn(1),
    "[": () => turn(-1),
    "/": () => byId("search")?.focus(),
    Escape: () => byId("close")?.click(),
  };
  return Object.hasOwn(actions, key) ? actions[key] : undefined;
}

async function toResults(search: HTMLInputElement): Promise<void> {
  await apply(search);
  rows()[0]?.focus();
}

/** Goes to the next or the previous row, across pages. An open panel follows. */
async function move(step: 1 | -1): Promise<void> {
  const all = rows();
  const focused = document.activeElement;
  const own = all.findIndex((row) => (row.closest("tr") ?? row).contains(focused));
  const at = own >= 0 ? own : all.findIndex((row) => row.ariaCurrent === "true");
  const hasPanel = byId("close") !== null;
  const next = at < 0 ? all[0] : (all[at + step] ?? (await turn(step, step < 0)));
  next?.focus();
  if (hasPanel && next instanceof HTMLAnchorElement) await go(next.href, { replace: true });
}

/** Gives the row that has the focus on the other page, if there is one. */
async function turn(step: 1 | -1, toLastRow = false): Promise<HTMLElement | undefined> {
  const link = byId(step > 0 ? "page-next" : "page-previous");
  if (!link) return undefined;
  await go(link.href);
  const row = rows().at(toLastRow ? -1 : 0);
  row?.focus();
  return row;
}
