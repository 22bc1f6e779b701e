import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { Redis } from "ioredis";
import { afterAll, vi } from "vitest";
import { ROOT, tempDir, writeTree } from "./files.ts";

const cleanUps = [];
afterAll(() => {
  for (const cleanUp of cleanUps) cleanUp();
});

/** The users that docs/install.md gives, so that the page is known to be right. */
export function documentedUsers(namespace: string): string[] {
  const documented = readFileSync(join(ROOT, "docs/install.md"), "utf8").match(/^user .*$/gm);
  return documented.map((line) =>
    line.replaceAll("NAMESPACE", namespace).replace("PASSWORD", `secret-${namespace}`),
  );
}

async function listen(server: net.Server, host: string): Promise<number> {
  await once(server.listen(0, host).unref(), "listening");
  return server.address().port;
}

async function startRedis(binary: string, namespace: string) {
  const finder = net.createServer();
  const port = await listen(finder, "127.0.0.1");
  await once(finder.close(), "close");
  const settings = [`port ${port}`, "bind 127.0.0.1", 'save ""', "repl-diskless-sync-delay 0"];
  const cwd = writeTree(tempDir(), {
    conf: [...settings, ...documentedUsers(namespace)].join("\n"),
  });
  const server = spawn(binary, ["conf"], { cwd, stdio: ["ignore", "ignore", "inherit"] });
  const admin = new Redis({ host: "127.0.0.1", port, retryStrategy: () => 50 });
  cleanUps.push(() => {
    admin.disconnect();
    server.kill();
  });
  await admin.on("error", () => {}).ping();
  return { port, admin };
}

/**
 * A primary and its replica behind one address, as a managed Redis has them. They are of the oldest
 * version that promote supports, if that is installed, and have the documented users.
 */
export async function startRedisPair(
  namespace: string,
  { host = "127.0.0.1", binary = process.env.PROMOTE_OLD_REDIS ?? "redis-server" } = {},
) {
  let [primary, replica] = await Promise.all([1, 2].map(() => startRedis(binary, namespace)));
  let target = primary;
  const links = new Set<{ client: net.Socket; upstream: net.Socket; isSilent?: boolean }>();
  const proxy = net.createServer({ noDelay: true }, (client) => {
    const upstream = net.connect({ port: target.port, host: "127.0.0.1", noDelay: true });
    const link = { client, upstream };
    links.add(link);
    for (const socket of [client, upstream]) {
      socket.on("error", () => {});
      socket.on("close", () => {
        if (link.isSilent) return;
        links.delete(link);
        client.destroy();
        upstream.destroy();
      });
    }
    client.pipe(upstream).pipe(client);
  });

  async function replicate() {
    await replica.admin.replicaof("127.0.0.1", primary.port);
    const isInSync = async () => (await replica.admin.info()).includes("master_link_status:up");
    await vi.waitUntil(isInSync, { timeout: 50_000 });
  }
  await replicate();

  const pair = {
    port: await listen(proxy, host),
    primary: () => primary.admin,
    /** How many connections the address still passes on to the replica. */
    strays: () =>
      [...links].filter((link) => !link.isSilent && link.upstream.remotePort === replica.port)
        .length,
    /** The two change roles. The address still leads to the old primary. */
    async swapRoles() {
      await primary.admin.publish("sync", "");
      await primary.admin.wait(1, 0);
      [primary, replica] = [replica, primary];
      await primary.admin.replicaof("NO", "ONE");
      await replicate();
    },
    /** New connections reach the primary. Open ones stay where they are. */
    moveAddress() {
      target = primary;
    },
    /** Open connections carry nothing more, and nothing tells their clients. */
    silence() {
      for (const link of links) {
        link.isSilent = true;
        link.client.unpipe().pause();
        link.upstream.unpipe().destroy();
      }
    },
  };
  return pair;
}
