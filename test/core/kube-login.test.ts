import { once } from "node:events";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import * as fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { parse, stringify } from "yaml";
import { KubeApi } from "../../core/kube/api.ts";
import { loadKubeConfig } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { connectToPod, execInPod } from "../../core/kube/pod-stream.ts";
import { proxyFromEnvironment } from "../../core/kube/proxy.ts";
import {
  authority,
  certificate,
  kubeconfigOf,
  listen,
  plugin,
  serving,
  startApiServer,
} from "../support/api-server.ts";
import { tempDir, writeTree } from "../support/files.ts";

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

const skipAhead = (ms: number) => vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + ms });
const whoIs = (caller) => caller.certificate ?? caller.authorization?.slice("Bearer ".length);

/** Without `user`, a plugin that answers with the file `status` and counts its runs. */
async function setUp(user?: object, files = {}) {
  const server = await startApiServer();
  const dir = writeTree(tempDir(), { runs: "", ...files });
  const kubeconfig = join(dir, "config");
  const cluster = { server: server.url, "certificate-authority-data": btoa(authority.cert) };
  const saveConfig = (user, more = {}) => {
    const content = `# Mine.\n${stringify(kubeconfigOf({ ...cluster, ...more }, user))}`;
    writeFileSync(kubeconfig, content, { mode: 0o600 });
  };
  saveConfig(user ?? { exec: plugin(`cd ${dir}; printf x >>runs; credential "$(cat status)"`) });
  return {
    server,
    kubeconfig,
    saveConfig,
    api: connect({ kubeconfig }),
    write: (more) => writeTree(dir, more),
    issue: (status: object) => writeTree(dir, { status: JSON.stringify(status) }),
    runs: () => readFileSync(join(dir, "runs")).length,
    callers: () => server.seen.map(whoIs),
    revoke(name: string) {
      server.refuse = (caller) => (whoIs(caller) === name ? [401] : undefined);
    },
  };
}

const certificates = { old: certificate("old", "authority"), new: certificate("new", "authority") };
const asCertificate = (name) => ({
  clientCertificateData: certificates[name].cert,
  clientKeyData: certificates[name].key,
});
const cat = (api) => execInPod(api, { pod: "p", container: "c" }, ["cat"]);

describe.each([
  ["token", (token) => ({ token })],
  ["certificate", asCertificate],
])("a plugin's %s", (_, statusOf) => {
  test.each([
    ["a request", (api) => api.request("/api", { method: "POST", body: {} })],
    ["a watch", async (api) => text(await api.open("/api", {}, new AbortController().signal))],
    ["an exec", async (api) => (await cat(api)).destroy()],
    ["a tunnel", async (api) => (await connectToPod(api, "p", 1)).destroy()],
  ])("is replaced, once for all, when it is refused in %s", async (_, use) => {
    const { api, issue, revoke, runs, callers } = await setUp();
    issue(statusOf("old"));
    await Promise.all([use(api), use(api)]);
    issue(statusOf("new"));
    revoke("old");
    await Promise.all([use(api), use(api)]);
    expect([callers().slice(-1), runs()]).toEqual([["new"], 2]);
  });

  test("is replaced when it expires, and a stream that is open goes on", async () => {
    const { api, issue, callers } = await setUp();
    issue({ ...statusOf("old"), expirationTimestamp: new Date(Date.now() + 600_000) });
    const stream = await cat(api);
    issue(statusOf("new"));
    await api.request("/api");
    skipAhead(601_000);
    await api.request("/api");
    expect(callers()).toEqual(["old", "old", "new"]);
    stream.write("still here");
    expect(String((await once(stream, "data"))[0])).toBe("still here");
    stream.destroy();
  });
});

test("a certificate is replaced at its own end, if the plugin names none", async () => {
  const { api, issue, callers } = await setUp();
  issue(asCertificate("old"));
  await api.request("/api");
  issue(asCertificate("new"));
  skipAhead(31 * 86_400_000);
  await api.request("/api");
  expect(callers()).toEqual(["old", "new"]);
});

test("credentials that stay refused are an error, not a loop of logins", async () => {
  const { api, issue, revoke, runs } = await setUp();
  issue({ token: "old" });
  revoke("old");
  await expect(api.request("/api")).rejects.toMatchObject({ code: "unauthorized" });
  expect(runs()).toBe(2);
});

test("a login in another terminal is picked up, unless it is to another cluster", async () => {
  const { api, saveConfig, revoke, callers } = await setUp({ token: "old" });
  await api.request("/api");
  revoke("old");
  saveConfig({ token: "foreign" }, { server: "https://127.0.0.1:1" });
  await expect(api.request("/api")).rejects.toMatchObject({ code: "unauthorized" });
  saveConfig({ token: "new" });
  await api.request("/api");
  expect(new Set(callers())).toEqual(new Set(["old", "new"]));
});

