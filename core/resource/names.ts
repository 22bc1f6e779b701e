import type { KubeApi } from "../kube/api.ts";

export const GROUP = "promote.dev";
export const API_VERSION = `${GROUP}/v1alpha1`;
export const KIND = "PromotedBundle";
export const PLURAL = "promotedbundles";

export const ANNOTATIONS = {
  /** Set by each push. The operator verifies the store again, and echoes the value in status. */
  pushedAt: `${GROUP}/pushed-at`,
  pushedBy: `${GROUP}/pushed-by`,
  /** Whose personal files the bundle holds, if it holds any. */
  personalFilesOf: `${GROUP}/personal-files-of`,
  commit: `${GROUP}/commit`,
  /** Any new value makes the operator check the store and every pod now. */
  reconcileAt: `${GROUP}/reconcile-requested-at`,
  /** A digest from the history, which is current in place of the spec's while this is set. */
  rollbackTo: `${GROUP}/rollback-to`,
  /** Set by a rollback that rewrites the spec: the digest that was pushed, a comma, and the spec's. */
  rolledBack: `${GROUP}/rolled-back`,
  /** A digest that is admitted without its checks. */
  skipChecks: `${GROUP}/skip-checks`,
  /** Any new value makes the operator drop its verdicts on the wanted revision, and check again. */
  retryChecksAt: `${GROUP}/retry-checks-at`,
  /** Comma-separated digests that no leaf may run. */
  revoked: `${GROUP}/revoked`,
  /** Comma-separated digests that are revoked, and also erased from the store. */
  purged: `${GROUP}/purged`,
  /** On a pod: the container that writes its cache. */
  cacheContainer: `${GROUP}/cache-container`,
} as const;

export function bundlesPath(api: KubeApi, ...segments: string[]): string {
  return api.path(API_VERSION, PLURAL, ...segments);
}
