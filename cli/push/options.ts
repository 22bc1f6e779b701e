import type { ClusterOptions } from "../../core/kube/config.ts";
import type { BuildOptions } from "../build-options.ts";
import type { CheckRequests } from "../cluster/apply.ts";

export interface PushOptions extends BuildOptions, ClusterOptions, CheckRequests {
  redisUrl?: string;
  plainHttp?: boolean;
  apply: boolean;
  candidate?: boolean;
  takeOver?: boolean;
  wait: boolean;
  timeout?: number;
  locked?: boolean;
  verify?: boolean;
  yes?: boolean;
  verbose?: boolean;
  watch?: boolean;
  json?: boolean;
}
