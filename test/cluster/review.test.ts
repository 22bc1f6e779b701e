import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { startGitServer } from "../../scripts/git-server.ts";
import { readTree, tempDir, writeTree } from "../support/files.ts";
import { useHarness } from "../support/harness.ts";
import { makeCertificate, startProxy } from "../support/private-endpoint.ts";
import { output } from "../support/run.ts";
import { bash, call, obey, orders, outputsOf } from "../support/scripts.ts";

const GIT_TOKEN = "made-up-git-token";
const HISTORY_BYTES = 1_000_000;
const root = tempDir();
const repo = join(root, "api");
const git = (...args: string[]) =>
  output("git", ["-C", repo, "-c", "user.name=t", "-c", "user.email=t@localhost", ...args], {
    env: { PATH: process.env.PATH },
  });
const tls = { key: "", cert: "" };
const proxied = new Set<string>();
let ours: Awaited<ReturnType<typeof startGitServer>>;
let theirs: typeof ours;

async function makeRepository() {
  writeTree(repo, { "history.bin": randomBytes(HISTORY_BYTES), "old.txt": "old\n" });
  await git("init", "-b", "main");
  for (const name of ["main", "1", "2", "3"]) {
    writeTree(repo, { "app.txt": `version ${name}\n` });
    await git("add", "-A");
    await git("commit", "-m", name);
    if (name !== "main") await git("update-ref", `refs/pull/${name}/head`, "HEAD");
    await git("checkout", "--detach", "main");
  }
  await git("checkout", "main");
}

const release = useHarness(
  "review",
  async (host) => {
    const [certificate] = await Promise.all([makeCertificate(host.name), makeRepository()]);
    Object.assign(tls, certificate);
    theirs = await startGitServer(root, "another-token", host);
    ours = await startGitServer(root, GIT_TOKEN, host, theirs.url);
    const secret = (name: string, stringData: object) => ({
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name },
      stringData,
    });
    await release.apply(
      secret("git", { token: `${GIT_TOKEN}\n` }),
      secret("tools", { TRACKER_KEY: "made-up-tracker-key" }),
      secret("gateway", { TEAM_KEY: "made-up-team-key" }),
    );
    return {
      sandbox: { replicas: 1, leavesPerPod: 4 },
      pools: {
        review: {
          gitCredentials: [{ url: ours.url, secret: "git" }],
          envFrom: [{ secretRef: { name: "tools" } }],
        },
      },
      harness: { envFrom: [{ secretRef: { name: "gateway" } }] },
      model: {
        ca: tls.cert,
        proxy: await startProxy(host, release, proxied),
        headers: { "x-team-key": "$TEAM_KEY" },
      },
    };
  },
  { tls },
);

/** The gateway demands its header. */
function behindGateway(script) {
  release.model.requests.length = 0;
  release.model.script = (request) =>
    request.headers["x-team-key"] === "made-up-team-key"
      ? script(request)
      : { error: { status: 403, message: "No team key." } };
}
beforeEach(() => behindGateway(obey));

const onPull = (number: number) => ({
  pool: "review",
  repoUrl: `${ours.url}/api`,
  ref: `refs/pull/${number}/head`,
});

test("leaves check out private pull requests from one download, and their patches apply", async () => {
  const work = bash(
    `git diff --name-only origin/main; echo fixed >>app.txt; git rm -q old.txt; git commit -qam fix
     printf '\\0\\1' >'new file.bin'; grep -q 'version 3' app.txt && printf 'caf\\351\\n' >latin.txt; :`,
  );
  const results = await Promise.all(
    [1, 2, 3].map((number) => release.leaf({ ...onPull(number), prompt: orders(work) })),
  );
  expect(ours.seen.bytes).toBeLessThan(1.5 * HISTORY_BYTES);

  for (const [at, result] of results.entries()) {
    expect(outputsOf(result)).toEqual(["app.txt\n"]);
    await git("checkout", "-f", `refs/pull/${at + 1}/head`);
    await git("clean", "-fd");
    await git("apply", join(writeTree(root, { patch: result.patch }), "patch"));
    const files = readTree(repo);
    expect(files).toMatchObject({
      "app.txt": `version ${at + 1}\nfixed\n`,
      "new file.bin": "\0\x01",
    });
    expect([files["old.txt"], files["latin.txt"]]).toEqual([
      undefined,
      at === 2 ? "café\n" : undefined,
    ]);
  }
  await git("checkout", "-f", "main");
});

