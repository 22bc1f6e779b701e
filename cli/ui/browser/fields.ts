import { go } from "./load.ts";

const TYPING_MS = 150;

let typing: ReturnType<typeof setTimeout> | undefined;

/** Puts a field's value into the address, and shows the list from its start. */
export function apply({ name, value }: HTMLInputElement): Promise<void> {
  clearTimeout(typing);
  const url = new URL(location.href);
  for (const stale of [name, "page", "agent"]) url.searchParams.delete(stale);
  if (value) url.searchParams.set(name, value);
  return go(url.href, { replace: true });
}

/** Once the typing pauses, unless the reader has gone elsewhere by then. */
export function applySoon(field: HTMLInputElement): void {
  const { href } = location;
  clearTimeout(typing);
  typing = setTimeout(() => href === location.href && void apply(field), TYPING_MS);
}
