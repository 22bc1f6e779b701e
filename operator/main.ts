import { hostname } from "node:os";
import * as z from "zod";
import { parseInstallation } from "../core/installation.ts";
import { createLogger } from "../core/logger.ts";
import { DEFAULT_MEMORY_BYTES } from "../core/store/shares.ts";
import { VERSION } from "../core/versions.ts";
import { BundleOperator } from "./operator.ts";
import { parseMemory } from "./store/memory.ts";

const env = z
  .object({
    PROMOTE_INSTALLATION: z.string(),
    PROMOTE_REDIS_PASSWORD: z.string().optional(),
    PROMOTE_TOKEN: z.string().trim().optional(),
    PROMOTE_PUBLIC_KEYS: z.string().optional(),
    PROMOTE_IDENTITY: z.string().default(hostname()),
    PROMOTE_PORT: z.coerce.number().default(8080),
    PROMOTE_LEASE_SECONDS: z.coerce.number().default(15),
    PROMOTE_RETIRE_AFTER_SECONDS: z.coerce.number().default(3600),
    PROMOTE_REDIS_MAXMEMORY: z.string().transform(parseMemory).default(DEFAULT_MEMORY_BYTES),
    PROMOTE_KEEP_UNNAMED_SECONDS: z.coerce.number().default(86_400),
    PROMOTE_OCI_CA: z.string().optional(),
    PROMOTE_OCI_PROXY: z.string().optional(),
    PROMOTE_OCI_NO_PROXY: z.string().optional(),
    PROMOTE_LOG_LEVEL: z.string().default("info"),
  })
  .parse(process.env);

const log = createLogger(env.PROMOTE_LOG_LEVEL);

const operator = new BundleOperator(
  {
    installation: parseInstallation(env.PROMOTE_INSTALLATION),
    redisPassword: env.PROMOTE_REDIS_PASSWORD,
    harnessToken: env.PROMOTE_TOKEN,
    registryNetwork: {
      ca: env.PROMOTE_OCI_CA,
      env: {
        HTTPS_PROXY: env.PROMOTE_OCI_PROXY,
        HTTP_PROXY: env.PROMOTE_OCI_PROXY,
        NO_PROXY: env.PROMOTE_OCI_NO_PROXY,
      },
    },
    publicKeys: env.PROMOTE_PUBLIC_KEYS,
    identity: env.PROMOTE_IDENTITY,
    port: env.PROMOTE_PORT,
    leaseSeconds: env.PROMOTE_LEASE_SECONDS,
    retireAfterSeconds: env.PROMOTE_RETIRE_AFTER_SECONDS,
    memoryBytes: env.PROMOTE_REDIS_MAXMEMORY,
    keepUnnamedSeconds: env.PROMOTE_KEEP_UNNAMED_SECONDS,
  },
  log,
);

for (const signal of ["SIGTERM", "SIGINT"]) {
  process.once(signal, () => {
    log.info({ signal }, "Shutting down.");
    void operator.shutDown().finally(() => process.exit(0));
  });
}

log.info({ version: VERSION }, "Starting.");
await operator.start();
