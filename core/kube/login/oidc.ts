import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";
import writeFileAtomic from "write-file-atomic";
import * as yaml from "yaml";
import { type KubeUser, readConfigText } from "../config-file.ts";
import { proxyFromEnvironment } from "../proxy.ts";
import { retireTransport, transportTo } from "../transport.ts";

type Settings = Record<string, string | undefined>;

/** As in client-go, a token counts as expired this much early. */
const MARGIN_MS = 10_000;
const TIMEOUT_MS = 30_000;

/**
 * The id token of `auth-provider: oidc`, refreshed if it has expired. client-node's own refresh
 * sends no client secret and saves nothing, which locks kubectl out where a refresh token works once.
 */
export async function oidcToken(user: KubeUser): Promise<{ token?: string; expiresAt: number }> {
  const settings: Settings = user.authProvider.config ?? {};
  if (expiryOf(settings["id-token"]) <= Date.now()) {
    const tokens = await refresh(settings);
    Object.assign(settings, tokens);
    if (user.file) await save(user.file, user.name, tokens);
  }
  return { token: settings["id-token"], expiresAt: expiryOf(settings["id-token"]) };
}

function expiryOf(idToken = ""): number {
  try {
    const claims = JSON.parse(Buffer.from(idToken.split(".")[1] ?? "", "base64url").toString());
    return claims.exp * 1000 - MARGIN_MS || 0;
  } catch {
    return 0;
  }
}

async function refresh(settings: Settings): Promise<Settings> {
  const { "idp-issuer-url": issuer, "refresh-token": refreshToken } = settings;
  if (!issuer || !refreshToken) {
    throw new Error("the OIDC id-token has expired, and there is no refresh-token or issuer");
  }
  const discovery = `${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`;
  const { token_endpoint: endpoint = "" } = await ask(discovery, settings);

  const { "client-id": id = "", "client-secret": secret = "" } = settings;
  const form = { grant_type: "refresh_token", refresh_token: refreshToken };
  const basic = `${encodeURIComponent(id)}:${encodeURIComponent(secret)}`;
  // Providers want the client either in a header or in the form, and kubectl too tries both.
  const answer = await ask(endpoint, settings, form, basic).catch(() =>
    ask(endpoint, settings, { ...form, client_id: id, ...(secret && { client_secret: secret }) }),
  );
  if (!answer.id_token) throw new Error(`${endpoint} gave no id_token`);
  return { "id-token": answer.id_token, "refresh-token": answer.refresh_token || refreshToken };
}

async function ask(
  server: string,
  settings: Settings,
  form?: Record<string, string>,
  auth?: string,
): Promise<Settings> {
  const url = new URL(server);
  const provider = {
    name: "oidc",
    server,
    skipTLSVerify: false,
    caFile: settings["idp-certificate-authority"],
    caData: settings["idp-certificate-authority-data"],
    environmentProxy: proxyFromEnvironment(url, process.env),
  };
  const options = await transportTo(provider, { name: "" });
  const request = (url.protocol === "https:" ? https : http).request(url, {
    ...options,
    auth,
    method: form ? "POST" : "GET",
    headers: { ...options.headers, "content-type": "application/x-www-form-urlencoded" },
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  request.on("error", () => {}).end(form && String(new URLSearchParams(form)));
  const [response] = (await once(request, "response")) as [IncomingMessage];
  const answer = (await json(response).catch(() => ({}))) as Settings;
  retireTransport(options);
  if (response.statusCode === 200) return answer;
  throw new Error(`${server} answered ${response.statusCode} ${answer.error ?? ""}`);
}

/** Changes only the tokens, and keeps the file's comments and mode. */
async function save(file: string, userName: string, tokens: Settings): Promise<void> {
  const document = yaml.parseDocument(readConfigText(file), { merge: true });
  const users: { name?: string }[] = document.toJS().users;
  const index = users.findIndex(({ name }) => name === userName);
  if (index < 0) return;
  for (const [key, value] of Object.entries(tokens)) {
    document.setIn(["users", index, "user", "auth-provider", "config", key], value);
  }
  await writeFileAtomic(file, document.toString({ lineWidth: 0 }));
}
