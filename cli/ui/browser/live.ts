import morphdom from "morphdom";

// The server renders every page. This keeps one up to date in place, so that the reader's
// scroll position, focus and selection survive.

const main = document.querySelector("main") as HTMLElement;

setInterval(() => {
  if (main.dataset.live === "true" && !document.hidden && !pending) void refresh();
}, 1000);

addEventListener("popstate", () => void refresh());

main.addEventListener("click", (event) => {
  const link = (event.target as Element).closest<HTMLAnchorElement>('a[href^="?"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  void refresh();
});

let pending = 0;

async function refresh(): Promise<void> {
  const { href } = location;
  pending++;
  try {
    const markup = await (await fetch(href)).text();
    const next = new DOMParser().parseFromString(markup, "text/html").querySelector("main");
    if (next && href === location.href) morphdom(main, next);
    document.body.classList.remove("offline");
  } catch {
    document.body.classList.add("offline");
  } finally {
    pending--;
  }
}
