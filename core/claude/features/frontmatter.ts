import {
  claudeIfChosen,
  claudeOnly,
  everyRuntime,
  nothingUnattended,
  type Row,
  words,
} from "./define.ts";

const forReaders: Row = {
  about: "Notes for people",
  support: nothingUnattended,
  keys: words("version license author tags category compatibility metadata"),
};

/** Skills and commands have the same fields. */
export const skillRows: Row[] = [
  {
    about: "How it is found and called",
    support: everyRuntime,
    keys: words(`name description when_to_use argument-hint arguments paths
      disable-model-invocation`),
  },
  {
    about: "How it runs",
    support: everyRuntime,
    keys: words("model effort disallowed-tools disallowedTools"),
  },
  { about: "Its hooks", support: claudeOnly("hook"), keys: ["hooks"] },
  {
    about: "Running as a subagent",
    support: claudeOnly(),
    keys: ["context"],
    harmless: ["inline"],
  },
  {
    about: "Which subagent, and whether it is waited for",
    support: claudeIfChosen(),
    keys: ["agent", "background"],
    harmless: [false],
  },
  { about: "PowerShell", support: claudeIfChosen(), keys: ["shell"], harmless: ["bash"] },
  {
    about: "Approvals, and the menu of commands",
    support: nothingUnattended,
    keys: words("allowed-tools user-invocable"),
  },
  forReaders,
];

export const agentRows: Row[] = [
  {
    about: "What it is, and how it runs",
    support: everyRuntime,
    keys: words("name description tools disallowedTools model effort maxTurns skills memory"),
  },
  { about: "Plan mode", support: everyRuntime, keys: ["permissionMode"], unenforced: ["dontAsk"] },
  { about: "Its hooks", support: claudeOnly("hook"), keys: ["hooks"] },
  { about: "Its MCP servers", support: claudeOnly("mcp_server"), keys: ["mcpServers"] },
  {
    about: "Where it runs, and what it starts with",
    support: claudeOnly(),
    keys: words("background isolation omitClaudeMd initialPrompt autoCompactWindow experimental"),
    harmless: [false],
  },
  {
    about: "Agents that watch it",
    support: claudeOnly(),
    keys: words("observer observerMessage observeSubagents observeToolResults"),
  },
  { about: "The terminal", support: nothingUnattended, keys: ["color"] },
  forReaders,
];

export const ruleRows: Row[] = [
  { about: "When it loads", support: everyRuntime, keys: ["paths"] },
  { ...forReaders, keys: ["name", "description", ...forReaders.keys] },
];
