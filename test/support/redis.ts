import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { Redis } from "ioredis";
import { afterAll, beforeAll } from "vitest";
import { tempDir } from "./files.ts";

/** A real Redis for the test file. The store's `redis` is set before the first test. */
export function useRedis() {
  const store = { redis: undefined as unknown as Redis, prefix: "test", socket: "" };
  let server: ReturnType<typeof spawn>;
  beforeAll(async () => {
    const dir = tempDir();
    store.socket = join(dir, "redis.sock");
    server = spawn(
      "redis-server",
      ["--port", "0", "--unixsocket", store.socket, "--save", "", "--dir", dir],
      {
        stdio: "ignore",
      },
    );
    await once(server, "spawn");
    store.redis = new Redis({
      path: store.socket,
      maxRetriesPerRequest: null,
      retryStrategy: () => 20,
    });
    await store.redis.on("error", () => {}).ping();
  });
  afterAll(() => {
    store.redis.disconnect();
    server.kill();
  });
  return store;
}
