import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { afterAll } from "vitest";
import { openRepository } from "../../cli/registry/open.ts";
import { tempDir, writeTree } from "./files.ts";
import { run } from "./run.ts";

export const LOGIN = { username: "pusher", password: "open-sesame-4711" };
const BCRYPT_OF_PASSWORD = "$2b$04$abcdefghijklmnopqrstuuo6bT7LAS3oDMO8ApB/N/H/clbsiEgqi";

/** Where scripts/packages.sh puts the tools, for a run that did not go through scripts/test. */
const CACHE = process.env.PROMOTE_CACHE ?? join(homedir(), ".cache/promote");
const PATH = [
  join(CACHE, "registry-tools/bin"),
  join(CACHE, "docker-registry/usr/bin"),
  process.env.PATH,
].join(delimiter);

interface Options {
  /** `hostForPods()`, for a registry that the cluster's pods reach. */
  address?: { listen: string; name: string };
  /** Whether it asks for `LOGIN`. */
  password?: boolean;
  /** More of the registry's configuration, as its REGISTRY_* variables. */
  env?: Record<string, string>;
}

export type Registry = Awaited<ReturnType<typeof startRegistry>>;

const cleanups: (() => unknown)[] = [];
afterAll(() => {
  for (const cleanup of cleanups) cleanup();
});

/** A real registry without TLS, which is stopped after the test file. */
export async function startRegistry({ address, password, env: more }: Options = {}) {
  const { listen, name } = address ?? { listen: "127.0.0.1", name: "127.0.0.1" };
  const dir = tempDir();
  const storage = join(dir, "storage");
  writeFileSync(join(dir, "htpasswd"), `${LOGIN.username}:${BCRYPT_OF_PASSWORD}\n`);
  const config = {
    version: "0.1",
    log: { level: "info", accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: storage }, delete: { enabled: true } },
    http: { addr: `${listen}:0`, secret: "test" },
    auth: password ? { htpasswd: { realm: "test", path: join(dir, "htpasswd") } } : undefined,
  };
  writeFileSync(join(dir, "config.yml"), JSON.stringify(config));
  const server = spawn("docker-registry", ["serve", join(dir, "config.yml")], {
    env: { PATH, HOME: dir, ...more },
    stdio: ["ignore", "ignore", "pipe"],
  });
  cleanups.push(() => server.kill("SIGKILL"));
  const port = await new Promise<string>((resolve, reject) => {
    let log = "";
    const read = (chunk: Buffer) => {
      log += chunk;
      const [, found] = /listening on \S+:(\d+)\D/.exec(log) ?? [];
      if (!found) return;
      server.stderr.off("data", read).resume();
      resolve(found);
    };
    server.stderr.on("data", read);
    server.on("error", reject).on("exit", () => reject(new Error(`The registry ended: ${log}`)));
  });
  const host = `${name}:${port}`;
  const env = dockerEnv(password ? [host] : []);
  return {
    host,
    /** For `runTool` and the CLI: a scratch DOCKER_CONFIG with the login. */
    env,
    /** Where the registry keeps a blob, so that a test can spoil it. */
    blobFile: (digest: string) =>
      join(storage, "docker/registry/v2/blobs/sha256", digest.slice(7, 9), digest.slice(7), "data"),
    /** As the CLI would open it. */
    open(path: string) {
      const repository = openRepository(`${host}/${path}`, { plainHttp: true }, env);
      cleanups.push(() => repository.close());
      return repository;
    },
    async stop() {
      if (server.kill("SIGKILL")) await once(server, "exit");
    },
  };
}

/** A config.json, or a pull Secret's .dockerconfigjson, with `LOGIN` for these hosts. */
export function dockerConfigFor(hosts: string[], { username, password } = LOGIN): string {
  const auth = Buffer.from(`${username}:${password}`).toString("base64");
  return JSON.stringify({ auths: Object.fromEntries(hosts.map((host) => [host, { auth }])) });
}

export function dockerEnv(hosts: string[] = []) {
  return { DOCKER_CONFIG: writeTree(tempDir(), { "config.json": dockerConfigFor(hosts) }) };
}

/** Runs a client with a scratch home and Docker configuration, and nothing else of this machine's. */
export function runTool(tool: "oras" | "crane" | "cosign", args: string[], env = {}, cwd?: string) {
  return run(tool, args, { cwd, env: { PATH, HOME: tempDir(), ...dockerEnv(), ...env } });
}
