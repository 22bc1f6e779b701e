import { lineFinder } from "../../core/claude/markdown.ts";
import { digestOf, shortDigest } from "../../core/digest.ts";
import { unpack } from "./archives.ts";
import { isCounting } from "./counting.ts";
import { type Document, isUtf16 } from "./document.ts";

/** Says where a credential is, and never what. */
export interface SecretHit {
  kind: string;
  /** Whether nothing but a credential has this form. */
  structural: boolean;
  origin: string;
  /** Absent inside an archive. */
  line?: number;
  /** Names this value in this file, for --accept-secret. */
  fingerprint: string;
}

interface Found {
  kind: string;
  value: string;
  isDoubtful?: boolean;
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
/** What comes before the random part, in each of the formats. */
const PREFIX =
  /^(?:A[KS]IA|github_pat_|sk-ant-[a-z]+\d\d-|sk-(?:proj|svcacct|admin|None|or-v1)-|[sr]k_live_|[a-z]+[_-])/;
const PRIVATE_KEY =
  /-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----(?:[\s>#*"'+,]|\\{1,2}[nr]|[A-Z][\w-]{2,20}: [^\n]{0,200}\n){0,120}([A-Za-z0-9+/]{40,80})/y;
/** One pass finds where any format could start. */
const STARTS =
  /AKIA|ASIA|gh[pousr]_|github_pat_|gl(?:pat|dt|rt|ptt|oas)-|sk-(?=ant|proj|svc|admin|None|or-|[A-Za-z0-9]{32})|xox[abeprs]-|xapp-|npm_|[sr]k_live_|hf_|-----BEGIN /g;
/** Not a port with a query after it, nor an image's `name:tag@sha256:…`. */
const URL_LOGIN =
  /:\/\/([^\s/:"'`]{0,128}):(?!\d{1,5}[?#,;)|\]])([^\s/"'`]{1,256})@(?!sha\d{3}:)([\w.[${<-]{1,253})/y;
const PROSE =
  /(?:(?:secret|passw(?:or)?d|token|api[_-]?key|(?:access|secret|private)[_-]?key)["'`*]{0,3} {0,3}(?:[:=]| is )[ *]{0,4}["'`]?|bearer )([\w+/.~!@#%^&-]{12,200})(?![\w(])/gi;

/** A badge's token is made to be published. */
const IMAGE_QUERY =
  /(?:!\[[^\]\n]{0,200}\]\(https?:[^\s)?]{1,300}|<img [^>?]{1,300}|:\/\/[^\s?]{1,300}\.(?:svg|png|jpe?g|gif|webp))\?(?:[^\s"')]{0,200}&)?\w{0,20}$/;
/** The only digits of `adminpass123` or `sk_live_789xyz`. */
const COUNT = /(?<!\d)(?:1234?|456|789)(?=(?:abc|def|xyz)?!?$)/;

const PLACEHOLDER =
  /example|your[_-]|[_-]here|placeholder|redacted|change[_-]?me|dummy|x{6}|(.)\1{7}/i;
/** What manuals write for a password: a variable, a blank to fill in, or a default. */
const STAND_IN =
  /^\$(?:[A-Z_\d]+|[A-Za-z_:]+)$|\$\(|\{.*\}|<.*>|^\[.*\]$|&lt;|^%(?:\(\w+\))?[sv]$|^%\w+%$|\*\*\*|\.\.\.|\xe2\x80|^[A-Z]+(?:_[A-Z\d]+)+$|^(?:.{1,4}|guest|admin|postgres|tiger|hunter2|x-oauth-basic)$/;
const PASSWORD_WORD =
  /p(?:[a4@]|%40)[s5$]{2}(?:w[o0]r?d)?|pwd|s[e3]cr[e3]t|token|key|test|sample|12345|abc123/i;
const PASSWORD_MARKERS = new RegExp(`${PLACEHOLDER.source}|${PASSWORD_WORD.source}`, "gi");
const NOWHERE =
  /^(?:[^.]*|127\..*|0\.0\.0\.0)$|\b(?:example|localhost|host(?:name)?|domain)\b|\byour|^my[\w-]*\.\w+$|\.(?:test|invalid)$/i;

export function findSecrets(document: Document): SecretHit[] {
  const hits = scanText(document);
  const { file } = document;
  const { contents, isWhole } = unpack(file.data);
  const seen = new Set(hits.map((hit) => hit.fingerprint));
  for (const member of contents) {
    for (const hit of scanText({ file, raw: member.toString("latin1"), isBinary: true })) {
      if (!seen.has(hit.fingerprint)) hits.push({ ...hit, line: undefined });
      seen.add(hit.fingerprint);
    }
  }
  if (isWhole) return hits;
  const fingerprint = shortDigest(digestOf(file.path, "\0", file.data));
  const kind = "an archive that the scan cannot read";
  return [...hits, { kind, structural: false, origin: file.origin, fingerprint }];
}

function scanText(document: Pick<Document, "file" | "raw" | "isBinary">): SecretHit[] {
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
  for (const index of startsIn(text)) {
    const found = formatAt(text, index);
    if (found) hits.push(hit(found.kind, !found.isDoubtful, found.value, index));
  }
  if (document.isBinary && !isWide) return hits;
  const lines = new Set(hits.map(({ line }) => line));
  for (const { 0: match, 1: value = "", index } of text.matchAll(PROSE)) {
    if (!mayBeSecret(value, text, index) || lines.has(lineOf(index))) continue;
    hits.push(
      hit(/^bearer/i.test(match) ? "a bearer token" : "an assigned secret", false, value, index),
    );
  }
  return hits;
}

/** For a value of no known format, which only the word before it marks as a secret. */
function mayBeSecret(value: string, text: string, index: number): boolean {
  return (
    looksRandom(value.replace(COUNT, "")) &&
    !isCounting(value.replace(PREFIX, "")) &&
    !IMAGE_QUERY.test(text.slice(Math.max(0, index - 400), index))
  );
}

/** For text that is about to be shown, such as a path that a warning quotes. */
export function holdsSecret(text: string): boolean {
  return startsIn(text).some((index) => formatAt(text, index));
}

function startsIn(text: string): number[] {
  const starts = Array.from(text.matchAll(STARTS), ({ index }) => index);
  // As one more branch of STARTS, this would make that pass three times slower.
  if (!text.includes("@")) return starts;
  for (let at = text.indexOf("://"); at !== -1; at = text.indexOf("://", at + 3)) starts.push(at);
  return starts;
}

function formatAt(text: string, index: number): Found | undefined {
  const matchOf = (pattern: RegExp) => {
    pattern.lastIndex = index;
    return pattern.exec(text);
  };
  if (text[index] === ":") return passwordIn(matchOf(URL_LOGIN) ?? []);
  if (text[index] === "-") {
    const body = matchOf(PRIVATE_KEY)?.[1];
    if (!body || /^(.)\1+$/.test(body) || isCounting(body)) return undefined;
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

/** A password has no form of its own, so the host helps to tell it from a manual's. */
function passwordIn([value, user, password = "", host = ""]: string[]): Found | undefined {
  if (!value || password === user || STAND_IN.test(password)) return undefined;
  // A few hundred MiB of compressed data hold the form of a login by chance.
  if (/[^ -~\x80-\xff]/.test(value)) return undefined;
  // A token of a known format is reported as that.
  if (holdsSecret(password)) return undefined;
  const unmarked = password.replace(PASSWORD_MARKERS, " ");
  const isMarked = unmarked !== password && !/(?=[A-Za-z]{0,9}\d)[A-Za-z0-9]{10}/.test(unmarked);
  if (isMarked && !/^(?=.*\d)(?=.*[a-z])(?=.*[A-Z]).{12}/.test(unmarked)) return undefined;
  const isRandom = password.length >= 8 && looksRandom(unmarked);
  const isRemote = !NOWHERE.test(host);
  if (!isRandom && !isRemote) return undefined;
  const mayBeVariable = /^\$\w+$/.test(password);
  const isSure = isRandom && !isMarked && !mayBeVariable && (isRemote || password.length >= 16);
  return { kind: "a password in a URL", value, isDoubtful: !isSure };
}

/** A marker excuses a token only if no long random run is left beside it. */
function isPlaceholder(token: string): boolean {
  if (isCounting(token.replace(PREFIX, ""))) return true;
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
