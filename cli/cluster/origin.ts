import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { KubeApi } from "../../core/kube/api.ts";

/** Where a push comes from, as far as that is known. It goes into annotations, never the digest. */
export interface Origin {
  commit?: string;
  pushedBy?: string;
  personalFilesOf?: string;
}

export async function findOrigin(api: KubeApi, projectRoot: string): Promise<Origin> {
  const unknown = () => undefined;
  const [commit, pushedBy] = await Promise.all([
    headOf(projectRoot).catch(unknown),
    whoAmI(api).catch(unknown),
  ]);
  return { commit, pushedBy };
}

async function headOf(cwd: string): Promise<string> {
  const { stdout } = await promisify(execFile)("git", ["rev-parse", "--verify", "HEAD"], { cwd });
  return stdout.trim();
}

/** What `kubectl auth whoami` asks. Every user may. */
async function whoAmI(api: KubeApi): Promise<string> {
  const apiVersion = "authentication.k8s.io/v1";
  const review = await api.request<{ status: { userInfo: { username: string } } }>(
    `/apis/${apiVersion}/selfsubjectreviews`,
    { method: "POST", body: { apiVersion, kind: "SelfSubjectReview" } },
  );
  return review.status.userInfo.username;
}
