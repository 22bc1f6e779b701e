/** `environ` is the content of a /proc/PID/environ. */
export function variableNamesIn(environ: Buffer): Set<string> {
  return new Set(environ.toString().match(/(?<=^|\0)[^=\0]+(?==)/g));
}
