import { shellQuote } from "../../core/shell-quote.ts";
import type { Cluster } from "./cluster.ts";

/** A command to paste into a shell. With `cluster`, it reaches that whatever the current context. */
export function commandLine(args: string[], cluster?: Cluster): string {
  const place = cluster?.flags ?? [];
  const quoted = [...args, ...place].map((arg) =>
    /^[\w.:@/-]+$/.test(arg) ? arg : shellQuote(arg),
  );
  return `promote ${quoted.join(" ")}`;
}
