import { spawnSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import {
  authority,
  certificate,
  HIDDEN_HOST,
  kubeconfigOf,
  listen,
  PLUGIN_VERSION,
  plugin,
  serving,
  startApiServer,
  startProxies,
} from "../support/api-server.ts";
import { ROOT } from "../support/files.ts";
import { laptop } from "../support/laptop.ts";
import { run } from "../support/run.ts";

// Each case says what the API server must see. kubectl, which comes with the local cluster, is held
// to the same.
const hasKubectl = !spawnSync("kubectl", ["version", "--client"]).error;
const CLIENTS = [
  [process.execPath, join(ROOT, "bin/promote.js"), "status"],
  ...(hasKubectl ? [["kubectl", "version"]] : []),
];

const proxies = await startProxies();
const alice = certificate("alice", "authority");
const bearer = (token: string) => ({ authorization: `Bearer ${token}` });

/** `cluster` may use $PORT. `save` turns the kubeconfig into files. */
async function setUp({ cluster = {}, user = { token: "t" }, files, env, plain, save }) {
  const server = await startApiServer({ plain });
  const usual = { server: server.url, "certificate-authority-data": btoa(authority.cert) };
  const given = JSON.parse(JSON.stringify({ ...usual, ...cluster }).replace("$PORT", server.port));
  const config = kubeconfigOf(given, user);
  const saved = save?.(stringify(config), config) ?? { "~/.kube/config": stringify(config) };
  const machine = laptop({ ...files, ...saved }, env);
  for (const name of Object.keys(files ?? {})) chmodSync(machine.path(name), 0o700);

  /** What each client's run gave, and who the server took it for. */
  async function runClients({ wrapper = [], input = "" } = {}) {
    const results = [];
    for (const client of CLIENTS) {
      const [command, ...args] = [...wrapper, ...client];
      const result = await run(command, args, { cwd: machine.project, env: machine.env, input });
      results.push({ ...result, client: client.at(-2), caller: server.seen.splice(0)[0] });
    }
    return results;
  }
  return { server, machine, runClients };
}

async function expectCaller(setup, caller, how?) {
  const results = await (await setUp(setup)).runClients(how);
  for (const result of results) {
    expect([result.code, result.caller], result.client + result.stderr).toEqual([0, caller]);
  }
  return results;
}

const NO_DATA = { "certificate-authority-data": undefined };
const asConfig = (data: string | Buffer) => ({ "~/.kube/config": data });

test.runIf(process.env.CI)("kubectl is there to compare with", () => expect(hasKubectl).toBe(true));

test.each([
  [
    "tokenFile, beside the kubeconfig",
    { user: { tokenFile: "token" }, files: { "~/.kube/token": "filed\r\n" } },
    bearer("filed"),
  ],
  [
    "tokenFile before token",
    { user: { token: "t", tokenFile: "token" }, files: { "~/.kube/token": "filed" } },
    bearer("filed"),
  ],
  ["token before exec", { user: { token: "t", exec: plugin("exit 1") } }, bearer("t")],
  ["a password", { user: { username: "a", password: "b:c" } }, { authorization: "Basic YTpiOmM=" }],
  [
    "certificates by relative paths",
    {
      cluster: { ...NO_DATA, "certificate-authority": "../pki/ca" },
      user: { "client-certificate": "crt", "client-key": "./key" },
      files: { "~/pki/ca": authority.cert, "~/.kube/crt": alice.cert, "~/.kube/key": alice.key },
    },
    { certificate: "alice" },
  ],
  [
    "impersonation",
    {
      user: {
        token: "t",
        as: "José 李",
        "as-uid": "7",
        "as-groups": ["a, b", "c"],
        "as-user-extra": { "acme.com/(team)": ["x", "z"] },
      },
    },
    {
      ...bearer("t"),
      "impersonate-user": "José 李",
      "impersonate-uid": "7",
      "impersonate-group": "a, b | c",
      "impersonate-extra-acme.com%2f%28team%29": "x | z",
    },
  ],
  [
    "plain HTTP, which gets no credentials",
    { plain: true, user: { token: "t", as: "bob" } },
    { "impersonate-user": "bob" },
  ],
  ["a server with no scheme", { plain: true, cluster: { server: "127.0.0.1:$PORT" } }, {}],
  [
    "a path prefix",
    { cluster: { server: "https://127.0.0.1:$PORT/k8s/clusters/c-1/" } },
    { ...bearer("t"), prefix: "/k8s/clusters/c-1" },
  ],
  ...[HIDDEN_HOST, "192.0.2.7"].map((name) => [
    `tls-server-name: ${name}`,
    { cluster: { server: "https://localhost:$PORT", "tls-server-name": name } },
    bearer("t"),
  ]),
  [
    "the server's own certificate as the authority",
    { cluster: { "certificate-authority-data": btoa(serving.cert) } },
    bearer("t"),
  ],
  [
    "a list of files, in which the first to say a thing wins",
    {
      env: { KUBECONFIG: "missing:empty::a/first:second" },
      files: { "a/token": "first" },
      save: (_, config) => ({
        empty: "",
        "a/first": "users: [{name: u, user: {tokenFile: token}}]\ncurrent-context: x",
        second: stringify({ ...config, "current-context": "other" }),
      }),
    },
    bearer("first"),
  ],
  [
    "UTF-16 with CRLF, as PowerShell writes it",
    { save: (text) => asConfig(Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le")) },
    bearer("t"),
  ],
  [
    "YAML 1.1, a merge, a repeated key and a second document",
    {
      cluster: { ...NO_DATA, "insecure-skip-tls-verify": "FLAG" },
      save: (text) =>
        asConfig(
          `\ufeffcurrent-context: old\n${text}---\nusers: []\n`
            .replace("FLAG", "yes")
            .replace("token: t", "<<: { token: merged }"),
        ),
    },
    bearer("merged"),
  ],
  [
    "a plugin by a path relative to the kubeconfig, with arguments and variables",
    {
      user: {
        exec: { ...plugin('token "$A"'), command: "./bin/login", env: [{ name: "A", value: "a" }] },
      },
      files: { "~/.kube/bin/login": '#!/bin/sh\nexec sh "$@"' },
    },
    bearer("a"),
  ],
  [
    "a plugin that gives a certificate",
    {
      user: {
        exec: plugin(
          `credential '${JSON.stringify({ clientCertificateData: alice.cert, clientKeyData: alice.key })}'`,
        ),
      },
    },
    { certificate: "alice" },
  ],
])("%s", (_, setup, caller) => expectCaller(setup, caller));

test.runIf(process.platform === "linux")("an authority that the machine trusts", () =>
  expectCaller(
    { cluster: NO_DATA, files: { ca: authority.cert }, env: { SSL_CERT_FILE: "ca" } },
    bearer("t"),
  ),
);

describe("a proxy", () => {
  const server = `https://${HIDDEN_HOST}:$PORT`;
  test.each([
    [
      "HTTPS_PROXY",
      { HTTPS_PROXY: `http://me:p%40ss@${proxies.web}` },
      { server },
      `me:p@ss@${HIDDEN_HOST}`,
    ],
    ["https_proxy, with no scheme", { https_proxy: proxies.web }, { server }, HIDDEN_HOST],
    [
      "proxy-url, which goes before the environment",
      { HTTPS_PROXY: proxies.web, NO_PROXY: "*" },
      { server, "proxy-url": `socks5://${proxies.socks}` },
      `socks:${HIDDEN_HOST}`,
    ],
    ["none for loopback", { HTTPS_PROXY: proxies.web }, {}, undefined],
  ])("%s", async (_, env, cluster, asked) => {
    await expectCaller({ env, cluster }, bearer("t"));
    expect([...new Set(proxies.asked.splice(0))]).toEqual(asked ? [asked] : []);
  });
});

describe("a plugin", () => {
  const echoesInput = 'echo "Enter ABCD" >&2; read -r typed; token "typed:$typed"';
  const onTerminal = ["python3", "-c", "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) > 0)"];

  test("speaks to the user, and gets no input from a pipe", async () => {
    const setup = { user: { exec: plugin(echoesInput) } };
    for (const { stderr } of await expectCaller(setup, bearer("typed:"), { input: "1234\n" }))
      expect(stderr).toContain("Enter ABCD");
  });

  test.each([
    ["IfAvailable", "typed:1234"],
    ["Never", "typed:"],
  ])("on a terminal, with interactiveMode %s", (interactiveMode, token) =>
    expectCaller({ user: { exec: plugin(echoesInput, { interactiveMode }) } }, bearer(token), {
      wrapper: onTerminal,
      input: "1234\n",
    }),
  );

  test.each([false, true])("is told of the cluster if provideClusterInfo is %s", async (asks) => {
    const extension = { audience: "a" };
    const { server, runClients } = await setUp({
      cluster: {
        "tls-server-name": HIDDEN_HOST,
        extensions: [{ name: "client.authentication.k8s.io/exec", extension }],
      },
      user: {
        exec: plugin('echo "$KUBERNETES_EXEC_INFO" >&2; token t', { provideClusterInfo: asks }),
      },
    });
    const cluster = {
      server: server.url,
      "tls-server-name": HIDDEN_HOST,
      "certificate-authority-data": btoa(authority.cert),
      config: extension,
    };
    for (const { stderr } of await runClients()) {
      expect(JSON.parse(stderr.split("\n")[0])).toEqual({
        kind: "ExecCredential",
        apiVersion: PLUGIN_VERSION,
        spec: { interactive: false, cluster: asks ? cluster : undefined },
      });
    }
  });

  test("does not run if kuberc forbids it", async () => {
    const kuberc = (version, more = "") => ({
      "~/.kube/kuberc": `apiVersion: kubectl.config.k8s.io/${version}\nkind: Preference\n${more}`,
    });
    const { machine } = await setUp({
      user: { exec: plugin("token t") },
      files: kuberc("v1alpha1"),
    });
    expect((await machine.promote("status")).code).toBe(0);
    machine.write(kuberc("v1beta1", "credentialPluginPolicy: DenyAll"));
    expect((await machine.promote("status")).stderr).toContain("policy set to 'DenyAll'");
  });
});

test.each([
  [{ user: { exec: plugin("echo Denied >&2; exit 3") } }, /^Denied\nerror: .* exited with 3/],
  [{ user: { exec: plugin("echo hunter2") } }, /other than an ExecCredential/],
  [{ user: { exec: plugin("credential {}") } }, /neither a token nor a certificate/],
  [{ user: { exec: plugin("token t", { interactiveMode: "Always" }) } }, /needs a terminal/],
  [
    { user: { exec: plugin("", { command: "./absent", installHint: "Ask the platform team." }) } },
    /absent was not found.*\nhint: +Ask the platform team/,
  ],
  [{ user: { tokenFile: "absent" } }, /\.kube\/absent/],
  [{ user: { token: "hunter2", "as-groups": ["a"] } }, /as-groups .* without `as`/],
  [
    { user: { token: "hunter2", as: "a", "as-groups": "a" } },
    /array.* at \.users\.0\.user\.as-groups/,
  ],
  [{ cluster: { "tls-server-name": "192.0.2.8" } }, /192\.0\.2\.8 is not in the cert/],
  [{ cluster: NO_DATA }, /certificate/],
  [{ save: (text) => asConfig(text.replace("name: u", "name: other")) }, /has no user "u"/],
  [{ cluster: { "proxy-url": "ftp://me:hunter2@127.0.0.1" } }, /proxy .* not a usable URL/],
])("what kubectl refuses gets its cause: %#", async (setup, cause) => {
  const results = await (await setUp(setup)).runClients();
  for (const { code, client } of results) expect(code, client).toBeGreaterThan(0);
  expect(results[0].caller).toBeUndefined();
  expect(results[0].stderr).toMatch(cause);
  expect(results[0].stderr).not.toContain("hunter2");
});

describe.concurrent("time", () => {
  test("a login may take longer than a request may", async () => {
    const { machine } = await setUp({ user: { exec: plugin("sleep 9; token t") } });
    expect(await machine.promote("status")).toMatchObject({ code: 0 });
  });

  test("a proxy that says nothing is named, and does not hold the command for ever", async () => {
    const silent = `127.0.0.1:${await listen(createServer((socket) => socket.on("error", () => {})))}`;
    const { machine } = await setUp({ cluster: { "proxy-url": `http://me:hunter2@${silent}` } });
    expect((await machine.promote("status")).stderr).toContain(`through the proxy ${silent}: `);
  });
});
