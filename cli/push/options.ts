import type { ClusterOptions } from "../../core/kube/config.ts";
import type { BuildOptions } from "../build-options.ts";

export interface PushOptions extends BuildOptions, ClusterOptions {
  redisUrl?: string;
  apply: boolean;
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
