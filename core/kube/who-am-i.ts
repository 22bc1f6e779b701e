import type { KubeApi } from "./api.ts";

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
