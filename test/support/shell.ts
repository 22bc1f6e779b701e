import { execFileSync, spawn, spawnSync } from "node:child_process";
import { Duplex } from "node:stream";
import { tempDir } from "./files.ts";

/** The tool sets that a pod may have, as the PATH that gives each. */
export const SHELLS: [name: string, path: string][] = [];
if (process.platform === "linux") SHELLS.push(["GNU tools", process.env.PATH]);

const busybox = spawnSync("sh", ["-c", "command -v busybox"], { encoding: "utf8" }).stdout.trim();
if (busybox) {
  const dir = tempDir();
  execFileSync(busybox, ["--install", "-s", dir]);
  SHELLS.push(["BusyBox", dir]);
}

/** What an exec of `sh` in a pod gives, on this machine. */
export function localShell(path: string) {
  const child = spawn("sh", [], { env: { PATH: path }, stdio: ["pipe", "pipe", "ignore"] });
  return Duplex.from({ readable: child.stdout, writable: child.stdin });
}