describe("in a pod", () => {
  test("the service account's token is read again after a minute, and when it is refused", async () => {
    const { server, revoke, callers } = await setUp();
    const root = tempDir();
    const mount = (files) =>
      writeTree(join(root, "var/run/secrets/kubernetes.io/serviceaccount"), files);
    mount({ token: "first", "ca.crt": authority.cert });
    vi.stubEnv("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    vi.stubEnv("KUBERNETES_SERVICE_PORT", String(server.port));
    const config = new KubeConfig();
    config.loadFromCluster(root);
    const api = new KubeApi(config);

    await api.request("/api");
    mount({ token: "second" });
    skipAhead(61_000);
    await api.request("/api");
    mount({ token: "third" });
    revoke("second");
    await api.request("/api");
    expect(callers()).toEqual(["first", "second", "second", "third"]);
  });

  test("an empty kubeconfig does not count, and the model's proxy is not used", () => {
    vi.stubEnv("KUBECONFIG", join(writeTree(tempDir(), { config: "" }), "config"));
    vi.stubEnv("KUBERNETES_SERVICE_HOST", "192.0.2.1");
    vi.stubEnv("KUBERNETES_SERVICE_PORT", "443");
    vi.stubEnv("HTTPS_PROXY", "http://127.0.0.1:1");
    const cluster = loadKubeConfig().getCurrentCluster();
    expect([cluster.server, cluster.environmentProxy]).toEqual([
      "https://192.0.2.1:443",
      undefined,
    ]);
  });
});

test.each(["header", "form"])(
  "an OIDC token is refreshed and saved, with the client's secret in the %s",
  async (place) => {
    const jwt = (seconds) => `e30.${btoa(JSON.stringify({ exp: Date.now() / 1000 + seconds }))}.s`;
    const issued = [];
    const provider = https.createServer(serving, async (request, response) => {
      if (request.method === "GET") return response.end(`{"token_endpoint":"${issuer}/token"}`);
      const form = new URLSearchParams(await text(request));
      const client =
        place === "form"
          ? `${form.get("client_id")}:${form.get("client_secret")}`
          : atob(request.headers.authorization.slice("Basic ".length));
      if (client !== "cli:secret" || form.get("refresh_token") !== `once-${issued.length}`)
        return response.writeHead(400).end('{"error":"invalid_grant"}');
      issued.push(jwt(600));
      response.end(
        JSON.stringify({ id_token: issued.at(-1), refresh_token: `once-${issued.length}` }),
      );
    });
    const issuer = `https://127.0.0.1:${await listen(provider)}`;
    const config = {
      "idp-issuer-url": issuer,
      "idp-certificate-authority-data": btoa(authority.cert),
      "client-id": "cli",
      "client-secret": "secret",
      "id-token": jwt(-1),
      "refresh-token": "once-0",
    };
    const { api, kubeconfig, callers } = await setUp({ "auth-provider": { name: "oidc", config } });
    await api.request("/api");
    await connect({ kubeconfig }).request("/api");
    skipAhead(601_000);
    await api.request("/api");

    expect(callers()).toEqual([issued[0], issued[0], issued[1]]);
    const saved = readFileSync(kubeconfig, "utf8");
    expect(parse(saved).users[0].user["auth-provider"].config).toEqual({
      ...config,
      "id-token": issued[1],
      "refresh-token": "once-2",
    });
    expect([saved.split("\n")[0], statSync(kubeconfig).mode & 0o777]).toEqual(["# Mine.", 0o600]);
  },
);

describe("Retry-After", () => {
  test("is waited out", async () => {
    const { api, server } = await setUp({ token: "t" });
    const opensAt = Date.now() + 2500;
    server.refuse = () => (Date.now() < opensAt ? [429, { "retry-after": "3" }] : undefined);
    await api.request("/api", { method: "POST", body: {} });
    expect(server.seen.length).toBeLessThanOrEqual(2);
  });

  test.each([
    ["0", 11],
    ["3600", 1],
  ])("of %s seconds is tried %i times", async (seconds, tries) => {
    const { api, server } = await setUp({ token: "t" });
    server.refuse = () => [429, { "retry-after": seconds }];
    await expect(api.request("/api")).rejects.toThrow("429");
    await expect(cat(api)).rejects.toThrow("429");
    expect(server.seen).toHaveLength(2 * tries);
  });
});

describe("NO_PROXY", () => {
  const isProxied = (server: string, NO_PROXY: string) =>
    proxyFromEnvironment(new URL(`https://${server}`), { HTTPS_PROXY: "p:1", NO_PROXY }) !==
    undefined;

  test.each([
    ["api.corp.test", "other.test, CORP.test", false],
    ["corp.test", "corp.test", false],
    ["corp.test", ".corp.test", true],
    ["api.corp.test", "*.corp.test", false],
    ["notcorp.test", "corp.test", true],
    ["corp.test", "corp.test:443", false],
    ["corp.test:6443", "corp.test:443", true],
    ["corp.test", "a,*", false],
    ["192.0.2.9:6443", "192.0.2.0/24", false],
    ["192.0.2.9:6443", "192.0.2.0/29,2.9,192.0.2.9/33", true],
    ["192.0.2.9:6443", "192.0.2.9:6443", false],
    ["[2001:db8::1]", "2001:db8::/32", false],
    ["[2001:db8::1]", "2001:db8:0::1", false],
    ["[2001:db8::1]:6443", "[2001:db8::1]:6443", false],
    ["[::1]", "", false],
    ["localhost", "", false],
  ])("%s with %j is proxied: %s", (server, exceptions, expected) => {
    expect(isProxied(server, exceptions)).toBe(expected);
  });

  test("an entry is not undone by whatever stands beside it", async () => {
    const junk = fc.string({ unit: fc.constantFrom(..."019af.:/[]*, ") });
    const host = fc.oneof(fc.domain(), fc.ipV4());
    await fc.assert(
      fc.asyncProperty(host, junk, async (name, other) => !isProxied(name, `${other},${name}`)),
    );
  });
});
