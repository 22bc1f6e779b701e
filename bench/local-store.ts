import { spawn } from "node:child_process";
import { join } from "node:path";
import { Redis } from "ioredis";
import type { Store } from "../core/store/keys.ts";

/** A store in a new Redis on this machine, for times that a tunnel to the cluster's would distort. */
export function startLocalStore(dir: string): Store & { stop(): void } {
  const path = join(dir, "redis.sock");
  const server = spawn("redis-server", ["--port", "0", "--unixsocket", path, "--save", ""], {
    stdio: "ignore",
  });
  const redis = new Redis({ path }).on("error", () => {});
  return {
    prefix: "bench",
    redis,
    stop() {
      redis.disconnect();
      server.kill();
    },
  };
}
