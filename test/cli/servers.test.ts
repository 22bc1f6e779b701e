// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Claude Code's syntax
import { describe, expect, test } from "vitest";
import { agent, untidyLaptop } from "../support/build.ts";
import { carried, LOCAL, refusal, SHARED, USER } from "../support/components.ts";

const npx = (...args: string[]) => ({ command: "npx", args });
const http = (url: string, more = {}) => ({ type: "http", url, ...more });
const withServer = (tickets: unknown) => ({ ".mcp.json": { mcpServers: { tickets } } });

test("the servers are those that `claude -p` starts", () => {
  const each = (names: string, from: string) =>
    Object.fromEntries(names.split(" ").map((name) => [name, npx(from)]));
  const user = untidyLaptop({
    ".mcp.json": {
      mcpServers: each("unasked refused refusedHere off listed mine both", "project"),
    },
    [SHARED]: { deniedMcpServers: [{ serverName: "listed" }], enabledMcpjsonServers: ["refused"] },
    [LOCAL]: { disabledMcpjsonServers: ["refused"], enableAllProjectMcpServers: false },
  });
  const local = {
    mcpServers: each("mine", "local"),
    disabledMcpjsonServers: ["refusedHere"],
    disabledMcpServers: ["off"],
  };
  const state = { mcpServers: each("both refused", "user"), projects: { [user.project]: local } };
  user.write({ "~/.claude.json": JSON.stringify(state) });
  const { file, configuration } = user.build();
  expect(JSON.parse(file("prompt/mcp.json").data).mcpServers).toEqual({
    ...each("mine", "local"),
    ...each("unasked both", "project"),
    ...each("refused", "user"),
  });
  expect(configuration.personalComponents).toEqual(["mcp/mine", "mcp/refused"]);
  expect(user.build({ scope: "project" }).lockfile.personalFiles).toBeUndefined();
});

test("a server brings its script, and needs its program and its variables of the pool", () => {
  const server = {
    command: "python3",
    args: ["tools/server.py", "${REGION:-eu}", "${HOME}"],
    env: { TOKEN: "${TICKETS_TOKEN}", STAGE: "${STAGE}" },
  };
  const built = carried({
    ...withServer(server),
    [SHARED]: { env: { STAGE: "test" } },
    "tools/server.py": "from db import x",
    "tools/db.py": "",
  });
  expect(built.json(built.claude.mcpServers)).toEqual({ mcpServers: { tickets: server } });
  expect(built.claude.files).toEqual([
    "files/project/tools/db.py",
    "files/project/tools/server.py",
  ]);
  expect(built.json(built.manifest.env)).toEqual({ STAGE: "test", TICKETS_TOKEN: null });
  expect(built.poolNeeds).toEqual({
    programs: new Map([["python3", ["mcp/tickets"]]]),
    variables: new Map([["TICKETS_TOKEN", ["mcp/tickets"]]]),
  });
});

