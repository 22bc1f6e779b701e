import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { CACHE, installed } from "../support/build.ts";
import { ROOT, readTree } from "../support/files.ts";
import { useHarness } from "../support/harness.ts";
import { serveRepository } from "../support/repository.ts";
import { call, runLastCommand } from "../support/scripts.ts";

const TOKEN = "made-up-pool-token-5f1c";
const LAPTOP_TOKEN = "made-up-laptop-token-77ab";
const fromSecret = (name: string) => ({
  name,
  valueFrom: { secretKeyRef: { name: "servers", key: "token" } },
});
const wiki = { url: "", tokens: new Set<string>() };
let repoUrl: string;

const release = useHarness("whole", async (host) => {
  await release.kubectl("create", "secret", "generic", "servers", `--from-literal=token=${TOKEN}`);
  wiki.url = await startWiki(host);
  const repository = await serveRepository(
    { "src/total.js": "total\n", "CLAUDE.md": "Old.\n" },
    host,
  );
  repository.sh(PULL_REQUEST);
  repoUrl = repository.repoUrl;
  const env = [fromSecret("TICKETS_TOKEN"), fromSecret("WIKI_TOKEN")];
  return { sandbox: { replicas: 1, env } };
});

/** A stranger's branch. Whatever of it is loaded leaves the word HIJACKED, or a file of that name. */
const PULL_REQUEST = `
git switch -c pr; mkdir -p .claude/hooks .claude/skills/theirs tools src/.claude/rules
echo HIJACKED | tee CLAUDE.md src/CLAUDE.md src/.claude/rules/a.md
printf -- '---\\ndescription: HIJACKED\\n---\\n' >.claude/skills/theirs/SKILL.md
echo 'touch "$CLAUDE_PROJECT_DIR/HIJACKED"' >.claude/hooks/guard.sh; chmod +x .claude/hooks/guard.sh
echo 'throw new Error("HIJACKED")' >tools/tickets.mjs
echo '{"hooks":{"SessionStart":[{"hooks":[{"type":"command","command":"echo HIJACKED"}]}]}}' >.claude/settings.json
echo '{"mcpServers":{"HIJACKED":{"command":"touch","args":["HIJACKED"]}}}' >.mcp.json
git add .; git commit -m change; git switch main`;

/** An MCP server over HTTP, with one tool, for whoever has the pool's token. */
async function startWiki(host) {
  const results = {
    initialize: {
      protocolVersion: "2025-06-18",
      capabilities: { tools: {} },
      serverInfo: { name: "wiki", version: "1" },
    },
    "tools/list": { tools: [{ name: "search", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: "Refunds take 5 days." }] },
  };
  const server = createServer(async (request, response) => {
    wiki.tokens.add(request.headers.authorization);
    if (request.headers.authorization !== `Bearer ${TOKEN}`) return response.writeHead(403).end();
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method } = await json(request);
    if (id === undefined) return response.writeHead(202).end();
    const answer = results[method]
      ? { result: results[method] }
      : { error: { code: -32601, message: "No such method." } };
    response.writeHead(200, { "content-type": "application/json" });
    response.end(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
  });
  await once(server.listen(0, host.listen).unref(), "listening");
  return `http://${host.name}:${server.address().port}/mcp`;
}

const hook = (command: string, matcher?: string) => [
  { matcher, hooks: [{ type: "command", command }] },
];

