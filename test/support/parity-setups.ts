// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Claude Code and the shell expand these
import * as fc from "fast-check";
import { installed } from "./build.ts";
import type { Setup } from "./parity.ts";
import { call } from "./scripts.ts";

export const run = (command: string) => call("Bash", { command });
export const read = (path: string) => call("Read", { file_path: `@CWD/${path}` });
export const write = (path: string, content: string) =>
  call("Write", { file_path: `@CWD/${path}`, content });
export const useSkill = (skill: string) => call("Skill", { skill, args: "one two" });
export const delegate = (subagent_type: string) =>
  call("Agent", {
    subagent_type,
    description: "A task",
    prompt: "INNER",
    run_in_background: false,
  });

/** The hooks of one event. A string is a command. */
export function on(event: string, hook: string | object, matcher?: string) {
  const fields = typeof hook === "string" ? { command: hook } : hook;
  return { [event]: [{ matcher, hooks: [{ type: "command", ...fields }] }] };
}

export function markdown(fields: object, body: string) {
  const lines = Object.entries(fields).map(([key, value]) => `${key}: ${JSON.stringify(value)}\n`);
  return `---\n${lines.join("")}---\n${body}\n`;
}

/** A line of shell that notes in $TRACE the hook's event, its name, and where it runs. */
export const trace = (name: string) =>
  `echo "$(grep -o '"hook_event_name":"[A-Za-z]*' | cut -c20-) ${name} in $PWD of $CLAUDE_PROJECT_DIR" >>"$TRACE"`;

/** A stdio server with the tool `where`, which tells its working directory, arguments and $GREETING. */
export const SERVER = `#!/usr/bin/env node
const text = JSON.stringify([process.cwd(), process.argv.slice(2), process.env.GREETING]);
const results = {
  initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
  "tools/list": { tools: [{ name: "where", description: "Tells where", inputSchema: { type: "object" } }] },
  "tools/call": { content: [{ type: "text", text }] },
};
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
});
`;

type Scope = "user" | "project" | "plugin";

/** A part of a setup. Its paths start with `@/` for its scope's `.claude`, or the plugin's root. */
interface Piece {
  files?: Record<string, unknown>;
  hooks?: Record<string, unknown[]>;
  servers?: object;
  settings?: object;
  calls?: object[];
}

type Trait = (name: string, scope: Scope, pick: <T>(choices: T[]) => T) => Piece;

const FOLDER = { user: "~/.claude", project: ".claude", plugin: "${CLAUDE_PLUGIN_ROOT}" };
const EVENTS = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];
const PATHS = "In ${CLAUDE_PROJECT_DIR} and ${CLAUDE_SKILL_DIR}, at !`pwd`, with $0.";
const qualified = (name: string, scope: Scope) => (scope === "plugin" ? `kit:${name}` : name);

/** A hook's script that sources its neighbour, and one of the ways in which people name it. */
const scriptHook: (...args: Parameters<Trait>) => { files: object; hook: object } = (
  name,
  scope,
  pick,
) => {
  const path = `hooks/${name}.sh`;
  const spellings = {
    user: [`~/.claude/${path}`, `bash "$HOME/.claude/${path}"`],
    plugin: [`\${CLAUDE_PLUGIN_ROOT}/${path}`, `bash "\${CLAUDE_PLUGIN_ROOT}/${path}"`],
    project: [
      `$CLAUDE_PROJECT_DIR/.claude/${path}`,
      `"$CLAUDE_PROJECT_DIR"/.claude/${path}`,
      `.claude/${path}`,
      `cd "$CLAUDE_PROJECT_DIR" && sh ./.claude/${path}`,
      { command: "bash", args: [`\${CLAUDE_PROJECT_DIR}/.claude/${path}`] },
    ],
  };
  const folder = scope === "project" && pick([true, false]) && "$CLAUDE_PROJECT_DIR/.claude/hooks";
  return {
    hook: pick(spellings[scope]),
    files: {
      [`@/${path}`]: `#!/bin/sh\n. "${folder || '$(dirname "$0")'}/${name}-lib.sh"\n`,
      [`@/hooks/${name}-lib.sh`]: `${trace(name)}\n`,
    },
  };
};

