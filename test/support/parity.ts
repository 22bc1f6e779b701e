import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { startGitServer } from "../../scripts/git-server.ts";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { untidyLaptop } from "./build.ts";
import { claudeSandboxes } from "./claude-leaf.ts";
import { tempDir } from "./files.ts";
import { shellIn } from "./repository.ts";
import { output } from "./run.ts";
import { CLAUDE, claudeEnv } from "./vendors.ts";

/** A laptop, and what the model does there. In a call, `@CWD` is the working directory. */
export interface Setup {
  files: Record<string, unknown>;
  calls: object[];
  /** What the user types. It must hold OUTER, or expand to a text that does. */
  prompt?: string;
  /** Paths that the project's repository does not have. */
  untracked?: string[];
}

const FINDINGS_TOOL = "mcp__promote__report_finding";
/** Ids, times, and a hash of the first message. */
const CHANGING =
  /toolu_\w+|\b[0-9a-f-]{17,36}\b|duration_ms: \d+|\d{4}-\d\d-\d\d|cc_version=[\w.]+/g;
/** What Claude Code words otherwise in a stand-in, as JSON. docs/runtimes.md lists these. */
const REWORDED = new RegExp(
  [
    String.raw`New skills discovered in [^\\]+(\\n- [\w:]+)+\\n\\n`,
    String.raw` \((for files under|scoped to|from \w+/\.claude/skills) [^)]+\)`,
    "(?<=/skills/)api:",
    String.raw`- (Since this memory is (project|local)-scope|In this session, memory in this folder)[^\\]+`,
  ].join("|"),
  "g",
);
const LAPTOP_ARGS = [
  ...["-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"],
  ...["--forward-subagent-text", "--permission-mode=bypassPermissions", "--model=sonnet"],
];
const LOOPBACK = { listen: "127.0.0.1", name: "127.0.0.1" };

/**
 * Runs one conversation under `claude -p` on a laptop, and in a leaf of the bundle that is built from
 * that laptop. Gives for each the model's requests, the hooks that fired, and the patch.
 */
export async function onBothSides(local, setup: Setup) {
  const user = untidyLaptop(setup.files);
  for (const [path, data] of Object.entries(setup.files))
    if (typeof data === "string" && data.startsWith("#!")) chmodSync(user.path(path), 0o755);
  const sh = shellIn(user.project);
  const ignored = ["CLAUDE.local.md", "settings.local.json", ...(setup.untracked ?? [])];
  sh("rm -r .git; git init -b main; cat >.git/info/exclude", ignored.join("\n"));
  sh("git add .; git commit --allow-empty -m start");
  const { contents, files } = user.build({ runtime: "claude" }).configuration;
  const tree = Object.fromEntries(files.map(({ path, data }) => [path, data]));
  const leaf = await inLeaf(local, setup, await local.push(tree, contents), user.project);
  return { leaf, laptop: await onLaptop(user, setup) };
}

async function inLeaf(local, setup: Setup, bundle, repository: string) {
  const TRACE = join(tempDir(), "trace");
  const { url } = await startGitServer(repository, undefined, LOOPBACK);
  const [, entry, args] = /^\/(\S+) (.*)/.exec(setup.prompt ?? "") ?? [];
  const calls = JSON.stringify(setup.calls).replaceAll("api:deploy", "deploy@api");
  local.model.script = scriptFor({ ...setup, calls: JSON.parse(calls) });
  local.model.requests.length = 0;
  const result = await local.run(
    { repoUrl: `${url}/.git`, ...(entry ? { entry, arguments: args } : { prompt: "OUTER" }) },
    { bundle, on: claudeSandboxes({ TRACE }) },
  );
  if (result.status !== "responded") throw new Error(`${result.reason}: ${result.message}`);
  const { dir } = result;
  return observed(local.model.requests, TRACE, result.patch ?? "", [
    ["deploy@api", "api:deploy"],
    [`${dir}/config/memory`, "MEMORY"],
    [new RegExp(`(?:${dir}|${bundle.dir})/plugins/([\\w-]+)`, "g"), "PLUGIN-$1"],
    [/(?<=\/plugins\/data\/\w+-|from the \w+@)inline/g, "market"],
    [new RegExp(`${dir}/(work|project)`, "g"), "PROJECT"],
    [`${dir}/home`, "HOME"],
    [`${dir}/tmp`, "TMP"],
    [slugOf(`${dir}/work`), "SLUG"],
  ]);
}

