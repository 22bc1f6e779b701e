import { PromoteError } from "../../core/error.ts";
import { type Installation, readInstallation } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { listBundles } from "../../core/resource/read.ts";
import { openStore } from "../cluster/store.ts";
import {
  checkBundleRoom,
  checkCaches,
  checkHistory,
  checkResultRoom,
  checkWritable,
} from "../doctor/budgets.ts";
import {
  checkHarness,
  checkOperator,
  checkPermissions,
  checkPool,
  checkVersions,
} from "../doctor/checks.ts";
import type { Outcome } from "../output/print.ts";
import { count, table } from "../output/style.ts";

interface Finding {
  check: string;
  ok: boolean;
  message: string;
  code?: string;
  hint?: string;
}

export async function doctor(options: ClusterOptions & { pool: string }): Promise<Outcome> {
  const findings = await examine(options);
  const failed = findings.filter(({ ok }) => !ok).map(({ check }) => check);
  const rows = findings.map(({ check, ok, message, hint }) => [
    ok ? "ok" : "FAILED",
    check,
    hint ? `${message}\n${hint}` : message,
  ]);
  const error =
    failed.length > 0 ? new PromoteError("unhealthy", `Failed: ${failed.join(", ")}.`) : undefined;
  return { json: { checks: findings }, text: table(rows), error };
}

/** The first three checks each need the one before. The rest need only those three. */
async function examine(options: ClusterOptions & { pool: string }): Promise<Finding[]> {
  const context = await attempt("context", async () => {
    const api = connect(options);
    const { gitVersion } = await api.request<{ gitVersion: string }>("/version");
    return `${api.server} (Kubernetes ${gitVersion}), namespace ${api.namespace}`;
  });
  if (!context.ok) return [context];

  const api = connect(options);
  const bundles = listBundles(api);
  const crd = await attempt(
    "crd",
    async () => `installed; ${count((await bundles).length, "bundle")} here`,
  );
  if (!crd.ok) return [context, crd];

  const pending = readInstallation(api);
  const chart = await attempt("chart", () => pending.then(() => "installed"));
  if (!chart.ok) return [context, crd, chart];

  const installation = await pending;
  const rest = await Promise.all([
    attempt("permissions", () => checkPermissions(api, installation)),
    examineStore(api, installation),
    attempt("history", () => bundles.then(checkHistory)),
    attempt("caches", () => bundles.then(checkCaches)),
    attempt("operator", () => checkOperator(api)),
    attempt("pool", () => checkPool(api, installation, options.pool)),
    attempt("harness", () => checkHarness(api)),
    attempt("versions", () => checkVersions(installation)),
  ]);
  return [context, crd, chart, ...rest.flat()];
}

/** A Redis that refuses writes can still say what fills it. */
async function examineStore(api: KubeApi, installation: Installation): Promise<Finding[]> {
  const opening = openStore(api, installation);
  const redis = await attempt("redis", async () => {
    await checkWritable(await opening);
    return `answers through ${installation.redis.tunnel.pod}, and takes writes`;
  });
  const store = await opening.catch(() => undefined);
  if (!store) return [redis];
  return Promise.all([
    redis,
    attempt("bundles", () => checkBundleRoom(store)),
    attempt("results", () => checkResultRoom(store)),
  ]).finally(() => store.redis.disconnect());
}

async function attempt(check: string, run: () => Promise<string>): Promise<Finding> {
  try {
    return { check, ok: true, message: await run() };
  } catch (error) {
    if (!(error instanceof PromoteError)) throw error;
    return { check, ok: false, message: error.message, code: error.code, hint: error.hint };
  }
}
