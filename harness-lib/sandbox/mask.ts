export const MASK = "[masked]";

/** A pod's variables with this prefix hold its secrets. The chart sets one for each. */
const SECRET_PREFIX = "PROMOTE_SECRET_";
/** Secrets also hold user names and flags, and masking `true` would garble everything. */
const MIN_LENGTH = 8;

/** Takes the content of /proc/PID/environ. */
export function secretsIn(environ: Buffer): string[] {
  return environ
    .toString()
    .split("\0")
    .filter((variable) => variable.startsWith(SECRET_PREFIX))
    .map((variable) => variable.slice(variable.indexOf("=") + 1));
}

/** Hides secrets as they are, line by line, and as JSON, URLs and base64 spell them. */
export function maskerFor(secrets: string[]): (text: string) => string {
  const forms = secrets
    .map((secret) => secret.trim())
    .filter((secret) => secret.length >= MIN_LENGTH)
    .flatMap((secret) => [
      ...secret.split(/\r?\n/).map((line) => line.trim()),
      JSON.stringify(secret).slice(1, -1),
      encodeURIComponent(secret),
      ...base64Forms(secret),
    ])
    .filter((form) => form.length >= MIN_LENGTH)
    .sort((a, b) => b.length - a.length);
  return (text) => forms.reduce((masked, form) => masked.replaceAll(form, MASK), text);
}

/** The characters that do not depend on a secret's neighbours, for each way in which it can align. */
function base64Forms(secret: string): string[] {
  return [0, 1, 2].map((skip) => {
    const bytes = Buffer.from(secret).subarray(skip);
    return bytes.toString("base64", 0, bytes.length - (bytes.length % 3));
  });
}