const TRAITS: Record<string, Trait> = {
  hook(name, scope, pick) {
    const { files, hook } = scriptHook(name, scope, pick);
    return { files, hooks: on(pick(EVENTS), hook), calls: [run(`echo ${name} >${name}.txt`)] };
  },
  guard: (name) => ({
    hooks: on(
      "PreToolUse",
      `if grep -q ${name}-forbidden; then echo Never >&2; exit 2; fi`,
      "Bash",
    ),
    calls: [run(`touch ${name}-forbidden`)],
  }),
  skill(name, scope, pick) {
    const { files, hook } = scriptHook(name, scope, pick);
    const more = pick([{}, { context: "fork" }, { hooks: on(pick(EVENTS.slice(2)), hook) }]);
    return {
      files: {
        ...(more.hooks && files),
        [`@/skills/${name}/SKILL.md`]: markdown({ description: `Does ${name}`, ...more }, PATHS),
      },
      calls: [useSkill(qualified(name, scope)), run("true")],
    };
  },
  command: (name, scope) => ({
    files: { [`@/commands/ns/${name}.md`]: markdown({ description: `Runs ${name}` }, PATHS) },
    calls: [useSkill(qualified(`ns:${name}`, scope))],
  }),
  agent(name, scope, pick) {
    const { files, hook } = scriptHook(name, scope, pick);
    const memory = pick(["user", "project", "local"]);
    const more = pick([{ tools: "Bash" }, { memory }, { hooks: on("PreToolUse", hook) }]);
    const notes = `${memory === "user" ? "~/" : ""}.claude/agent-memory${memory === "local" ? "-local" : ""}`;
    const folder = qualified(name, scope).replace(":", "-");
    return {
      files: {
        ...(more.hooks && files),
        ...(more.memory && { [`${notes}/${folder}/MEMORY.md`]: `Notes of ${name}.\n` }),
        [`@/agents/${name}.md`]: markdown({ name, description: `Is ${name}`, ...more }, "Act."),
      },
      calls: [delegate(qualified(name, scope))],
    };
  },
  server(name, scope, pick) {
    const folder = scope === "user" ? "${HOME}/.claude" : FOLDER[scope];
    const script = `${folder}/servers/${name}.cjs`;
    const start = pick([{ command: script }, { command: "node", args: [script, "--flag"] }]);
    const tool = scope === "plugin" ? `mcp__plugin_kit_${name}__where` : `mcp__${name}__where`;
    return {
      files: { [`@/servers/${name}.cjs`]: SERVER },
      servers: { [name]: start },
      calls: [call("ToolSearch", { query: `select:${tool}` }), call(tool, {})],
    };
  },
  rule(name, scope, pick) {
    const fields = pick([{ description: "Always" }, { paths: [`${name}/**/*.ts`] }]);
    const folder = scope === "user" ? FOLDER.user : FOLDER.project;
    return {
      files: {
        [`${folder}/rules/${name}.md`]: markdown(fields, `Rule ${name}. @../${name}-more.md`),
        [`${folder}/${name}-more.md`]: `More on ${name}.\n`,
        [`${name}/a.ts`]: "export {};\n",
      },
      calls: [read(`${name}/a.ts`)],
    };
  },
  subfolder: (name, _, pick) => ({
    files: {
      [`${name}/${pick(["CLAUDE.md", "AGENTS.md", ".claude/CLAUDE.md", "CLAUDE.local.md"])}`]: `In ${name}. @notes.md\n`,
      [`${name}/a.ts`]: "export {};\n",
      [`${name}/notes.md`]: `Notes on ${name}.\n`,
      [`${name}/.claude/skills/${name}/SKILL.md`]: markdown({ description: "Nested" }, PATHS),
    },
    calls: [read(`${name}/a.ts`), useSkill(name)],
  }),
  instructions(name, scope, pick) {
    const names = ["CLAUDE.md", "AGENTS.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
    const path = scope === "user" ? "~/.claude/CLAUDE.md" : pick(names);
    return {
      files: {
        [path]: `Follow ${name}. <!-- hidden -->\n\n@docs/${name}.md\n`,
        [path.replace(/[^/]*$/, `docs/${name}.md`)]: `Details of ${name}.\n`,
      },
    };
  },
  memory: (name) => ({ files: { "memory/MEMORY.md": `- [A note](${name}.md)\n` } }),
  style: (name, scope) => ({
    files: { [`@/output-styles/${name}.md`]: markdown({ name, description: "A style" }, "Rhyme.") },
    settings: { outputStyle: qualified(name, scope) },
  }),
  settings: (name, _, pick) => ({
    files: { [`${name}/hidden.txt`]: "Hidden\n" },
    settings: pick([
      { env: { [`MODE_${name}`]: "quiet" } },
      { language: "French" },
      { permissions: { deny: [`Read(./${name}/**)`, "WebFetch"] } },
    ]),
    calls: [run("env | grep ^MODE_ | sort"), read(`${name}/hidden.txt`)],
  }),
};

/** Setups of a few traits each, in any scopes. */
export const generatedSetups = fc
  .array(
    fc.record({
      trait: fc.constantFrom(...Object.keys(TRAITS)),
      scope: fc.constantFrom<Scope>("user", "project", "plugin"),
      choices: fc.array(fc.nat(59), { minLength: 4, maxLength: 4 }),
    }),
    { minLength: 6, maxLength: 9 },
  )
  .map((drawn) => ({
    title: drawn.map(({ trait, scope }) => `${scope} ${trait}`).join(", "),
    setup: assemble(
      drawn.map(({ trait, scope, choices }, index) => {
        const left = [...choices];
        const pick = (list) => list[left.pop() % list.length];
        return [scope, TRAITS[trait](`${trait}${index}`, scope, pick)];
      }),
    ),
  }));

function assemble(pieces: [Scope, Piece][]): Setup {
  const files = {};
  const kit = { ".claude-plugin/plugin.json": { name: "kit" } };
  const blank = () => ({ settings: {}, hooks: {}, servers: {} });
  const scopes = { user: blank(), project: blank(), plugin: blank() };
  for (const [scope, piece] of pieces) {
    for (const [path, data] of Object.entries(piece.files ?? {})) {
      if (scope === "plugin" && path.startsWith("@/")) kit[path.slice(2)] = data;
      else files[path.replace(/^@/, FOLDER[scope])] = data;
    }
    const { hooks, servers, settings } = scopes[scope];
    for (const [event, groups] of Object.entries(piece.hooks ?? {}))
      hooks[event] = [...(hooks[event] ?? []), ...groups];
    Object.assign(servers, piece.servers);
    Object.assign(settings, piece.settings);
  }
  const { user, project, plugin } = scopes;
  const ofPlugin = installed({
    kit: {
      ...kit,
      ...(Object.keys(plugin.hooks).length > 0 && { "hooks/hooks.json": { hooks: plugin.hooks } }),
      ...(Object.keys(plugin.servers).length > 0 && {
        ".mcp.json": { mcpServers: plugin.servers },
      }),
    },
  });
  const enabled = ofPlugin["~/.claude/settings.json"];
  return {
    calls: pieces.flatMap(([, { calls = [] }]) => calls),
    files: {
      ...files,
      ...ofPlugin,
      // As text, so that a command's `~` stays as it is.
      "~/.claude/settings.json": JSON.stringify({
        ...enabled,
        ...user.settings,
        hooks: user.hooks,
      }),
      "~/.claude.json": { mcpServers: user.servers },
      ".claude/settings.json": { ...project.settings, hooks: project.hooks },
      ".claude/settings.local.json": { ...plugin.settings, enableAllProjectMcpServers: true },
      ".mcp.json": { mcpServers: project.servers },
    },
  };
}