test("the token goes to no other server, and to no other pool", async () => {
  const attempts = [
    { pool: "review", repoUrl: `${theirs.url}/api` },
    { pool: "review", repoUrl: `${ours.url}/moved/api` },
    { ...onPull(1), pool: "default" },
    onPull(4),
  ];
  for (const attempt of attempts) {
    expect(await release.leaf({ ...attempt, prompt: "Go." })).toMatchObject({
      status: "failed",
      reason: "checkout_failed",
    });
  }
  expect(theirs.seen.requests).toBeGreaterThan(0);
  expect([theirs.seen.passwords, release.model.requests]).toEqual([[], []]);
});

test("a leaf that prints the pool's secrets shows only masks", async () => {
  const print = bash(
    `echo url=${ours.url} | git credential fill | tee leak; echo $TRACKER_KEY; env; echo ok >kept`,
  );
  const result = await release.leaf({ ...onPull(1), prompt: orders(print) });
  expect(JSON.parse(result.text)[0]).toContain("password=[masked]\n[masked]\n");
  expect(result.message).toContain("leak would show the value of PROMOTE_SECRET_GIT_0");
  expect([result.patch, result.partialPatch]).toEqual([undefined, expect.stringContaining("+ok")]);

  const transcript = await release.laptop().json("leaves", "logs", result.sessionId);
  const log = await release.kubectl("logs", "promote-harness-0");
  const sent = release.model.requests.map(({ body }) => body);
  expect(JSON.stringify([transcript, log, sent])).not.toContain("made-up-");
});

test("a plugin's command dispatches its agents through a rate limit, and the usage is the sum", async () => {
  const agent = (name: string, model: string) =>
    `---\nname: ${name}\ndescription: Reviews\nmodel: ${model}\n---\nYou are ${name}.\n`;
  const laptop = release.laptop({
    "~/market/.claude-plugin/marketplace.json": JSON.stringify({
      name: "team",
      plugins: [{ name: "kit", source: "./kit" }],
    }),
    "~/market/kit/.claude-plugin/plugin.json": JSON.stringify({ name: "kit" }),
    "~/market/kit/commands/review.md":
      "Changed: !`git diff --name-only origin/main`\nUse **bug-finder** and **test-checker** on: $ARGUMENTS",
    "~/market/kit/agents/bug-finder.md": agent("bug-finder", "opus"),
    "~/market/kit/agents/test-checker.md": agent("test-checker", "inherit"),
  });
  const path = laptop.path("~/market");
  laptop.write({
    "~/.claude/settings.json": JSON.stringify({ enabledPlugins: { "kit@team": true } }),
    "~/.claude/plugins/known_marketplaces.json": JSON.stringify({
      team: { source: { source: "directory", path }, installLocation: path },
    }),
  });
  await laptop.json("push", "--pool", "review");

  const answered = [];
  const decide = ({ system, prompt, results }) => {
    const texts = results.map(({ text }) => text.trim());
    const [, name] = /^You are ([\w-]+)\./.exec(system) ?? [];
    if (name)
      return texts[0]
        ? { text: `${name} saw ${texts[0]}` }
        : { tools: [call("read", { path: prompt })] };
    if (texts[0]) return { text: texts.join("; ") };
    const [, file] = /Changed: (.*)/.exec(prompt);
    return {
      tools: [...prompt.matchAll(/\*\*(.+?)\*\*/g)].map(([, type]) =>
        call("task", { subagent_type: type, prompt: file }),
      ),
    };
  };
  behindGateway((request) => {
    if (release.model.requests.length <= 3)
      return { error: { status: 429, message: "Slow down." } };
    const usage = { input: 1000 + answered.length, output: 7 * answered.length + 1 };
    answered.push({ ...usage, model: request.model });
    return { ...decide(request), usage };
  });
  const { repoUrl, ref } = onPull(2);
  const result = await laptop.json(
    "run",
    "kit:review",
    "everything",
    "--repo",
    repoUrl,
    "--ref",
    ref,
  );

  expect(result).toMatchObject({
    text: "bug-finder saw version 2; test-checker saw version 2",
    patch: "",
  });
  const sum = (field: string) => answered.reduce((total, usage) => total + usage[field], 0);
  expect(result.usage).toMatchObject({
    turns: 6,
    inputTokens: sum("input"),
    outputTokens: sum("output"),
  });
  expect(result.usage.costUsd).toBeCloseTo((3 * sum("input") + 15 * sum("output")) / 1e6, 9);
  expect(answered.filter(({ model }) => model === "large")).toHaveLength(2);
  expect([...proxied]).toEqual([release.modelUrl]);
});
