import * as fc from "fast-check";
import { expect, test } from "vitest";
import { PromoteError } from "../../core/error.ts";
import { CACHE, installed, untidyLaptop } from "../support/build.ts";
import { rawOf } from "../support/bundles.ts";
import { hooksOf, SHARED } from "../support/components.ts";

const KIT = `${CACHE}/kit/1.1.0`;

/** Builds again and again, each time with one definition in one of the places that can hold it. */
function builder() {
  const user = untidyLaptop({ ...installed({ kit: { LICENSE: "" } }), "CLAUDE.md": "Rules" });
  return (place: string, fields: { hooks?: unknown; mcpServers?: unknown }, options = {}) => {
    const only = (here: string, value: object) => JSON.stringify(place === here ? value : {});
    const { hooks, mcpServers } = fields;
    const header = { name: "a", description: "A", ...(place === "agent" ? fields : {}) };
    user.write({
      [SHARED]: only("project", { hooks }),
      ".mcp.json": only("project", { mcpServers }),
      [`${KIT}/hooks/hooks.json`]: only("plugin", { hooks }),
      [`${KIT}/.mcp.json`]: only("plugin", { mcpServers }),
      ".claude/agents/a.md": `---\n${JSON.stringify(header)}\n---\nAct.`,
    });
    try {
      const { bundle, lockfile, warnings } = user.build(options);
      return Buffer.concat(bundle.parts.map(rawOf)) + JSON.stringify([lockfile, warnings]);
    } catch (error) {
      expect(error).toBeInstanceOf(PromoteError);
      return error.message + error.hint;
    }
  };
}

const places = fc.constantFrom("project", "plugin", "agent");
const options = fc.constantFrom({}, {}, { runtime: "pi" }, { deny: ["hooks/*", "mcp/*"] });

test("wherever a credential is in a definition, it is neither sent nor shown", () => {
  const build = builder();
  const pair = fc.stringMatching(/^[A-Z][a-z]\d$/);
  const secrets = fc.array(pair, { minLength: 6, maxLength: 10 }).map((each) => each.join(""));
  const server = (s: object) => ({ mcpServers: { s } });
  const hook = (each: unknown) => ({ hooks: { Stop: hooksOf(each) } });
  const url = "https://example.com";
  const shapes = fc.constantFrom<(secret: string) => object>(
    (secret) => server({ command: "x", env: { ANY: secret } }),
    (secret) => server({ command: "x", args: ["-k", secret] }),
    (secret) => server({ command: "x", args: [`-k${secret}`] }),
    (secret) => server({ command: "x", args: ["--config", `{ "id": "${secret}" }`] }),
    (secret) => server({ command: "env", args: [`ANY=${secret}`, "x"] }),
    (secret) => server({ command: "sh", args: ["-c", `x ${secret}`] }),
    (secret) => server({ type: "sse", url: `${url}/${secret}` }),
    (secret) => server({ type: "http", url, headers: { Any: `\${ID}:${secret}` } }),
    (secret) => server({ type: "http", url, headersHelper: `echo '{"Any": "${secret}"}'` }),
    (secret) => server({ url, headers: { Any: secret } }),
    (secret) => hook(`x ${secret}`),
    (secret) => hook(`export ANY="${secret}"; x`),
    (secret) => hook(`echo "$(x --id=${secret})"`),
    (secret) => hook(`x <<< ${secret}`),
    (secret) => hook(`x <<END\nid: ${secret}\nEND`),
    (secret) => hook({ type: "command", command: "x", args: [secret] }),
    (secret) => hook({ type: "http", url: `${url}?id=${secret}` }),
    (secret) => hook({ type: "mcp_tool", server: "s", tool: "t", input: { a: { id: secret } } }),
  );
  return fc.assert(
    fc.property(places, shapes, secrets, options, (place, shape, secret, given) => {
      expect(build(place, shape(secret), given)).not.toContain(secret);
    }),
    { numRuns: 150 },
  );
});

test("whatever a definition holds, a build works or says what is wrong", () => {
  const build = builder();
  const key = fc.constantFrom(
    ..."Stop hooks type command args env url headers matcher __proto__".split(" "),
  );
  const { json } = fc.letrec((tie) => ({
    json: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom("command", "http", "", "a 'b", "./x", "$(", null, 7),
      fc.array(tie("json"), { maxLength: 2 }),
      fc.dictionary(key, tie("json"), { maxKeys: 4 }),
    ),
  }));
  const hooks = fc.oneof(
    json,
    json.map((each) => ({ Stop: hooksOf(each) })),
  );
  return fc.assert(
    fc.property(places, fc.record({ hooks, mcpServers: json }), options, (place, fields, given) => {
      expect(build(place, fields, given)).toBeTruthy();
    }),
    { numRuns: 80 },
  );
});
