import { chmodSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { startGitServer } from "../../scripts/git-server.ts";
import { tempDir, writeTree } from "./files.ts";
import { run } from "./run.ts";

export const TOKEN = "marketplace-token";

/** Serves git repositories on loopback, to whoever has the token. */
export async function startGitHost() {
  const root = tempDir();
  const loopback = { listen: "127.0.0.1", name: "127.0.0.1" };
  const { url, seen } = await startGitServer(root, TOKEN, loopback);
  const withToken = url.replace("//", `//ci:${TOKEN}@`);
  const env = { PATH: process.env.PATH, HOME: tempDir() };
  let made = 0;

  /** A new repository. `{ linkTo }` is a symbolic link, `{ program }` an executable, other objects JSON. */
  function repository() {
    const name = `team/r${++made}`;
    const dir = join(root, `${name}.git`);
    mkdirSync(dir, { recursive: true });
    const git = async (...args: string[]) => {
      const identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"];
      const { code, stdout, stderr } = await run("git", [...identity, ...args], { cwd: dir, env });
      if (code !== 0) throw new Error(stderr);
      return stdout.trim();
    };
    async function commit(files: Record<string, unknown>, ...flags: string[]) {
      for (const [path, value] of Object.entries(files)) write(dir, path, value);
      await git("init", "-q", "-b", "main");
      await git("add", "--ignore-removal", ".");
      await git("commit", "-q", "--allow-empty", "-m", "change", ...flags);
      return git("rev-parse", "HEAD");
    }
    return {
      name,
      url: `${withToken}/${name}.git`,
      publicUrl: `${url}/${name}.git`,
      git,
      commit,
      remove: () => rmSync(dir, { recursive: true }),
    };
  }

  /** A ~/.gitconfig that sends GitHub's addresses here. */
  const asGitHub = `[url "${withToken}/"]\ninsteadOf = https://github.com/\ninsteadOf = git@github.com:\n`;
  return { repository, seen, asGitHub };
}

function write(dir: string, path: string, value): void {
  if (value.linkTo) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    symlinkSync(value.linkTo, join(dir, path));
    return;
  }
  const text = typeof value === "string" ? value : (value.program ?? JSON.stringify(value));
  writeTree(dir, { [path]: text });
  if (value.program) chmodSync(join(dir, path), 0o755);
}

export function catalog(plugins: object[], more = {}) {
  return {
    ".claude-plugin/marketplace.json": {
      name: "market",
      owner: { name: "team" },
      plugins,
      ...more,
    },
  };
}

/** The project's settings, with these plugins of the marketplace at `source` turned on. */
export function enabling(source: object | undefined, ...names: string[]) {
  return {
    ".claude/settings.json": JSON.stringify({
      extraKnownMarketplaces: source && { market: { source } },
      enabledPlugins: Object.fromEntries(names.map((name) => [`${name}@market`, true])),
    }),
  };
}
