import { setGlobalProxyFromEnv } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { messageOf } from "../../core/error.ts";
import { parseInstallation } from "../../core/installation.ts";
import { KubeApi } from "../../core/kube/api.ts";
import { loadKubeConfig } from "../../core/kube/config.ts";
import { createLogger } from "../../core/logger.ts";
import { openServiceStore } from "../../core/store/service.ts";
import { PI_VERSION, VERSION } from "../../core/versions.ts";
import { ModelGateway } from "../gateway/gateway.ts";
import { Admission } from "../leaf/admit.ts";
import { ConfigResolver } from "../leaf/bundle-config.ts";
import { Pods } from "../pool/pods.ts";
import { SandboxPool } from "../pool/pool.ts";
import { ClaudeRuntime } from "../runtimes/claude/runtime.ts";
import { PiRuntime } from "../runtimes/pi/runtime.ts";
import { Spending } from "../spending/spending.ts";
import { Harness } from "./harness.ts";
import { runSettingsSchema } from "./jobs/manifests.ts";
import { watchModelKey } from "./model-key.ts";
import { harnessSettingsSchema } from "./settings.ts";
import { readWebhookSettings } from "./webhook/settings.ts";

const env = z
  .object({
    PROMOTE_INSTALLATION: z.string(),
    PROMOTE_REDIS_PASSWORD: z.string().optional(),
    PROMOTE_TOKEN: z.string().trim().min(16),
    PROMOTE_HARNESS: z.string().default("{}"),
    PROMOTE_RUNS: z.string(),
    PROMOTE_MODEL: z.string(),
    PROMOTE_MODEL_KEY: z.string().optional(),
    PROMOTE_POD_IP: z.string().default("127.0.0.1"),
    PROMOTE_LOG_LEVEL: z.string().default("info"),
  })
  .parse(process.env);

const log = createLogger(env.PROMOTE_LOG_LEVEL);
const warn = (error: unknown) => log.warn(messageOf(error));
log.info({ version: VERSION, pi: PI_VERSION }, "Starting.");

// NODE_USE_ENV_PROXY would not do: importing Pi replaces the dispatcher that it sets up.
setGlobalProxyFromEnv();

const installation = parseInstallation(env.PROMOTE_INSTALLATION);
const settings = harnessSettingsSchema.parse(JSON.parse(env.PROMOTE_HARNESS));
const pi = await PiRuntime.create({
  ...JSON.parse(env.PROMOTE_MODEL),
  apiKey: env.PROMOTE_MODEL_KEY,
});
const api = new KubeApi(loadKubeConfig());
const store = openServiceStore(installation, env.PROMOTE_REDIS_PASSWORD);
store.redis.on("error", warn);

const admission = new Admission(api, store, {
  onError: warn,
  onChange: () => harness.enforceRevocations(),
});
const pods = new Pods(api, installation.poolLabel, warn, installation.pools);
const sandboxes = new SandboxPool(pods, store, settings);
const configs = new ConfigResolver(store, { resources: admission.bundles.items });
// It serves until the process exits, and so for as long as a draining replica has leaves.
const gateway = await ModelGateway.start(pi.models, { port: 8082, address: env.PROMOTE_POD_IP });
const runtimes = { pi, claude: new ClaudeRuntime(gateway) };
const spending = new Spending(installation.spending, store);
const harness = new Harness({
  settings,
  webhook: readWebhookSettings(process.env),
  log,
  store,
  admission,
  configs,
  runtimes,
  pods,
  sandboxes,
  spending,
  jobs: { api, runSettings: runSettingsSchema.parse(JSON.parse(env.PROMOTE_RUNS)) },
});
gateway.onRefusal = ({ why }) => harness.metrics.gatewayRefusals.inc({ why });

for (const signal of ["SIGTERM", "SIGINT"]) {
  process.once(signal, () => {
    log.info({ signal }, "Shutting down.");
    void harness
      .stop()
      .finally(() => gateway.close())
      .finally(() => process.exit(0));
  });
}
// One leaf's stray rejection must not interrupt all the others.
process.on("unhandledRejection", (error) => log.error({ err: error }, "Unhandled rejection."));

const forever = new AbortController().signal;
if (env.PROMOTE_MODEL_KEY === undefined) {
  await watchModelKey(api, (key) => pi.models.useKey(key), warn).start(forever);
}
await Promise.all([admission.start(forever), pods.watch.start(forever)]);
await harness.start({
  token: env.PROMOTE_TOKEN,
  port: 8080,
  http2Port: installation.harness?.port ?? 8081,
});
for (;;) {
  await sleep(settings.leaseSeconds * 250);
  await sandboxes.tidy().catch(warn);
}