async function onLaptop(user, setup: Setup) {
  const TRACE = join(tempDir(), "trace");
  const sh = shellIn(user.project);
  // A leaf's checkout is detached, and has this author.
  sh("git checkout --detach");
  const state = user.path("~/.claude.json");
  const { projects = {}, ...rest } = existsSync(state) ? JSON.parse(readFileSync(state)) : {};
  const trusted = { ...projects[user.project], hasTrustDialogAccepted: true };
  user.write({
    "~/.gitconfig": "[user]\nname = promote\nemail = promote@localhost\n",
    "~/.claude.json": JSON.stringify({ ...rest, projects: { [user.project]: trusted } }),
  });
  const model = await startScriptedModel(scriptFor(setup));
  const env = claudeEnv(model.url, {
    HOME: user.home,
    PATH: `${join(process.execPath, "..")}:/usr/bin:/bin`,
    LANG: "C.UTF-8",
    IS_SANDBOX: "1",
    // A leaf waits for its servers. By default `claude -p` does so for only two seconds.
    CLAUDE_CODE_MCP_STARTUP_WAIT_MS: "30000",
    TRACE,
  });
  const message = { role: "user", content: setup.prompt ?? "OUTER" };
  const input = `${JSON.stringify({ type: "user", message })}\n`;
  try {
    await output(CLAUDE, LAPTOP_ARGS, { cwd: user.project, env, input });
  } finally {
    await model.close();
  }
  const patch = sh("git add -A; git diff --cached");
  return observed(model.requests, TRACE, patch, [
    [user.path("memory/x").slice(0, -2), "MEMORY"],
    [new RegExp(`${user.home}/.claude/plugins/cache/\\w+/([\\w-]+)/[\\d.]+\\d`, "g"), "PLUGIN-$1"],
    [user.project, "PROJECT"],
    [user.home, "HOME"],
    [env.TMPDIR, "TMP"],
    [slugOf(user.project), "SLUG"],
  ]);
}

const slugOf = (path: string) => path.replace(/[^A-Za-z0-9]/g, "-");

/** The main conversation makes the setup's calls, one a turn. Any other runs one command. */
function scriptFor({ calls }: Setup) {
  return ({ prompt, system, results, tools }) => {
    const cwd = /working directory: ([^\s\\]+)/i.exec(`${system}\n${prompt}`)?.[1];
    const inner = tools.includes("Bash") ? [{ name: "Bash", input: { command: "pwd" } }] : [];
    const next = (prompt.includes("OUTER") ? calls : inner)[results.length];
    return next ? { tools: [JSON.parse(JSON.stringify(next).replaceAll("@CWD", cwd))] } : "Done.";
  };
}

function observed(requests, trace: string, patch: string, paths: [string | RegExp, string][]) {
  const portable = (text: string) =>
    paths
      .reduce((result, [path, name]) => result.replaceAll(path, name), text)
      .replace(CHANGING, "")
      .replace(REWORDED, "");
  const lines = existsSync(trace) ? readFileSync(trace, "utf8").trim().split("\n") : [];
  return {
    requests: requests.map(({ body }) =>
      portable(JSON.stringify({ ...body, metadata: undefined, tools: ownTools(body) }))
        .split(/\\n|(?<=\}),(?=\{)/)
        .filter((line) => line !== FINDINGS_TOOL),
    ),
    hooks: byEvent(lines.map(portable)),
    patch: portable(patch.replace(/^index .*\n/gm, "")),
  };
}

/** The placeholder always comes second to last, so one more tool moves it. */
function ownTools({ tools }) {
  return tools?.filter(({ name }) => ![FINDINGS_TOOL, "DeferredToolPlaceholder"].includes(name));
}

/** The hooks of one event run at the same time, so only the order of events counts. */
function byEvent(lines: string[]): string[] {
  const runs: string[][] = [];
  const eventOf = (line = "") => line.split(" ", 1)[0];
  for (const line of lines) {
    if (eventOf(runs.at(-1)?.[0]) === eventOf(line)) runs.at(-1).push(line);
    else runs.push([line]);
  }
  return runs.flatMap((run) => run.sort());
}
