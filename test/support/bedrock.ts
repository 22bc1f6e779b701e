import { createHash, createHmac } from "node:crypto";
import { EventStreamCodec } from "@smithy/core/event-streams";
import { fromUtf8, toUtf8 } from "@smithy/core/serde";
import { onTestFinished, vi } from "vitest";

export const AWS = {
  AWS_ACCESS_KEY_ID: "MADEUPACCESSKEY",
  AWS_SECRET_ACCESS_KEY: "made-up-secret-key",
  AWS_SESSION_TOKEN: "made-up-session-token",
  AWS_REGION: "eu-west-1",
};
export const BEDROCK_SONNET = "us.anthropic.claude-sonnet-5-5";
export const BEDROCK = {
  provider: "amazon-bedrock",
  apiKey: undefined,
  aliases: { sonnet: BEDROCK_SONNET },
  prices: { [BEDROCK_SONNET]: { input: 3, output: 15 } },
};
export const EVENT_STREAM = { "content-type": "application/vnd.amazon.eventstream" };

/** Gives this test made-up credentials, and takes every other source from AWS's chain. */
export function useMadeUpCredentials() {
  const given = Object.keys(process.env).filter((name) => name.startsWith("AWS_"));
  for (const name of given) vi.stubEnv(name, undefined);
  const variables = {
    ...AWS,
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_CONFIG_FILE: "/dev/null",
    AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
  };
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

export function frame(headers: Record<string, string>, body: object): Uint8Array {
  const typed = Object.entries(headers).map(([name, value]) => [name, { type: "string", value }]);
  const message = { headers: Object.fromEntries(typed), body: fromUtf8(JSON.stringify(body)) };
  return new EventStreamCodec(toUtf8, fromUtf8).encode(message);
}

export function asEventStream(events: object[]): Buffer {
  const headers = {
    ":message-type": "event",
    ":event-type": "chunk",
    ":content-type": "application/json",
  };
  const bytes = (event: object) => Buffer.from(JSON.stringify(event)).toString("base64");
  return Buffer.concat(events.map((event) => frame(headers, { bytes: bytes(event) })));
}

/** Checks a request's Signature Version 4 from what arrived, without AWS's library. */
export function isSigned({ url, headers, raw }): boolean {
  const [, scope = "", names = "", signature] =
    /Credential=\w+\/(.*), SignedHeaders=(.*), Signature=(.*)/.exec(headers.authorization) ?? [];
  const hash = (data) => createHash("sha256").update(data).digest("hex");
  const path = url.split("/").map(encodeURIComponent).join("/");
  const lines = names.split(";").map((name) => `${name}:${headers[name]}\n`);
  const canonical = ["POST", path, "", lines.join(""), names, hash(raw)].join("\n");
  const toSign = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hash(canonical)].join("\n");
  const signed = [...scope.split("/"), toSign].reduce(
    (key, part) => createHmac("sha256", key).update(part).digest(),
    Buffer.from(`AWS4${AWS.AWS_SECRET_ACCESS_KEY}`),
  );
  return signed.toString("hex") === signature;
}
