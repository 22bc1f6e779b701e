import { holdsSecret } from "../../preflight/secrets.ts";
import { couldBeCredential, hasRandomRun } from "../credentials.ts";

/** A variable, a plugin's option or a command's output, in a server's definition or in shell. */
const EXPANSION = /\$\{[^{}]*\}|\$\([^()]*\)+|\$[A-Z_][A-Z\d_]*\b|^\$\w+$|(?<= )\$\w+$/g;
const DEFAULT = /\$\{(\w+):?-([^{}]+)\}/g;
/** A commit or an image's digest, which looks as random as a token. */
const PINNED = /(?<=\S)(@sha256:|[@#]|\/(?:commit|tree|archive)\/)[0-9a-f]{7,64}\b/g;
const SCHEME = /^(?:bearer|basic|token) +/i;
/** The address is all that it takes to use one of these. */
export const WEBHOOK =
  /https:\/\/(?:hooks\.slack\.com\/\w+|(?:discord|discordapp)\.com\/api\/webhooks|api\.telegram\.org\/bot\d+:)[\w/-]{24,200}/;
const LOGIN = /:\/\/[^\s/:@]*:[^\s/@\0]+@/;
const ASSIGNED =
  /([A-Za-z][\w-]{0,60})["']?\s?[=:]\s?["']?([^\s"'&;,\0/][^\s"'&;,\0]*)(?=$|[\s"'&;,])/g;

/** Whether what is written out in a field's value, beside any variables, could be a credential. */
export function isCredential(key: string, value: string): boolean {
  const name = key.replaceAll("-", "_");
  const literal = value.replace(EXPANSION, "\0").replace(PINNED, "");
  if (!literal.includes("\0")) return couldBeCredential(name, literal.replace(/\/\/git@/, "//"));
  const isNamed = ([, inner = "", text = ""]: string[]) =>
    !SCHEME.test(`${text} `) && couldBeCredential(inner.replaceAll("-", "_"), text);
  return (
    holdsSecret(literal) ||
    hasRandomRun(literal) ||
    LOGIN.test(literal) ||
    [...literal.matchAll(ASSIGNED), ...value.matchAll(DEFAULT)].some(isNamed) ||
    (value.search(DEFAULT) === 0 && couldBeCredential(name, value.replace(DEFAULT, "$2")))
  );
}

/** Splits `Bearer abc` into what may travel and what may not. */
export function splitScheme(value: string): [scheme: string, rest: string] {
  const [scheme = ""] = SCHEME.exec(value) ?? [];
  return [scheme, value.slice(scheme.length)];
}

/** The end of one of a command's words that could be a credential, and what the command calls it. */
export function credentialAmong(words: string[], index: number) {
  const word = words[index] ?? "";
  const option = /^--?([\w-]+)$/.exec(words[index - 1] ?? "")?.[1] ?? "";
  const [lead = "", label] = /^-{0,2}([A-Za-z][\w-]*)(?:=|: ?(?!\/))/.exec(word) ?? [];
  if (index === 0) return undefined;
  if (word.startsWith("-") && !label)
    return generatedIn(word).length > 0 ? { key: "", value: word.slice(2) } : undefined;
  if (/^(u|user)$/.test(option) && /^[^\s:$]+:[^\s$]*[^\s\d$]\S*$/.test(word))
    return { key: "LOGIN", value: word };
  if (isPassword(option, word, words)) return { key: "PASSWORD", value: word };
  const isHeader = /^(H|header)$/.test(option);
  const readings = [
    ...(label && (isHeader || !/\s/.test(splitScheme(word.slice(lead.length))[1]))
      ? [{ key: label, value: word.slice(lead.length) }]
      : []),
    { key: option, value: word },
  ];
  return readings.find(({ key, value }) =>
    // A sentence or a piece of code may speak of tokens and passwords.
    /\s/.test(splitScheme(value)[1]) && !isHeader && key === ""
      ? holdsLiteral(value)
      : isCredential(key, value),
  );
}

/** Beside a user's name, what follows `-p` is a password, unless it is a port or a path. */
function isPassword(option: string, value: string, words: string[]): boolean {
  const namesUser = words.some((word) => /^(-[uU]$|--(user|username|login)(=|$))/.test(word));
  return /^[pP]$/.test(option) && namesUser && !/^[\d.:]+(\/\w+)?$|^[$./~]/.test(value);
}

/** The long runs of letters and digits that no person made up, wherever in some text they are. */
export function generatedIn(text: string): string[] {
  return (text.replace(PINNED, "").match(/[A-Za-z0-9]{16,}/g) ?? []).filter((run) => {
    const pieces = run.match(/\d+|[A-Z]?[a-z]+|[A-Z]+/g) ?? [];
    return /\d/.test(run) && /[a-z]/.test(run) && run.length / pieces.length < 3;
  });
}

function holdsLiteral(text: string): boolean {
  const isRandom = ([, , value = ""]: string[]) => /^[\w+/=-]+$/.test(value) && hasRandomRun(value);
  return (
    holdsSecret(text) ||
    generatedIn(text).length > 0 ||
    WEBHOOK.test(text) ||
    [...text.matchAll(ASSIGNED)].some(isRandom)
  );
}
