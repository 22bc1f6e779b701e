import { PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { isReason } from "../../core/reasons/index.ts";
import { conditionOf, type PromotedBundle } from "../../core/resource/schema.ts";
import { follow } from "./follow.ts";

/** The operator gives a registry 15 s for each of a few requests. */
const PROBE_MS = 90_000;

/** A push fills Redis itself, so Ready does not show that the operator can read the registry. */
export async function waitUntilRestorable(api: KubeApi, ready: PromotedBundle): Promise<void> {
  const { name } = ready.metadata;
  using follower = follow(api, ready);
  const deadline = Date.now() + PROBE_MS;
  for (;;) {
    const bundle = follower.current();
    const { status, reason = "", message } = conditionOf(bundle.status, "Restorable") ?? {};
    if (status === "True") return;
    if (status === "False") {
      throw new PromoteError(
        isReason(reason) ? reason : "api_error",
        `${name} is in Redis and can run, but the operator could not fetch it again. ${message}`,
      );
    }
    if (!(await follower.next(bundle, Math.max(0, deadline - Date.now())))) {
      throw new PromoteError(
        "operator_silent",
        `The operator has not tried the source of ${name}.`,
      );
    }
  }
}
