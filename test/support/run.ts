import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";

interface Options {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  input?: string | Buffer;
}

export async function run(command: string, args: string[], { input, ...options }: Options = {}) {
  const child = spawn(command, args, options);
  child.stdin.on("error", () => {}).end(input);
  const [stdout, stderr, [code]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]);
  return { code: code as number, stdout, stderr };
}

/** Gives the command's output, and throws if it fails. */
export async function output(command: string, args: string[], options?: Options) {
  const { code, stdout, stderr } = await run(command, args, options);
  if (code !== 0)
    throw new Error(`${command} ${args.join(" ")} exited with ${code}:\n${stderr}${stdout}`);
  return stdout.trim();
}
