import { quantityToScalar } from "@kubernetes/client-node/dist/util.js";

/** The API server stores whole numbers with a suffix, or an exponent such as 2e9. */
export function bytesOf(quantity = "0"): number {
  return Number(quantity) || Number(quantityToScalar(quantity));
}
