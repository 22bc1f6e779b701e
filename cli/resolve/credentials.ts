import { holdsSecret } from "../preflight/secrets.ts";

/** Each also ends a longer word, as in PGPASSWORD. */
const SECRET_WORD = /(SECRETS?|TOKENS?|PASSWORDS?|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY)\d*$/;
const SHORT_SECRET_WORD = /^((DB|SSH)?PASS|PW|PWD|PIN|PAT|PSK|OTP|JWT|CREDS?|COOKIES?|SALT)\d*$/;
/** These also name harmless things, such as a project's key in a tracker. */
const WEAK_WORD = /KEYS?\d*$|^(O?AUTH|AUTHORIZATION|BEARER|SESSION|SIGNATURE|PRIVATE|LICENSE|DSN)$/;
/** A name that ends in one of these is about a credential, and holds none. */
const ABOUT_WORD =
  /^(URL|URI|HOST|ENDPOINT|NAME|MODE|TYPE|METHOD|PROVIDER|FILE|PATH|DIR|REGION|TTL|TIMEOUT|LIMIT)$/;

/** A login in a URL or as `user:password@host`, a header, or an assignment as in a connection string. */
const EMBEDDED =
  /:\/\/[^\s/]{1,512}@|[^\s:/]:[^\s/]{1,256}@|\b(bearer|basic) \S|-----BEGIN |(pass(word|wd)?|pwd|secret|token|key|sig(nature)?|auth(orization)?|cookie)["']?\s{0,3}[=:]\s{0,3}\S|--(password|token|api-key) \S/i;

/**
 * Whether a variable's value must not travel. Unlike the secret scan, which stops a build, this
 * leans towards yes: a mistake only means that the pool has to set the variable.
 */
export function couldBeCredential(name: string, value: string): boolean {
  if (/^(|0|1|true|false|yes|no|on|off|none)$/i.test(value)) return false;
  return (
    isNamedAsCredential(name, value) ||
    holdsSecret(value) ||
    EMBEDDED.test(value) ||
    hasRandomRun(value)
  );
}

function isNamedAsCredential(name: string, value: string): boolean {
  const words = name
    .replace(/([a-z])([A-Z])/g, "$1_$2")
    .toUpperCase()
    .split("_");
  // The address of a webhook is all that it takes to use it.
  if (words.includes("WEBHOOK")) return true;
  if (words.includes("LOGIN") && /^[^\s:/]+:[^\s/]+$/.test(value)) return true;
  if (ABOUT_WORD.test(words.at(-1) ?? "")) return false;
  if (words.includes("TOKENS") && /^\d+$/.test(value)) return false;
  return words.some(
    (word) =>
      SECRET_WORD.test(word) ||
      SHORT_SECRET_WORD.test(word) ||
      (WEAK_WORD.test(word) && !/^[A-Z]{1,10}$|^.{1,5}$/.test(value)),
  );
}

/** Generated text switches between digits, small and capital letters far more often than words do. */
export function hasRandomRun(value: string): boolean {
  if (/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/i.test(value)) return true;
  return (value.match(/[A-Za-z0-9]{10,}/g) ?? []).some((run) => {
    const pieces = run.match(/\d+|[A-Z]?[a-z]+|[A-Z]+/g) ?? [];
    return run.length >= 32 || (pieces.length >= 4 && run.length / pieces.length < 4);
  });
}