describe("a literal that could be a credential", () => {
  const value = "q7Lw2Zr9Xk4Vb8Tn";
  const url = "https://example.com/mcp";
  test.each([
    [(text) => ({ ...npx(), env: { JIRA_TOKEN: text } }), "JIRA_TOKEN"],
    [(text) => ({ ...npx(), env: { API_KEY: text } }), "TICKETS_API_KEY"],
    [(text) => ({ ...npx(), env: { ANTHROPIC_API_KEY: text } }), "TICKETS_ANTHROPIC_API_KEY"],
    [(text) => http(url, { headers: { Authorization: `Bearer ${text}` } }), "TICKETS_TOKEN"],
    [(text) => http(url, { headers: { "X-Api-Key": text } }), "TICKETS_API_KEY"],
    [(text) => npx("server", "--api-key", text), "TICKETS_API_KEY"],
    [(text) => npx("server", `--password=${text}`), "TICKETS_PASSWORD"],
    [(text) => npx("server", "-u", "reports", "-P", "3306", "-p", text), "TICKETS_PASSWORD"],
    [
      (text) => npx("mcp-remote", url, "--header", `Authorization: Bearer ${text}`),
      "TICKETS_TOKEN",
    ],
  ])("becomes a variable, however plain it looks: %#", (serverWith, name) => {
    for (const secret of [value, "correcthorse"]) {
      const built = carried(withServer(serverWith(secret)));
      expect(built.json("prompt/mcp.json").mcpServers.tickets).toEqual(serverWith(`\${${name}}`));
      expect(built.json("prompt/env.json")).toEqual({ [name]: null });
      expect(built.sent).not.toContain(secret);
    }
  });

  test.each([
    [http(`${url}?key=${value}`), "TICKETS_URL"],
    [http(`https://example.com/s/${value}/mcp`), "TICKETS_URL"],
    [http(`https://\${HOST}/mcp?token=correcthorse`), "TICKETS_URL"],
    [npx("postgres://ada:correcthorse@localhost/db"), "TICKETS_URL"],
    [npx("server", value), "TICKETS_SECRET"],
    [{ ...npx(), env: { TOKEN: "${MY_TOKEN:-correcthorse}" } }, "MY_TOKEN"],
    [{ ...npx(), env: { HEADERS: '{"Authorization": "Bearer correcthorse"}' } }, "TICKETS_HEADERS"],
  ])("in %j becomes %s", (server, name) => {
    const built = carried(withServer(server));
    expect(built.json("prompt/env.json")).toEqual({ [name]: null });
    expect(built.sent).not.toMatch(new RegExp(`${value}|correcthorse`));
  });

  test("never shares a variable with another", () => {
    const server = (text: string) => ({ ...npx(), env: { JIRA_TOKEN: text } });
    const mcpServers = { a: server("first-one"), b: server("second-one"), c: server("first-one") };
    expect([...carried({ ".mcp.json": { mcpServers } }).poolNeeds.variables]).toEqual([
      ["JIRA_TOKEN", ["mcp/a", "mcp/c"]],
      ["B_JIRA_TOKEN", ["mcp/b"]],
    ]);
  });

  test("is taken out of an agent's frontmatter too", () => {
    const servers = JSON.stringify(["named", { db: { ...npx(), env: { DB_PASSWORD: value } } }]);
    const tree = {
      ".claude/agents/dba.md": agent("dba", `mcpServers: ${servers}\n`),
      ".claude/commands/ask.md": "Read .claude/agents/dba.md",
    };
    const built = carried(tree);
    expect(built.names).toEqual(["mcp/dba:db"]);
    expect(built.file("agents/project/dba.md").data.toString()).toContain("${DB_PASSWORD}");
    for (const options of [{}, { runtime: "pi" }, { deny: ["mcp/*"] }])
      expect(carried(tree, options).sent).not.toContain(value);
  });

  test.each([
    npx("-y", "@modelcontextprotocol/server-sequential-thinking@2025.7.1", "--port", "8080"),
    npx("--from", `git+https://example.com/a/b@${"3f9a1c7e".repeat(5)}`, "--auth", "none"),
    http("https://example.com/mcp", {
      headers: { Authorization: "Bearer ${T:-}", "X-Team": "billing" },
    }),
    { ...npx(), env: { LOG_LEVEL: "debug", MAX_TOKENS: "8000", AUTH_MODE: "token" } },
  ])("is not seen in %j", (server) => {
    const built = carried(withServer(server));
    expect(built.json("prompt/mcp.json").mcpServers.tickets).toEqual(server);
    expect(built.manifest.env).toBeUndefined();
  });
});

test.each([
  [http("https://example.com/mcp", { oauth: { clientId: "a" } }), "OAuth"],
  [http("https://mcp.linear.app/mcp"), "OAuth"],
  [npx("-y", "mcp-remote", "https://mcp.notion.com/sse"), "OAuth"],
  [{ command: "docker", args: ["run", "-i", "image"] }, "Docker"],
  [{ command: "sh", args: ["-c", "cd x && docker compose run mcp"] }, "Docker"],
  [http("http://127.0.0.1:3845/mcp"), "localhost"],
  [{ ...npx(), env: { DB: "postgres://localhost/db" } }, "localhost"],
  [npx("server-filesystem", "/Users/ada/Desktop"), "names /Users/ada/Desktop"],
  [{ ...npx(), env: { DATA: "/Users/ada/data" } }, "a path of this machine in DATA"],
  [{ command: "sh", args: ["-c", "TOKEN=correcthorse serve"] }, "could be a credential"],
])("the build stops at %j, and --deny lets it go on", (server, problem) => {
  const { message } = refusal(withServer(server));
  expect(message).toContain(problem);
  expect(message).toContain("--deny mcp/tickets");
  for (const pattern of ["mcp/tickets", "mcp/*"])
    expect(carried(withServer(server), { deny: [pattern] }).bundle.digest).toBe(
      carried({}).bundle.digest,
    );
});

test("a definition that Claude Code skips is a warning, and a file that it cannot read stops the build", () => {
  expect(carried(withServer({ url: "https://example.com" })).warned("not_loaded")).toEqual([
    "mcp/tickets",
  ]);
  const broken = { ".mcp.json": '{ "mcpServers": {}, }', [USER]: {} };
  expect(refusal(broken).code).toBe("unreadable_file");
  for (const options of [{ runtime: "pi" }, { deny: ["mcp/*"] }, { deny: [".mcp.json"] }])
    expect(carried(broken, options).claude).toBeUndefined();
});
