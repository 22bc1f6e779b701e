import { digestOf, shortDigest } from "../../core/digest.ts";
import { type Document, isUtf16 } from "./document.ts";
import { lineFinder } from "./markdown.ts";

/** Says where a credential is, and never what. */
export interface SecretHit {
  kind: string;
  /** Whether nothing but a credential has this form. */
  structural: boolean;
  origin: string;
  line: number;
  /** Names this value in this file, for --accept-secret. */
  fingerprint: string;
}

// Every repetition is bounded, so a scan is linear however long a line is.
const FORMATS: [kind: string, pattern: RegExp][] = [
  ["an AWS access key id", /(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])/y],
  ["a GitHub token", /gh[pousr]_[A-Za-z0-9]{36,255}|github_pat_\w{50,255}/y],
  ["a GitLab token", /gl(?:pat|dt|rt|ptt|oas)-[\w-]{20,255}/y],
  ["an Anthropic key", /sk-ant-[a-z]{2,8}\d\d-[\w-]{32,255}/y],
  [
    "an OpenAI-style key",
    /sk-(?:(?:proj|svcacct|admin|None|or-v1)-[\w-]{32,255}|[A-Za-z0-9]{32,255})/y,
  ],
  ["a Slack token", /(?:xox[abeprs]-\d{1,16}|xapp-\d)-[A-Za-z0-9-]{20,255}/y],
  ["an npm token", /npm_[A-Za-z0-9]{36}(?![A-Za-z0-9])/y],
  ["a Stripe live key", /[sr]k_live_[A-Za-z0-9]{24,255}/y],
  ["a Hugging Face token", /hf_[A-Za-z0-9]{34}(?![A-Za-z0-9])/y],
];
const PRIVATE_KEY =
  /-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----(?:[\s>#*"'+,]|\\{1,2}[nr]|[A-Z][\w-]{2,20}: [^\n]{0,200}\n){0,120}([A-Za-z0-9+/]{40,80})/y;
/** One pass finds where any format could start. */
const STARTS =
  /AKIA|ASIA|gh[pousr]_|github_pat_|gl(?:pat|dt|rt|ptt|oas)-|sk-(?=ant|proj|svc|admin|None|or-|[A-Za-z0-9]{32})|xox[abeprs]-|xapp-|npm_|[sr]k_live_|hf_|-----BEGIN /g;
const PROSE =
  /(?:(?:secret|passw(?:or)?d|token|api[_-]?key|(?:access|secret|private)[_-]?key)["'`*]{0,3} {0,3}(?:[:=]| is )[ *]{0,4}["'`]?|bearer )([\w+/.~!@#%^&-]{12,200})(?![\w(])/gi;

const PLACEHOLDER =
  /example|your[_-]|[_-]here|placeholder|redacted|change[_-]?me|dummy|x{6}|(.)\1{7}/i;

export function findSecrets(document: Document): SecretHit[] {
  // In UTF-16, as Windows tools write it, a NUL lies between the characters of a token.
  const isWide = isUtf16(document.raw);
  const text = isWide ? document.raw.replaceAll("\0", "") : document.raw;
  const lineOf = lineFinder(text);
  const { origin, path } = document.file;
  const hit = (kind: string, structural: boolean, value: string, offset: number): SecretHit => {
    const fingerprint = shortDigest(digestOf(path, "\0", value));
    return { kind, structural, origin, line: lineOf(offset), fingerprint };
  };
  const hits: SecretHit[] = [];
  for (const { index } of text.matchAll(STARTS)) {
    const found = formatAt(text, index);
    if (found) hits.push(hit(found.kind, true, found.value, index));
  }
  if (document.isBinary && !isWide) return hits;
  const lines = new Set(hits.map(({ line }) => line));
  for (const { 0: match, 1: value = "", index } of text.matchAll(PROSE)) {
    if (!looksRandom(value) || lines.has(lineOf(index))) continue;
    hits.push(
      hit(/^bearer/i.test(match) ? "a bearer token" : "an assigned secret", false, value, index),
    );
  }
  return hits;
}

/** For text that is about to be shown, such as a path that a warning quotes. */
export function holdsSecret(text: string): boolean {
  return [...text.matchAll(STARTS)].some(({ index }) => formatAt(text, index));
}

function formatAt(text: string, index: number): { kind: string; value: string } | undefined {
  const matchOf = (pattern: RegExp) => {
    pattern.lastIndex = index;
    return pattern.exec(text);
  };
  if (text[index] === "-") {
    const body = matchOf(PRIVATE_KEY)?.[1];
    if (!body || /^(.)\1+$/.test(body)) return undefined;
    // Keys of one type start alike, so the fingerprint takes in what follows.
    return {
      kind: "a private key",
      value: text.slice(index, index + 4096).split("-----END")[0] ?? "",
    };
  }
  // A token starts a word, or follows an escape such as \n or %3D.
  const before = text.slice(Math.max(0, index - 3), index);
  if (/[A-Za-z0-9]$/.test(before) && !/\\[nrt]$|%[0-9A-F]{2}$/.test(before)) return undefined;
  for (const [kind, pattern] of FORMATS) {
    const value = matchOf(pattern)?.[0];
    if (value) return isPlaceholder(value) ? undefined : { kind, value };
  }
  return undefined;
}

/** A marker excuses a token only if no long random run is left beside it. */
function isPlaceholder(token: string): boolean {
  return (
    PLACEHOLDER.test(token) &&
    !/[A-Za-z0-9]{30}/.test(token.replace(new RegExp(PLACEHOLDER, "gi"), " "))
  );
}

/** Words, references to variables and counting sequences are no secrets. */
function looksRandom(value: string): boolean {
  const isName = value.split(/[./_-]/).every((word) => /^([A-Za-z]*\d{0,2}|\d{1,4})$/.test(word));
  return (
    /\d/.test(value) &&
    /[A-Za-z]/.test(value) &&
    !PLACEHOLDER.test(value) &&
    !/12345|abc123|\.\.\./i.test(value) &&
    !isName
  );
}
