import { once } from "node:events";
import { connect } from "node:net";
import { messageOf, PromoteError } from "../core/error.ts";
import type { Installation } from "../core/installation.ts";
import { HarnessClient } from "../core/leaf/client.ts";
import type { World } from "./world.ts";

/** Whom the record names for the leaves of checks. */
const USER = "promote-operator";
const SERVICE = "promote-harness";
/** Some networks drop what is sent to a Service without endpoints, where others refuse it. */
const CONNECT_MS = 5000;

/** Nothing connects until a check asks for something. */
export function liveHarness({ harness }: Installation, token = ""): World["openHarness"] {
  return (onAway) =>
    new HarnessClient(
      async () => {
        if (!harness || !token) {
          throw new PromoteError("bad_token", "The operator has no token for the harness.");
        }
        const socket = connect({ host: SERVICE, port: harness.port, noDelay: true });
        try {
          await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_MS) });
          return socket;
        } catch (error) {
          socket.destroy();
          const message = `No harness answers at the Service ${SERVICE}: ${messageOf(error)}.`;
          const away = new PromoteError("harness_unreachable", message);
          onAway(away);
          throw away;
        }
      },
      token,
      Promise.resolve(USER),
    );
}