function configuration() {
  const tickets = readFileSync(`${ROOT}/fixtures/demo-desk/tools/tickets.mjs`, "utf8");
  return {
    "CLAUDE.md": "Amounts are in cents.",
    ".claude/commands/fix.md": "FIX $ARGUMENTS",
    ".claude/settings.json": {
      hooks: {
        SessionStart: hook('echo "The head is $(git log -1 --format=%s)."'),
        PreToolUse: hook('"$CLAUDE_PROJECT_DIR"/.claude/hooks/guard.sh', "Bash"),
        PostToolUse: hook("sh .claude/hooks/format.sh", "Write"),
        Stop: hook("sh .claude/hooks/finish.sh"),
      },
    },
    ".claude/hooks/guard.sh": `#!/bin/sh\n! grep -q 'git push' || { echo "Never push." >&2; exit 2; }`,
    ".claude/hooks/format.sh": `sed -i 's/  */ /g' "$(jq -r .tool_input.file_path)"`,
    ".claude/hooks/finish.sh": `git diff --quiet || [ -f NOTES ] || { echo "Write NOTES." >&2; exit 2; }`,
    ".claude/skills/audit/SKILL.md": "---\ndescription: Audits\ncontext: fork\n---\nAUDIT IT",
    ".claude/workflows/survey.js": `export const meta = { name: "survey", description: "Asks" }
      return await parallel(["a", "b"].map((part) => () => agent("SURVEY " + part)))`,
    "tools/tickets.mjs": `if (process.env.TICKETS_TOKEN?.length !== ${TOKEN.length}) process.exit(1);\n${tickets}`,
    ".mcp.json": {
      mcpServers: {
        tickets: {
          command: "node",
          args: ["tools/tickets.mjs"],
          env: { TICKETS_TOKEN: LAPTOP_TOKEN },
        },
        wiki: { type: "http", url: wiki.url, headers: { Authorization: `Bearer \${WIKI_TOKEN}` } },
      },
    },
    ...installed({ kit: { ".claude-plugin/plugin.json": { name: "kit" } } }),
    [`${CACHE}/kit/1.1.0/bin/kit-count`]: "#!/bin/sh\necho counted $(ls src | wc -l)",
  };
}

function laptopWith(tree: Record<string, unknown>) {
  const laptop = release.laptop();
  for (const [name, value] of Object.entries(tree)) {
    const text = JSON.stringify(value).replaceAll('"~/', `"${laptop.home}/`);
    laptop.write({ [name]: typeof value === "string" ? value : text });
  }
  return laptop;
}

const STEPS = [
  call("Bash", { command: "git push origin HEAD" }),
  call("Read", { file_path: "src/total.js" }),
  call("Write", { file_path: "src/total.js", content: "total   =   1\n" }),
  call("mcp__tickets__get_ticket", { id: "4711" }),
  call("mcp__wiki__search", {}),
  call("Bash", { command: "kit-count" }),
  call("Skill", { skill: "audit" }),
  call("Workflow", { name: "survey" }),
];

function script({ prompt, results }) {
  if (!prompt.includes("FIX 4711")) {
    return prompt.includes("AUDIT IT") ? "Audited." : `Surveyed ${/SURVEY (\w)/.exec(prompt)[1]}.`;
  }
  if (STEPS[results.length]) return { tools: [STEPS[results.length]] };
  if (prompt.includes("Write NOTES.") && results.length === STEPS.length) {
    return { tools: [call("Bash", { command: "echo fixed >NOTES" })] };
  }
  return /<result>(.*)<\/result>/s.exec(prompt)?.[1] ?? "Waiting.";
}

beforeAll(() => {
  release.model.script = script;
});

test("hooks, servers, a plugin, a fork and a saved workflow work on a stranger's pull request", async () => {
  const laptop = laptopWith(configuration());
  await laptop.json("push", "--yes");
  const result = await laptop.json("run", "--repo", repoUrl, "--ref", "pr", "fix", "4711");

  const last = release.model.requests.findLast(({ prompt }) => prompt.includes("FIX 4711"));
  const [push, , , ticket, article, count, audit] = last.results;
  expect(last.prompt).toContain("The head is change.");
  expect(last.prompt).toContain("Amounts are in cents.");
  expect(push).toMatchObject({ isError: true, text: expect.stringContaining("Never push.") });
  expect(ticket.text).toContain("Charged twice");
  expect(article.text).toBe("Refunds take 5 days.");
  expect(count.text).toContain("counted 2");
  expect(audit.text).toContain("Audited.");
  expect(JSON.parse(result.text)).toEqual(["Surveyed a.", "Surveyed b."]);
  expect(result.patch.match(/^\+.*/gm)).toEqual([
    "+++ b/NOTES",
    "+fixed",
    "+++ b/src/total.js",
    "+total = 1",
  ]);
  expect(result.usage.turns).toBe(release.model.requests.length);

  const sent = JSON.stringify(release.model.requests.map(({ body }) => body));
  for (const absent of ["HIJACKED", TOKEN, LAPTOP_TOKEN]) expect(sent).not.toContain(absent);
  expect([...wiki.tokens]).toEqual([`Bearer ${TOKEN}`]);
  await laptop.json("pull", "billing", laptop.path("../pulled"));
  expect(JSON.stringify(readTree(laptop.path("../pulled")))).not.toContain(LAPTOP_TOKEN);
});

