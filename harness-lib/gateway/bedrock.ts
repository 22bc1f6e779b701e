import http from "node:http";
import https from "node:https";
import { unescape as unescapePath } from "node:querystring";
import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { Sha256 } from "@smithy/core/checksum";
import { EventStreamCodec, getChunkedStream } from "@smithy/core/event-streams";
import { fromUtf8, toUtf8 } from "@smithy/core/serde";
import { SignatureV4 } from "@smithy/signature-v4";
import { type Call, type Dialect, type Frame, type ProviderRequest, under } from "./dialect.ts";

const PATH = /^\/model\/(.+)\/(invoke|invoke-with-response-stream|count-tokens)$/;
const STANDARD_URL = /^https:\/\/bedrock-runtime\.([\w-]+)\.amazonaws\.com\/?$/;
const ARN_REGION = /^arn:[\w-]+:bedrock:([\w-]+):/;

type Credentials = ReturnType<typeof defaultProvider>;

/** Amazon Bedrock. Claude Code shapes its requests for it, and leaves the signing to the gateway. */
export function bedrock(): Dialect {
  const region = process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || undefined;
  // The global agents are those that know the chart's proxy.
  const requestHandler = { httpAgent: http.globalAgent, httpsAgent: https.globalAgent };
  const credentials = defaultProvider({ clientConfig: { region, requestHandler } });
  return {
    variables: (url, token) => ({
      CLAUDE_CODE_USE_BEDROCK: "1",
      CLAUDE_CODE_SKIP_BEDROCK_AUTH: "1",
      ANTHROPIC_BEDROCK_BASE_URL: url,
      ANTHROPIC_AUTH_TOKEN: token,
      AWS_REGION: region ?? "us-east-1",
    }),
    route({ pathname }) {
      const [, model, action] = PATH.exec(pathname) ?? [];
      if (!model || !action) return undefined;
      return {
        model: unescapePath(model),
        isBilled: action !== "count-tokens",
        address: (call) => address(call, action, region, credentials),
      };
    },
    streamType: "application/vnd.amazon.eventstream",
    frames,
  };
}

/** Chooses the region, the address and the credential as Pi does. */
async function address(
  { id, endpoint, headers, body: json }: Call,
  action: string,
  configuredRegion: string | undefined,
  provideCredentials: Credentials,
): Promise<ProviderRequest> {
  const standardRegion = STANDARD_URL.exec(endpoint.baseUrl)?.[1];
  const region = ARN_REGION.exec(id)?.[1] ?? configuredRegion ?? standardRegion ?? "us-east-1";
  const isStandard = standardRegion || !endpoint.baseUrl;
  const baseUrl = isStandard ? standardUrl(region) : endpoint.baseUrl;
  const url = under(baseUrl, `/model/${encodeURIComponent(id)}/${action}`);
  const body = Buffer.from(JSON.stringify(json));
  const apiKey = endpoint.apiKey || process.env.AWS_BEARER_TOKEN_BEDROCK;
  if (apiKey) {
    const authorization = `Bearer ${apiKey}`;
    return { url, headers: { authorization, ...headers }, body, secrets: { apiKey } };
  }
  if (process.env.AWS_BEDROCK_SKIP_AUTH === "1") return { url, headers, body };
  const credentials = await provideCredentials();
  const signer = new SignatureV4({ service: "bedrock", region, credentials, sha256: Sha256 });
  const signed = await signer.sign({
    method: "POST",
    protocol: url.protocol,
    hostname: url.hostname,
    path: url.pathname,
    headers: { ...headers, host: url.host },
    body,
  });
  // An answer about a wrong signature quotes the headers that were signed.
  const secrets = { sessionToken: credentials.sessionToken ?? "" };
  return { url, headers: signed.headers, body, secrets };
}

function standardUrl(region: string): string {
  return `https://bedrock-runtime.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
}

async function* frames(
  answer: AsyncIterable<Buffer>,
  mask: (text: string) => string,
): AsyncIterable<Frame> {
  const codec = new EventStreamCodec(toUtf8, fromUtf8);
  for await (const data of getChunkedStream(answer)) {
    const { headers, body } = codec.decode(data);
    if (headers[":message-type"]?.value === "event") {
      const { bytes = "" } = JSON.parse(toUtf8(body));
      yield { data, event: Buffer.from(bytes, "base64").toString() };
    } else {
      const error = mask(toUtf8(body));
      yield { data: codec.encode({ headers, body: fromUtf8(error) }), error };
    }
  }
}
