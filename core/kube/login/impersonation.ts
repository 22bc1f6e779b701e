import { PromoteError } from "../../error.ts";
import type { KubeUser } from "../config-file.ts";

/** The headers for a kubeconfig's `as`, `as-uid`, `as-groups` and `as-user-extra`. */
export function impersonationHeaders(user: KubeUser): Record<string, string[]> {
  const details: [string, string[]][] = [
    ["Impersonate-Uid", user.impersonateUid ? [user.impersonateUid] : []],
    ["Impersonate-Group", user.impersonateGroups ?? []],
  ];
  for (const [key, values] of Object.entries(user.impersonateExtra ?? {})) {
    // A header's name cannot hold brackets, which encodeURIComponent lets through.
    const escaped = encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29");
    details.push([`Impersonate-Extra-${escaped}`, values]);
  }
  const headers = details.filter(([, values]) => values.length > 0);
  if (user.impersonateUser) headers.push(["Impersonate-User", [user.impersonateUser]]);
  else if (headers.length > 0) {
    const message = `The kubeconfig's user "${user.name}" has as-uid, as-groups or as-user-extra without \`as\`.`;
    throw new PromoteError("no_kubeconfig", message, { hint: "Name the user to act as in `as`." });
  }
  return Object.fromEntries(headers.map(([name, values]) => [name, values.map(asUtf8)]));
}

/** Node sends one byte for each character of a header, and the API server reads UTF-8. */
function asUtf8(value: string): string {
  return Buffer.from(value).toString("latin1");
}