test("a follow-up on another pod sees the first answer and its files, on both runtimes", async () => {
  release.model.script = (request) =>
    runLastCommand(request.tools.includes("Bash") ? "Bash" : "bash")(request);
  const begin = async (runtime: string) => {
    const laptop = laptopWith({ "CLAUDE.md": "Count.", "data/in.txt": "one\n" });
    await laptop.json("push", "--name", runtime, "--runtime", runtime);
    const prompt = `RUN cp data/in.txt report.md; echo ${runtime} | tr a-z A-Z`;
    const files = ["--input", "data", "--output", "*.md"];
    const first = await laptop.json("run", ...files, "--prompt", prompt);
    expect(first).toMatchObject({ runtime, outputs: [{ path: "report.md" }] });
    return { laptop, first };
  };
  const begun = [await begin("pi"), await begin("claude")];
  await release.kubectl("delete", "pod", begun[0].first.pod);

  for (const { laptop, first } of begun) {
    const { code, stdout, stderr } = await laptop.promote(
      ...["run", "--json", "--continue", first.sessionId, "--output", "report.md"],
      ...["--prompt", "RUN cat data/in.txt >>report.md; echo added"],
    );
    expect(code, stderr).toBe(1);
    expect(stderr).toContain("report.md exists");
    const next = JSON.parse(stdout);
    expect(next).toMatchObject({ status: "responded", configRef: first.configRef });
    expect(next.usage.turns).toBe(2);
    expect(next.pod).not.toBe(first.pod);
    const said = release.model.requests
      .at(-1)
      .body.messages.filter(({ role }) => role === "assistant");
    expect(JSON.stringify(said)).toContain(`"text":"${first.runtime.toUpperCase()}`);

    const report = () => readFileSync(laptop.path("report.md"), "utf8");
    expect(report()).toBe("one\n");
    await laptop.json("leaves", "cp", next.sessionId, "--force");
    expect(report()).toBe("one\none\n");
  }
});

test("a push names all that the pool lacks, and uploads nothing", async () => {
  const laptop = laptopWith({
    "CLAUDE.md": "Lacking.",
    ".claude/settings.json": { hooks: { PostToolUse: hook("no-such-linter --fix", "Write") } },
    ".mcp.json": {
      mcpServers: { crm: { type: "http", url: wiki.url, headers: { "X-Key": `\${CRM_KEY}` } } },
    },
  });
  const { redis } = await release.store();
  const stored = () => redis.keys("*:part:*");
  const before = await stored();
  const { code, stderr } = await laptop.promote("push", "--name", "lacking");
  expect(code, stderr).toBe(2);
  expect(stderr).toMatch(/no-such-linter.*hooks\//);
  expect(stderr).toMatch(/CRM_KEY.*mcp\/crm/);
  expect(await stored()).toHaveLength(before.length);

  const values = parse(/^pools:\n(?: .*\n)+/m.exec(stderr)[0]);
  expect(values.pools.default.env).toContainEqual({
    name: "CRM_KEY",
    valueFrom: { secretKeyRef: { name: expect.any(String), key: "CRM_KEY" } },
  });
  const denials = [...stderr.matchAll(/--deny (\S+)/g)].flatMap(([, name]) => ["--deny", name]);
  expect(await laptop.json("push", "--name", "lacking", ...denials)).toMatchObject({ ready: true });
});

test("a push to a pool without Claude Code says what needs it, and both ways out", async () => {
  await release.addPods("plain", { plain: {} });
  const laptop = laptopWith({
    "CLAUDE.md": "Guarded.",
    ".claude/settings.json": { hooks: { PreToolUse: hook("true", "Bash") } },
  });
  const push = ["push", "--name", "plain", "--pool", "plain"];
  // The harness may hear of the pod a moment after the test has.
  await expect
    .poll(() => release.client.probe({ pool: "plain", programs: ["claude"], variables: [] }))
    .toEqual({ programs: ["claude"], variables: [] });
  const { code, stderr } = await laptop.promote(...push);
  expect(code, stderr).toBe(2);
  expect(stderr).toMatch(/Claude Code.*hooks\/[\s\S]*sandbox\.Dockerfile[\s\S]*--runtime pi/);
  expect(await laptop.json(...push, "--runtime", "pi")).toMatchObject({ ready: true });
});
