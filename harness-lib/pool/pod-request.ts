import type { Store } from "../../core/store/keys.ts";
import {
  type PodRequest,
  REQUEST_MS,
  requestPod,
  withdrawRequest,
} from "../../core/store/pod-requests.ts";

/**
 * Counts a leaf that is not in the harness's line towards its pool's demand, until it is disposed
 * of. A write that fails is made good by the next, or by the request's lapse.
 */
export function keepRequesting(store: Store, request: PodRequest): Disposable {
  const ask = () => void requestPod(store, request).catch(() => {});
  const timer = setInterval(ask, REQUEST_MS / 3).unref();
  ask();
  return {
    [Symbol.dispose]() {
      clearInterval(timer);
      withdrawRequest(store, request).catch(() => {});
    },
  };
}
