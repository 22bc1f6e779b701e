import { apply, applySoon } from "./fields.ts";
import { listenToKeys } from "./keys.ts";
import { go, refresh, start } from "./load.ts";

// The server renders every page, and the address holds all state. This script only turns clicks,
// keys and typing into addresses, and keeps the page up to date in place.

addEventListener("popstate", () => void refresh());

addEventListener("click", (event) => {
  const target = event.target as Element;
  const button = target.closest<HTMLElement>("[data-copy]");
  if (button) return void copy(button);
  const link = target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  void go(link.href, { focus: link.dataset.backTo });
});

addEventListener("input", (event) => {
  const field = event.target as HTMLInputElement;
  if (field.type === "search") applySoon(field);
  else void apply(field);
});

async function copy(button: HTMLElement): Promise<void> {
  await navigator.clipboard.writeText(button.dataset.copy ?? "");
  button.textContent = "Copied";
  setTimeout(() => {
    button.textContent = "Copy";
  }, 1500);
}

listenToKeys();
start();
