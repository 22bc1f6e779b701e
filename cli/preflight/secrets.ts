import type { SourceFile } from "../config/collector.ts";

export interface SecretHit {
  kind: string;
  origin: string;
  line: number;
}

/** Formats that nothing but a credential has: anchored at a token's start, with real lengths. */
const FORMATS: Record<string, RegExp> = {
  "an AWS access key id": /\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/g,
  "a private key":
    /-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----[^-]{0,400}?[A-Za-z0-9+/]{40}/g,
  "a GitHub token": /\b(?:gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{82})/g,
  "a GitLab token": /\bglpat-[\w-]{20}/g,
  "an Anthropic key": /\bsk-ant-[a-z]{2,8}\d\d-[\w-]{40}/g,
  "an OpenAI key": /\bsk-(?:(?:proj|svcacct|admin)-[\w-]{40}|[A-Za-z0-9]{32})/g,
  "a Slack token": /\bxox[abeprs]-\d{6,16}-[A-Za-z0-9-]{20}/g,
};

const PLACEHOLDER = /EXAMPLE|(.)\1{7}/;

/** Finds credentials. A hit says where one is, and never what. */
export function findSecrets(files: SourceFile[]): SecretHit[] {
  return files.flatMap(({ origin, data }) => {
    const text = data.toString("latin1");
    return Object.entries(FORMATS).flatMap(([kind, format]) => {
      const hit = [...text.matchAll(format)].find(
        ([match]) => kind === "a private key" || !PLACEHOLDER.test(match),
      );
      return hit ? [{ kind, origin, line: text.slice(0, hit.index).split("\n").length }] : [];
    });
  });
}
