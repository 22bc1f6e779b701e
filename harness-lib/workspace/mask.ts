export const MASK = "[masked]";

/** A pod's variables with this prefix hold its secrets. The chart sets one for each. */
const SECRET_PREFIX = /^PROMOTE_SECRET_(FROM\d+_)?/;
/** Secrets also hold user names and flags, and masking `true` would garble everything. */
const MIN_LENGTH = 8;
/** What Claude Code puts where it has shortened an output, before anything could be masked. */
const CUT = /(\n\n\.\.\. \[\d+ characters truncated\] \.\.\.\n\n|\n\.\.\.\n<\/persisted-output>)/;

/** Knows secrets as they are, line by line, and as JSON, URLs and base64 spell them. */
export class Secrets {
  /** From each spelling to its variable, longest first. None has a line break. */
  readonly forms: ReadonlyMap<string, string>;

  constructor(variables: Record<string, string> = {}) {
    const forms = Object.entries(variables).flatMap(([name, value]) =>
      formsOf(value.trim()).map((form) => [form, name] as const),
    );
    this.forms = new Map(forms.sort(([a], [b]) => b.length - a.length));
  }

  /** Takes the content of /proc/PID/environ. */
  static inEnviron(environ: Buffer): Secrets {
    const pairs = [...environ.toString().matchAll(/([^=\0]*)=([^\0]*)/g)];
    const all = new Map(pairs.map(([, name = "", value = ""]) => [name, value]));
    const secrets = [...all]
      .filter(([name]) => SECRET_PREFIX.test(name))
      .map(([name, value]) => {
        const original = name.replace(SECRET_PREFIX, "");
        return [all.get(original) === value ? original : name, value];
      });
    return new Secrets(Object.fromEntries(secrets));
  }

  mask(text: string): string {
    if (this.forms.size === 0) return text;
    const forms = [...this.forms.keys()];
    const masked = forms.reduce((masked, form) => masked.replaceAll(form, MASK), text);
    const pieces = masked.split(CUT);
    if (pieces.length === 1) return masked;
    // The very end counts as a cut too: a long output may have lost its own end, and nothing says so.
    return pieces.map((piece) => forms.reduce(maskCutEnds, piece)).join("");
  }

  /** Names a variable whose value is in the text. */
  foundIn(text: string): string | undefined {
    return [...this.forms].find(([form]) => text.includes(form))?.[1];
  }

  /** The same for a file of any kind. Without its NULs, UTF-16 is found too. */
  foundInBytes(data: Buffer): string | undefined {
    if (this.forms.size === 0) return undefined;
    return this.foundIn(data.toString().replaceAll("\0", ""));
  }
}

export function countMasks(text: string): number {
  return text.split(MASK).length - 1;
}

/** Masks the end of a secret with which the text starts, and the start of one with which it ends. */
function maskCutEnds(text: string, form: string): string {
  const lastAt = text.slice(0, form.length).lastIndexOf(form.slice(-MIN_LENGTH));
  const start = lastAt < 0 ? "" : text.slice(0, lastAt + MIN_LENGTH);
  const rest = start && form.endsWith(start) ? MASK + text.slice(start.length) : text;
  const firstAt = rest.indexOf(form.slice(0, MIN_LENGTH), rest.length - form.length);
  return firstAt >= 0 && form.startsWith(rest.slice(firstAt))
    ? rest.slice(0, firstAt) + MASK
    : rest;
}

function formsOf(secret: string): string[] {
  if (secret.length < MIN_LENGTH) return [];
  const base64 = base64Forms(secret);
  // The lines that `base64` and `openssl base64` print.
  const wrapped = [/.{1,76}/g, /.{1,64}/g].flatMap((line) => base64[0]?.match(line) ?? []);
  return [
    ...secret.split(/\r?\n/).map((line) => line.trim()),
    JSON.stringify(secret).slice(1, -1),
    encodeURIComponent(secret),
    ...base64,
    ...wrapped,
  ].filter((form) => form.length >= MIN_LENGTH);
}

/** The characters that do not depend on a secret's neighbours, for each way in which it can align. */
function base64Forms(secret: string): string[] {
  return [0, 1, 2].map((skip) => {
    const bytes = Buffer.from(secret).subarray(skip);
    return bytes.toString("base64", 0, bytes.length - (bytes.length % 3));
  });
}
