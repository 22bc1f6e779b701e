/** `environ` is the content of a /proc/PID/environ. */
export function variablesIn(environ: Buffer): Map<string, string> {
  const entries = environ.toString().matchAll(/(?<=^|\0)([^=\0]+)=([^\0]*)/g);
  return new Map(Array.from(entries, ([, name = "", value = ""]) => [name, value]));
}
