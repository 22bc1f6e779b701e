import { execFileSync } from "node:child_process";
import { startGitServer } from "../../scripts/git-server.ts";
import { tempDir, writeTree } from "./files.ts";

/** Runs a script in a folder, where git has an author and none of this machine's settings. */
export function shellIn(cwd: string, name = "upstream") {
  const env = {
    PATH: process.env.PATH,
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_AUTHOR_NAME: name,
    GIT_COMMITTER_NAME: name,
    EMAIL: `${name}@example.com`,
  };
  return (script: string, input?: string) =>
    execFileSync("sh", ["-ec", script], { cwd, env, input, encoding: "utf8", stdio: "pipe" });
}

/** Serves a repository that has `files` on `main`, and takes pushes. */
export async function serveRepository(
  files: Record<string, string | Buffer>,
  host = { listen: "127.0.0.1", name: "127.0.0.1" },
) {
  const dir = writeTree(tempDir(), files);
  const sh = shellIn(dir);
  sh("git init -b main; git config http.receivepack true; git add .; git commit -m start");
  const { url, seen } = await startGitServer(dir, undefined, host);
  return { repoUrl: `${url}/.git`, dir, sh, seen };
}
