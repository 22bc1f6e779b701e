import type { KubeApi } from "../../core/kube/api.ts";

/** Where a push comes from, as far as that is known. It goes into annotations, never the digest. */
export interface Origin {
  commit?: string;
  pushedBy?: string;
  personalFilesOf?: string;
  /** For a rollback: the digest that was pushed last. */
  rolledBackFrom?: string;
}

/** What `kubectl auth whoami` asks. Every user may. */
export function whoAmI(api: KubeApi): Promise<string | undefined> {
  const apiVersion = "authentication.k8s.io/v1";
  const request = { method: "POST", body: { apiVersion, kind: "SelfSubjectReview" } } as const;
  return api
    .request<{ status: { userInfo: { username: string } } }>(
      `/apis/${apiVersion}/selfsubjectreviews`,
      request,
    )
    .then((review) => review.status.userInfo.username)
    .catch(() => undefined);
}
