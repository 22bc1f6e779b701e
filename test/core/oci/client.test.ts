import { randomBytes, randomUUID, sign, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { PromoteError } from "../../../core/error.ts";
import { pushArtifact, readArtifact } from "../../../core/oci/artifact.ts";
import type { Access } from "../../../core/oci/client.ts";
import { pushLockfile } from "../../../core/oci/lockfile-artifact.ts";
import { Repository } from "../../../core/oci/repository.ts";
import { bundleOf, lockfileOf } from "../../support/bundles.ts";
import { tempDir, writeTree } from "../../support/files.ts";
import { makeCertificate } from "../../support/private-endpoint.ts";
import { LOGIN, type Registry, startRegistry } from "../../support/registry.ts";
import { answer, type Script, startFront } from "../../support/registry-front.ts";

const BASIC = `Basic ${btoa(`${LOGIN.username}:${LOGIN.password}`)}`;
const stored = bundleOf({ "skills/a/SKILL.md": "A", "skills/a/data": randomBytes(200_000) });
const unique = () => bundleOf({ "skills/a/SKILL.md": randomUUID() });
const isPart = (url = "") => url.includes(stored.parts[1].hash);

let registry: Registry;
let tls: { key: string; cert: string };
beforeAll(async () => {
  [registry, tls] = await Promise.all([startRegistry(), makeCertificate("127.0.0.1")]);
  await pushArtifact(registry.open("team/a"), stored);
});

const opened: Repository[] = [];
afterAll(() => {
  for (const repository of opened) repository.close();
});

function open({ host }: { host: string }, access: Partial<Access> = {}) {
  const defaults = { plainHttp: true, env: {}, login: async () => LOGIN, checkOtherHost() {} };
  const repository = new Repository(`${host}/team/a`, { ...defaults, ...access });
  opened.push(repository);
  return repository;
}
const read = (server, access?) => readArtifact(open(server, access), stored.digest);
const failure = (promise: Promise<unknown>) =>
  promise.then(() => undefined).catch((error) => error);

/** Asks for the password, as a registry does, and then runs `script`. */
const behindPassword =
  (script?: Script): Script =>
  (request, response) =>
    request.headers.authorization === BASIC
      ? script?.(request, response)
      : answer(response, 401, { "www-authenticate": 'Basic realm="r"' });

describe("a real registry with a token server", () => {
  let tokens: Awaited<ReturnType<typeof startFront>>;
  let guarded: Registry;
  let spoiled = 0;

  function tokenFor(scopes: string[], mayPush: boolean) {
    const access = scopes.map((scope) => {
      const [type, name, actions] = scope.split(":");
      return {
        type,
        name,
        actions: actions.split(",").filter((each) => mayPush || each === "pull"),
      };
    });
    const now = Math.floor(Date.now() / 1000);
    const exp = spoiled-- > 0 ? now - 3600 : now + 3600;
    const x5c = [new X509Certificate(tls.cert).raw.toString("base64")];
    const signed = [
      { alg: "RS256", typ: "JWT", x5c },
      { iss: "test", aud: "the service", exp, nbf: now - 7200, access },
    ]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    return `${signed}.${sign("sha256", Buffer.from(signed), tls.key).toString("base64url")}`;
  }

  const refresh: Script = async (request, response) => {
    const form = new URLSearchParams(await text(request));
    const isGood = form.get("grant_type") === "refresh_token" && form.get("client_id");
    if (!isGood || form.get("refresh_token") !== "id+en&tity") return answer(response, 400);
    return answer(
      response,
      200,
      {},
      { access_token: tokenFor(form.get("scope").split(" "), true) },
    );
  };

  beforeAll(async () => {
    const script: Script = (request, response) => {
      if (request.method === "POST") return refresh(request, response);
      const query = new URL(request.url, "http://127.0.0.1").searchParams;
      const { authorization } = request.headers;
      if (authorization && authorization !== BASIC) return answer(response, 401);
      if (query.get("service") !== "the service" || query.get("kept") !== "1")
        return answer(response, 404);
      return answer(response, 200, {}, { token: tokenFor(query.getAll("scope"), !!authorization) });
    };
    tokens = await startFront(registry, { script });
    guarded = await startRegistry({
      env: {
        REGISTRY_AUTH_TOKEN_REALM: `http://${tokens.host}/token?kept=1`,
        REGISTRY_AUTH_TOKEN_SERVICE: "the service",
        REGISTRY_AUTH_TOKEN_ISSUER: "test",
        REGISTRY_AUTH_TOKEN_ROOTCERTBUNDLE: join(writeTree(tempDir(), { ca: tls.cert }), "ca"),
      },
    });
    await pushArtifact(open(guarded), stored);
  });

  test("a push takes one token for all its requests", async () => {
    tokens.seen.length = 0;
    await pushArtifact(open(guarded), unique());
    expect(tokens.seen.map(({ authorization }) => authorization)).toEqual([BASIC]);
  });

  test("without a login it reads, asking only for that, and may not write", async () => {
    const login = async () => undefined;
    tokens.seen.length = 0;
    await read(guarded, { login });
    expect(tokens.seen.map(({ url }) => url).join()).not.toContain("push");
    expect(await failure(pushArtifact(open(guarded, { login }), unique()))).toMatchObject({
      code: "RegistryDenied",
      message: expect.stringContaining("There is no login to write"),
    });
  });

  test("takes an identity token, or a token for the registry itself", async () => {
    await pushArtifact(
      open(guarded, { login: async () => ({ identityToken: "id+en&tity" }) }),
      unique(),
    );
    const registryToken = tokenFor(["repository:team/a:pull"], false);
    tokens.seen.length = 0;
    await read(guarded, { login: async () => ({ registryToken }) });
    expect(tokens.seen).toEqual([]);
  });

  test.each([{ ...LOGIN, password: "wrong" }, { identityToken: "wrong" }])(
    "refuses %o",
    async (login) => {
      const error = await failure(read(guarded, { login: async () => login }));
      expect(error.code).toBe("RegistryDenied");
    },
  );

  test("renews a token that has expired", async () => {
    const repository = open(guarded);
    spoiled = 1;
    await failure(repository.resolve("any"));
    expect((await readArtifact(repository, stored.digest)).digest).toBe(stored.digest);
  });

  test("asks whether the token server may have the login, before it gets anything", async () => {
    tokens.seen.length = 0;
    const checkOtherHost = (_: URL, withLogin: boolean) => {
      if (withLogin) throw new PromoteError("RegistryRedirected", "no");
    };
    expect((await failure(read(guarded, { checkOtherHost }))).code).toBe("RegistryRedirected");
    expect(tokens.seen).toEqual([]);
  });
});

describe("other hosts get no credential", () => {
  test("storage that a blob redirects to", async () => {
    const storage = await startFront(registry);
    const script = behindPassword(
      ({ url }, response) =>
        isPart(url) &&
        answer(response, 307, { location: `http://${storage.host}${url}?sig=a%2Fb` }),
    );
    await read(await startFront(registry, { script }));
    expect(storage.seen).toEqual([
      { method: "GET", url: expect.stringMatching(/\?sig=a%2Fb$/), authorization: undefined },
    ]);
  });

  test("storage that asks for a login, and whose signed URL is not shown", async () => {
    const storage = await startFront(registry, {
      script: (_, response) =>
        answer(response, 401, {
          "www-authenticate": `Bearer realm="http://${storage.host}/token"`,
        }),
    });
    const location = `http://${storage.host}/blob?sig=SIGNED`;
    const script = behindPassword(
      ({ url }, response) => isPart(url) && answer(response, 302, { location }),
    );
    const error = await failure(read(await startFront(registry, { script })));
    expect([error.code, error.message.includes("SIGNED")]).toEqual(["RegistryDenied", false]);
    expect(storage.seen).toEqual([
      { method: "GET", url: "/blob?sig=SIGNED", authorization: undefined },
    ]);
  });

  test("an upload location on another host", async () => {
    const uploads = await startFront(registry);
    // The registry makes its Location from this header.
    const script = behindPassword(({ method, headers }) => {
      if (method === "POST") headers.host = uploads.host;
    });
    await pushArtifact(open(await startFront(registry, { script })), unique());
    expect(uploads.seen.length).toBe(3);
    expect(uploads.seen.filter(({ authorization }) => authorization)).toEqual([]);
  });

  test("a host to which the token server passes an identity token on", async () => {
    const other = await startFront(registry);
    const front = await startFront(registry, {
      script: ({ url }, response) =>
        url === "/token"
          ? answer(response, 307, { location: `http://${other.host}/token` })
          : answer(response, 401, {
              "www-authenticate": `Bearer realm="http://${front.host}/token"`,
            }),
    });
    const error = await failure(read(front, { login: async () => ({ identityToken: "secret" }) }));
    expect([error.code, other.seen]).toEqual(["RegistryRedirected", []]);
  });

  test("nor does a message, if the registry repeats it", async () => {
    const errors = [{ code: "DENIED", message: `${BASIC} ${LOGIN.password}\u001b[2J` }];
    const script = behindPassword((_, response) => answer(response, 403, {}, { errors }));
    const { message } = await failure(read(await startFront(registry, { script })));
    expect(message).toContain("(DENIED: Basic *** *** [2J)");
  });
});

test("follows a relative upload location", async () => {
  const relative = await startRegistry({ env: { REGISTRY_HTTP_RELATIVEURLS: "true" } });
  await pushArtifact(open(relative), stored);
  await read(relative);
});

test("waits out a 429 and a 503, and goes on after a connection that broke in a blob", async () => {
  const faults = [
    (response) => answer(response, 429, { "retry-after": "0" }),
    (response) => answer(response, 503),
  ];
  let isCut = false;
  const script: Script = ({ url }, response) => {
    if (!isPart(url)) return faults.shift()?.(response);
    if (isCut) return false;
    isCut = true;
    const [start] = stored.parts[1].read();
    response.writeHead(200, { "content-length": stored.parts[1].size });
    response.write(start, () => response.destroy());
    return true;
  };
  expect((await read(await startFront(registry, { script }))).digest).toBe(stored.digest);
  expect([faults, isCut]).toEqual([[], true]);
});

test.each<[string, string, Script]>([
  ["RegistryUnreachable", "resets", (_, response) => response.destroy()],
  ["RegistryUnreachable", "fails", (_, response) => answer(response, 502)],
  [
    "RegistryThrottled",
    "limits",
    (_, response) => answer(response, 429, { "retry-after": "3600" }),
  ],
  ["RegistryRedirected", "loops", ({ url }, response) => answer(response, 307, { location: url })],
  [
    "RegistryRedirected",
    "names a file",
    (_, response) => answer(response, 307, { location: "file:///a" }),
  ],
  ["RegistryRefused", "redirects nowhere", (_, response) => answer(response, 302)],
  [
    "RegistryDenied",
    "wants Kerberos",
    (_, response) => answer(response, 401, { "www-authenticate": "Negotiate" }),
  ],
  ["ArtifactInvalid", "is a web page", (_, response) => response.end("<html>")],
  ["ArtifactTooLarge", "has a huge manifest", (_, response) => response.end(Buffer.alloc(5 << 20))],
  [
    "ArtifactMissing",
    "has lost a blob",
    ({ url }, response) => isPart(url) && answer(response, 404),
  ],
])("%s: a registry that %s", async (code, _, script) => {
  expect((await failure(read(await startFront(registry, { script })))).code).toBe(code);
});

test.each<[string, Script]>([
  ["says nothing", () => true],
  [
    "trickles",
    (_, response) => {
      const drip = setInterval(() => response.write(" "), 10);
      return response.on("close", () => clearInterval(drip));
    },
  ],
])("RegistryTimeout: a registry that %s", async (_, script) => {
  const error = await failure(read(await startFront(registry, { script }), { stallMs: 200 }));
  expect(error.code).toBe("RegistryTimeout");
});

test("a push does not take a page that answers 200 to everything for a registry", async () => {
  const front = await startFront(registry, { script: (_, response) => response.end("<html>") });
  await expect(pushArtifact(open(front), unique())).rejects.toBeInstanceOf(PromoteError);
});

test("a part that cannot be read ends the push with its own error", async () => {
  const bundle = unique();
  const error = new PromoteError("unreadable_file", "edited");
  bundle.parts[1].read = function* () {
    yield Buffer.alloc(10);
    throw error;
  };
  await expect(pushArtifact(open(registry), bundle)).rejects.toBe(error);
});

test("pushing again works where tags are immutable", async () => {
  const bundle = unique();
  const front = await startFront(registry);
  const repository = open(front);
  await pushArtifact(repository, bundle);
  await pushLockfile(repository, lockfileOf(bundle, "first"));
  front.script = ({ method, url }, response) =>
    method === "PUT" && url.includes("/manifests/") && answer(response, 400);
  await pushArtifact(repository, bundle);
  await pushLockfile(repository, lockfileOf(bundle, "second"));
  const refused = await failure(pushLockfile(repository, lockfileOf(unique())));
  expect(refused.code).toBe("RegistryRefused");
});

test("reads every page of the referrers API", async () => {
  const entry = (page: number) => ({ mediaType: "a/b", digest: stored.digest, size: page });
  const script: Script = ({ url }, response) =>
    url.endsWith("?page=2")
      ? answer(response, 200, {}, { manifests: [entry(2)] })
      : answer(response, 200, { link: `<${url}?page=2>; rel="next"` }, { manifests: [entry(1)] });
  const repository = open(await startFront(registry, { script }));
  expect(await repository.referrers(stored.digest)).toEqual([entry(1), entry(2)]);
});

describe("TLS", () => {
  const secure = () => ({ plainHttp: false, ca: tls.cert });

  test("needs the private authority, and never falls back to plain HTTP", async () => {
    const front = await startFront(registry, { tls });
    expect((await failure(read(front, { plainHttp: false }))).code).toBe("RegistryUntrusted");
    await pushArtifact(open(front, secure()), unique());
    expect(await failure(read(registry, secure()))).toMatchObject({
      code: "RegistryUnreachable",
      message: expect.stringContaining("does not speak TLS"),
    });
  });

  test.each([
    (plain: string) => [307, { location: `http://${plain}/v2/` }],
    (plain: string) => [401, { "www-authenticate": `Bearer realm="http://${plain}/token"` }],
  ])("is not left for plain HTTP (%#)", async (reply) => {
    const plain = await startFront(registry);
    const script: Script = (_, response) => answer(response, ...reply(plain.host));
    const error = await failure(read(await startFront(registry, { tls, script }), secure()));
    expect([error.code, plain.seen]).toEqual(["RegistryRedirected", []]);
  });

  test("goes through HTTPS_PROXY", async () => {
    // This name means loopback too, and unlike localhost it is proxied.
    const name = "registry.localhost";
    const own = await makeCertificate(name);
    const front = await startFront(registry, { tls: own });
    const port = front.host.split(":")[1];
    const asked = new Set();
    const proxy = createServer().on("connect", ({ url }, socket) => {
      asked.add(url);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(socket, connect(Number(port), "127.0.0.1"), socket, () => {});
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void proxy.close());
    const env = { HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}` };
    await read({ host: `${name}:${port}` }, { plainHttp: false, ca: own.cert, env });
    expect(asked).toEqual(new Set([`${name}:${port}`]));
  });
});
