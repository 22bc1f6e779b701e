import {
  cannotTravel,
  claudeIfChosen,
  claudeOnly,
  everyRuntime,
  nothingUnattended,
  type Row,
  words,
} from "./define.ts";

/**
 * A key with a dot or a slash is a path under the plugin's root. Any other is a key of plugin.json.
 * A row that stays behind is listed once for each plugin, by its first key.
 */
export const pluginRows: Row[] = [
  {
    about: "Skills, commands and agents",
    support: everyRuntime,
    keys: words("skills/ commands/ agents/ skills commands agents"),
  },
  { about: "Its name, and what it needs", support: everyRuntime, keys: ["name", "dependencies"] },
  { about: "Hooks", support: claudeOnly("hook"), keys: ["hooks/hooks.json", "hooks"] },
  {
    about: "MCP servers",
    support: claudeOnly("mcp_server"),
    keys: [".mcp.json", "mcpServers"],
  },
  { about: "Servers that send messages", support: claudeIfChosen(), keys: ["channels"] },
  {
    about: "Output styles, when one is forced or chosen",
    support: claudeOnly("output_style"),
    keys: ["output-styles/", "outputStyles"],
  },
  { about: "Programs on the PATH", support: claudeOnly(), keys: ["bin/"] },
  { about: "Saved workflows", support: claudeOnly(), keys: ["workflows/", "workflows"] },
  { about: "Language servers", support: claudeOnly(), keys: [".lsp.json", "lspServers"] },
  {
    about: "Background monitors",
    support: claudeIfChosen(),
    keys: ["monitors/monitors.json", "monitors"],
  },
  { about: "Default settings", support: claudeOnly(), keys: ["settings.json", "settings"] },
  { about: "Options that the user fills in", support: claudeOnly(), keys: ["userConfig"] },
  {
    about: "The versions of Claude Code that load it",
    support: claudeIfChosen(),
    keys: ["engines"],
  },
  { about: "Components on trial", support: claudeIfChosen(), keys: ["experimental"] },
  { about: "Colours", support: nothingUnattended, keys: ["themes/", "themes"] },
  {
    about: "Notes for people and for installers",
    support: nothingUnattended,
    keys: words(`$schema displayName version description author homepage repository license
      keywords metadata defaultEnabled`),
  },
];

/** Paths in a project, or in the home. SUBFOLDER is any folder below the project. */
export const placeRows: Row[] = [
  {
    about: "Skills, commands and agents",
    support: everyRuntime,
    keys: words(`.claude/skills/ .claude/commands/ .claude/agents/ ~/.claude/skills/
      ~/.claude/commands/ ~/.claude/agents/ ~/.claude/plugins/`),
  },
  {
    about: "Instructions",
    support: everyRuntime,
    keys: words(`CLAUDE.md .claude/CLAUDE.md CLAUDE.local.md AGENTS.md .claude/rules/
      ~/.claude/CLAUDE.md ~/.claude/rules/`),
  },
  {
    about: "What loads after a read in that folder",
    support: everyRuntime,
    keys: words(`SUBFOLDER/CLAUDE.md SUBFOLDER/.claude/CLAUDE.md SUBFOLDER/CLAUDE.local.md
      SUBFOLDER/AGENTS.md SUBFOLDER/.claude/rules/ SUBFOLDER/.claude/skills/`),
  },
  {
    about: "Memory",
    support: everyRuntime,
    keys: words(`~/.claude/projects/*/memory/ .claude/agent-memory/ .claude/agent-memory-local/
      ~/.claude/agent-memory/`),
  },
  {
    about: "Settings, key by key",
    support: everyRuntime,
    keys: words(".claude/settings.json .claude/settings.local.json ~/.claude/settings.json"),
  },
  {
    about: "MCP servers",
    support: claudeOnly("mcp_server"),
    keys: [".mcp.json", "~/.claude.json"],
  },
  {
    about: "Saved workflows",
    support: claudeOnly(),
    keys: [".claude/workflows/", "~/.claude/workflows/"],
  },
  {
    about: "The style that `outputStyle` chooses",
    support: claudeOnly("output_style"),
    keys: [".claude/output-styles/", "~/.claude/output-styles/"],
  },
  {
    about: "What an organization installs",
    support: cannotTravel("managed_policy"),
    keys: ["/etc/claude-code/", "~/.claude/remote-settings.json"],
  },
  {
    about: "The terminal",
    support: nothingUnattended,
    keys: ["~/.claude/keybindings.json", "~/.claude/themes/"],
  },
];
