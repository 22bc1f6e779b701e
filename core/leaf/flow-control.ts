import type { Http2Session } from "node:http2";
import { MiB } from "../bundle/limits.ts";

/**
 * What one side may send before the other has answered. With HTTP/2's own 64 KiB, a leaf's files would
 * take sixteen round trips through the API server for each MiB. With much more, a ping would wait so
 * long behind them on a slow line that the connection would pass for dead.
 */
const WINDOW_BYTES = MiB;

/** For both ends of a connection to the harness. The setting covers each stream. */
export const SESSION_OPTIONS = {
  maxSessionMemory: 256,
  settings: { initialWindowSize: WINDOW_BYTES },
};

/** The connection as a whole has a window too, which no setting covers. */
export function widenWindow(session: Http2Session): void {
  if (!session.destroyed) session.setLocalWindowSize(WINDOW_BYTES);
}
