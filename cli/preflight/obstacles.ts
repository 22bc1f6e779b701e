import { PromoteError } from "../../core/error.ts";
import { shellQuote } from "../../core/shell-quote.ts";
import type { Obstacle } from "../resolve/findings.ts";
import { displayPath, type Locations } from "../resolve/locations.ts";
import { holdsSecret } from "./secrets.ts";

/** Throws if a hook or a server would travel and cannot. It names them all, and each way out. */
export function refuseObstacles(all: Obstacle[], accepted: Set<string>, locations: Locations) {
  const obstacles = all.filter(({ fingerprint }) => !fingerprint || !accepted.has(fingerprint));
  if (obstacles.length === 0) return;
  const described = obstacles.map(({ name, origin, problem, remedy }) => {
    const [what, how] = holdsSecret(problem + remedy)
      ? ["names a path that holds a credential", "Correct the path."]
      : [problem, remedy];
    return `${name} (${displayPath(locations, origin)}) ${what}.\n    ${how} Or leave it behind: ${denial(name)}`;
  });
  const denials = [...new Set(obstacles.map(({ name }) => denial(name)))].join(" ");
  throw new PromoteError(
    obstacles.some(({ fingerprint }) => fingerprint) ? "secret_found" : "cannot_travel",
    ["Nothing was written or sent:", ...new Set(described)].join("\n  "),
    {
      hint: `To go on without them, add: ${denials}. With --runtime pi, every hook and server stays behind.`,
    },
  );
}

function denial(name: string): string {
  return `--deny ${/^[\w./:@-]+$/.test(name) ? name : shellQuote(name)}`;
}
