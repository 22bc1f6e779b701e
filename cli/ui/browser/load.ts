import morphdom from "morphdom";

const TIMEOUT_MS = 30_000;
const RETRY_SECONDS = 2;

const banner = document.getElementById("offline") as HTMLElement;
const page = () => document.getElementById("page") as HTMLElement;

let latest = 0;
let timer: ReturnType<typeof setTimeout> | undefined;
let shownAt = new Date();

export function start(): void {
  const isRefused = document.getElementById("refused") !== null;
  const url = new URL(location.href);
  const token = url.searchParams.get("token");
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
  // Storage belongs to an origin, which unlike a cookie's scope includes the port.
  if (token && !isRefused) localStorage.setItem("token", token);
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden && page().dataset.refresh) void refresh();
  });
  if (isRefused && localStorage.getItem("token")) void refresh();
  else schedule();
}

/** Shows another address. `focus` is the id of what then takes the focus. */
export async function go(href: string, { replace = false, focus = "" } = {}): Promise<void> {
  const isOtherPage = new URL(href).pathname !== location.pathname || href.includes("/leaf?");
  history[replace ? "replaceState" : "pushState"](null, "", href);
  if (!(await refresh())) return;
  if (isOtherPage) {
    scrollTo(0, 0);
    document.getElementById("main")?.focus({ preventScroll: true });
  }
  document.getElementById(focus)?.focus();
  // In a narrow window, the panel that closed may have been above the chosen row.
  document.activeElement?.closest("a.row")?.scrollIntoView({ block: "nearest" });
}

/** Says whether the answer is shown, which it is not if a later request has begun. */
export async function refresh(): Promise<boolean> {
  const number = ++latest;
  clearTimeout(timer);
  const next = await fetchPage().catch(() => undefined);
  if (number !== latest) return false;
  if (next) show(next);
  else showOffline();
  schedule();
  return next !== undefined;
}

function schedule(): void {
  const seconds = banner.hidden ? Number(page().dataset.refresh) : RETRY_SECONDS;
  if (!seconds) return;
  timer = setTimeout(() => (document.hidden ? schedule() : void refresh()), seconds * 1000);
}

async function fetchPage(): Promise<Document> {
  const response = await fetch(location.href, {
    headers: { authorization: `Bearer ${localStorage.getItem("token")}` },
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/** Changes only what differs, so that the scroll position, the focus and a selection survive. */
function show(next: Document): void {
  const focused = document.activeElement as HTMLElement | null;
  const row = focused?.closest("tr[id]")?.id;
  const isSamePage = next.title === document.title;
  document.title = next.title;
  banner.hidden = true;
  shownAt = new Date();
  morphdom(page(), next.getElementById("page") as HTMLElement, {
    onBeforeElUpdated(from, to) {
      if (from instanceof HTMLDetailsElement && isSamePage) to.toggleAttribute("open", from.open);
      const isInUse = from === focused && from.matches("input, select") && isSamePage;
      return !isInUse && (from.matches("input, select") || !from.isEqualNode(to));
    },
  });
  // An element that is moved loses the focus.
  if (!focused || focused === document.activeElement) return;
  const same = focused.isConnected ? focused : document.getElementById(focused.id);
  (same ?? document.getElementById(row ?? "")?.querySelector("a"))?.focus({ preventScroll: true });
}

function showOffline(): void {
  const since = shownAt.toLocaleTimeString("en-GB");
  const message = `The server has stopped. This is the page as it was at ${since}.`;
  if (banner.textContent !== message) banner.textContent = message;
  banner.hidden = false;
  for (const badge of document.querySelectorAll(".badge.open")) {
    badge.className = "badge idle";
    badge.textContent = "unknown";
  }
}
