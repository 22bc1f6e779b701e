import { stringify } from "yaml";
import { type Row, type Support, words } from "../../core/claude/features/define.ts";
import type { Area } from "../../core/claude/features/index.ts";
import { CACHE, installed } from "./build.ts";

/** Files by path. An object is JSON, or the frontmatter of a .md file. */
export type Tree = Record<string, unknown>;

/** One key of the feature table, planted, with the way to see its effect on Claude Code. */
export interface Marker {
  tree: Tree;
  /** Text that shows if it has an effect. Without it, any change to the requests is the effect. */
  text?: string;
  /** Set if the real Claude Code cannot show the effect here. */
  whyUnseen?: string;
}

const USER = "~/.claude/settings.json";
const PROJECT = ".claude/settings.json";
const KIT = `${CACHE}/kit/1.1.0`;
const DEFINITIONS = {
  skill: ".claude/skills/probe/SKILL.md",
  agent: ".claude/agents/helper.md",
  rule: ".claude/rules/probe.md",
};
const described = (description: string) => ({ description });

/** What every planting is added to. The variable shows that Claude Code accepted the user's settings. */
const BASE = merge(
  installed({
    kit: {
      ".claude-plugin/plugin.json": { name: "kit" },
      "skills/tool/SKILL.md": described("Tool"),
    },
    spare: { "skills/extra/SKILL.md": described("Extra") },
  }),
  {
    [USER]: {
      enabledPlugins: { "spare@market": false },
      permissions: { defaultMode: "default" },
      env: { CANARY: "MARK" },
    },
    [DEFINITIONS.skill]: described("A skill that the scripted model calls"),
    [DEFINITIONS.agent]: { name: "helper", description: "Helps" },
    [DEFINITIONS.rule]: { description: "A rule" },
    "memory/MEMORY.md": "A fact",
    "sub/x.ts": "export {};",
  },
);

export function planted(markers: Marker[]): Tree {
  const tree = merge(BASE, ...markers.map((marker) => marker.tree));
  const asFile = (path: string, value: unknown) =>
    path.endsWith(".md") && typeof value === "object"
      ? `---\n${stringify(value)}---\nAbout $topic: !\`echo ran\`\n`
      : value;
  return Object.fromEntries(
    Object.entries(tree).map(([path, value]) => [path, asFile(path, value)]),
  );
}

function merge(...trees: Tree[]): Tree {
  const isObject = (value: unknown) => value?.constructor === Object;
  const merged: Tree = {};
  for (const [key, value] of trees.flatMap(Object.entries))
    merged[key] = isObject(value) && isObject(merged[key]) ? merge(merged[key], value) : value;
  return merged;
}

/** A command that leaves its mark where the test looks for it. */
const trace = (mark: string) => `echo ${mark} >> "$HOME/trace"`;
const hook = (mark: string) => [{ hooks: [{ type: "command", command: trace(mark) }] }];
const server = (mark: string) => ({ [mark]: { command: "sh", args: ["-c", trace(mark)] } });
const workflow = (mark: string) => `export const meta = { name: "${mark}", description: "W" };\n`;
const named = (mark: string) => ({ name: mark, description: "Planted" });
const each = (keys: string, value: unknown) =>
  Object.fromEntries(words(keys).map((key) => [key, value]));

/** A value that needs other files beside it. */
class WithFiles {
  value: unknown;
  files: Tree;
  constructor(value: unknown, files: Tree) {
    this.value = value;
    this.files = files;
  }
}

const forReaders = {
  ...each("version license author category compatibility", "A"),
  tags: ["a"],
  metadata: { a: 1 },
};

/** For each key, a value that Claude Code accepts. A function's value holds the mark that it is given. */
const VALUES: Record<Exclude<Area, "variable">, Record<string, unknown>> = {
  setting: {
    enabledPlugins: { "spare@market": true },
    skillOverrides: { probe: "name-only" },
    claudeMdExcludes: ["**/rules/probe.md"],
    autoMemoryDirectory: new WithFiles("~/notes", { "~/notes/moved.md": "Moved" }),
    "permissions.deny": ["Bash(env)"],
    "permissions.ask": ["Bash(env)"],
    "permissions.defaultMode": new WithFiles("plan", { [USER]: { useAutoModeDuringPlan: false } }),
    "permissions.additionalDirectories": ["~/.claude/plugins"],
    env: (mark) => ({ [mark]: "1" }),
    hooks: (mark) => ({ Setup: [], PostToolBatch: hook(mark) }),
    outputStyle: "Explanatory",
    language: (mark) => mark,
    attribution: (mark) => ({ commit: mark }),
    ...each("effortLevel maxEffortLevel", "low"),
    model: "haiku",
    agent: "helper",
    ...each("promptCacheTtl subagentPromptCacheTtl", "1h"),
    skillListingMaxDescChars: 10,
    workflowSizeGuideline: "large",
    autoMemoryEnabled: false,
    disableSkillShellExecution: true,

    "permissions.allow": ["Bash(ls:*)"],
    ...each("permissions.disableAutoMode disableAutoMode disableDeepLinkRegistration", "disable"),
    ...each(
      `permissions.denyInsteadOfPrompting skipAutoPermissionPrompt skipDangerousModePermissionPrompt
      showClearContextOnPlanAccept verbose syntaxHighlightingDisabled prefersReducedMotion
      showMessageTimestamps voiceEnabled fastModePerSessionOptIn inputNeededNotifEnabled
      agentPushNotifEnabled disableRemoteControl isolatePeerMachines
      disableReplyCheck disableClaudeAiConnectors autoContinueAtUsageLimit autoDreamEnabled
      disableWindowsBashCommandSplit`,
      true,
    ),
    ...each(
      `useAutoModeDuringPlan respectGitignore spinnerTipsEnabled terminalTitleFromRename
      terminalProgressBarEnabled showTurnDuration autoScrollEnabled wheelScrollAccelerationEnabled
      promptSuggestionEnabled emojiCompletionEnabled respondToBashCommands remoteControlAtStartup
      autoUploadSessions syncClaudeAiSkills syncClaudeAiPlugins fileCheckpointingEnabled
      idleCompaction precomputeCompactionEnabled`,
      false,
    ),
    ...each("statusLine subagentStatusLine fileSuggestion", {
      type: "command",
      command: trace("drawn"),
    }),
    ...each("askUserQuestionTimeout dialogExpiry", "5m"),
    ...each("maxProseWidth cleanupPeriodDays desktopSessionCleanupPeriodDays", 90),
    ...each("$schema pluginTrustMessage", "Text"),
    ...each("companyAnnouncements pluginSuggestionMarketplaces", ["market"]),
    ...each("voice spellcheck", { enabled: true }),
    ...each(
      "permissions.blockReadsExemptPaths permissions.workingDirectoriesAsGiven permissions.workingDirectoriesExclude",
      ["~/notes"],
    ),
    autoMode: { allow: ["Listing files"] },
    theme: "light",
    tui: "fullscreen",
    viewMode: "focus",
    defaultView: "transcript",
    editorMode: "vim",
    vimInsertModeRemaps: { jj: "<Esc>" },
    spinnerVerbs: { mode: "append", verbs: ["Planting"] },
    spinnerTipsOverride: { tips: ["A tip"] },
    timeFormat: "24-hour",
    timeZone: "UTC",
    prUrlTemplate: "{url}",
    footerLinksRegexes: [],
    modelPicker: { options: [{ model: "haiku" }] },
    modelPricing: { multiplier: 0.5 },
    defaultShell: "powershell",
    feedbackSurveyRate: 1,
    teammateMode: "tmux",
    preferredNotifChannel: "terminal_bell",
    crossSessionInbound: "refuse",
    daemonColdStart: "ask",
    desktopMcpServersListScope: "code",
    autoUpdatesChannel: "stable",
    minimumVersion: "2.0.0",
    taskOutputMaxChars: 5000,
    feedbackDrafts: "off",
    keybindingFlavor: "readline",
  },
  hook: {
    ...each(
      `SessionStart InstructionsLoaded UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure
      SubagentStart SubagentStop Stop SessionEnd Notification`,
      hook,
    ),
  },
  skill: {
    ...forReaders,
    name: "alias",
    description: (mark) => mark,
    when_to_use: (mark) => mark,
    arguments: ["topic"],
    paths: "absent/**",
    "disable-model-invocation": true,
    effort: "max",
    ...each("disallowed-tools disallowedTools", "Bash"),
    hooks: (mark) => ({ PostToolUse: hook(mark) }),
    context: "fork",
    "allowed-tools": "Bash(ls:*)",
    "user-invocable": false,
  },
  agent: {
    ...forReaders,
    name: "renamed",
    description: (mark) => mark,
    ...each("tools disallowedTools", "Bash"),
    model: "haiku",
    effort: "xhigh",
    maxTurns: 1,
    skills: ["probe"],
    memory: (mark) => new WithFiles("project", { ".claude/agent-memory/helper/MEMORY.md": mark }),
    permissionMode: "plan",
    omitClaudeMd: true,
    color: "red",
  },
  rule: { ...forReaders, ...each("name description", "Text"), paths: "absent/**" },
  plugin: {
    "skills/": (mark) => ({ [`${mark}/SKILL.md`]: described("Planted") }),
    "commands/": (mark) => ({ "planted.md": described(mark) }),
    "agents/": (mark) => ({ "planted.md": named(mark) }),
    skills: (mark) => new WithFiles("./more", { [`${KIT}/more/s/SKILL.md`]: described(mark) }),
    commands: new WithFiles("./c.md", { [`${KIT}/c.md`]: described("Declared") }),
    agents: new WithFiles("./a.md", { [`${KIT}/a.md`]: named("declared") }),
    name: "renamed",
    dependencies: ["absent"],
    engines: { "claude-code": ">=99.0.0" },
    "hooks/hooks.json": (mark) => ({ hooks: { Stop: hook(mark) } }),
    hooks: (mark) => ({ Stop: hook(mark) }),
    ".mcp.json": (mark) => ({ mcpServers: server(mark) }),
    mcpServers: server,
    "output-styles/": (mark) => ({ "s.md": `---\nforce-for-plugin: true\n---\n${mark}` }),
    "bin/": (mark) => ({ "planted-tool": `#!/bin/sh\necho ${mark}\n` }),
    "workflows/": (mark) => ({ "w.js": workflow(mark) }),
    workflows: new WithFiles("./w.js", { [`${KIT}/w.js`]: workflow("declared") }),
    ...each("settings.json settings", { agent: "helper" }),
    "themes/": { "t.json": { name: "T", base: "dark" } },
    themes: "./themes",
    ...each("$schema displayName description license repository homepage", "Text"),
    version: "1.1.0",
    author: { name: "A" },
    keywords: ["a"],
    metadata: { a: 1 },
    defaultEnabled: false,
  },
  place: {
    ...each(".claude/skills/ ~/.claude/skills/ SUBFOLDER/.claude/skills/", (mark) => ({
      [`${mark}/SKILL.md`]: described("Planted"),
    })),
    ...each(".claude/commands/ ~/.claude/commands/", (mark) => ({ [`${mark}.md`]: "Planted" })),
    ...each(".claude/agents/ ~/.claude/agents/", (mark) => ({ [`${mark}.md`]: named(mark) })),
    "~/.claude/plugins/": (mark) => ({
      "cache/market/kit/1.1.0/commands/more.md": described(mark),
    }),
    ...each(
      `CLAUDE.md .claude/CLAUDE.md CLAUDE.local.md ~/.claude/CLAUDE.md SUBFOLDER/CLAUDE.md
      SUBFOLDER/.claude/CLAUDE.md SUBFOLDER/CLAUDE.local.md`,
      (mark) => mark,
    ),
    // These load only where there is no CLAUDE.md, so they cannot share a run with the others.
    ...each("AGENTS.md SUBFOLDER/AGENTS.md", "For agents"),
    ...each(".claude/rules/ ~/.claude/rules/ SUBFOLDER/.claude/rules/", (mark) => ({
      "r.md": mark,
    })),
    "~/.claude/projects/*/memory/": (mark) => ({ "MEMORY.md": mark, "note.md": "A note" }),
    ...Object.fromEntries(
      Object.entries({
        ".claude/agent-memory/": "project",
        ".claude/agent-memory-local/": "local",
        "~/.claude/agent-memory/": "user",
      }).map(([place, memory]) => [
        place,
        new WithFiles({ "helper/MEMORY.md": "Noted" }, { [DEFINITIONS.agent]: { memory } }),
      ]),
    ),
    ...each(`${PROJECT} .claude/settings.local.json ${USER}`, (mark) => ({ env: { [mark]: "1" } })),
    ...each(".mcp.json ~/.claude.json", (mark) => ({ mcpServers: server(mark) })),
    ...each(".claude/workflows/ ~/.claude/workflows/", (mark) => ({
      [`${mark}.js`]: workflow(mark),
    })),
    ...each(
      ".claude/output-styles/ ~/.claude/output-styles/",
      new WithFiles({ "terse.md": "Be terse" }, { [PROJECT]: { outputStyle: "terse" } }),
    ),
    "/etc/claude-code/": { "CLAUDE.md": "Policy" },
    "~/.claude/keybindings.json": { bindings: [{ context: "Chat", bindings: { "ctrl+e": null } }] },
    "~/.claude/themes/": { "t.json": { name: "T", base: "dark" } },
  },
};

/** Why Claude Code cannot show an effect here, and for which keys. A row's `about` stands for its keys. */
const UNSEEN: [why: string, Area, keysOrRows: string[]][] = [
  [
    "It is read only from the folder of the machine's administrator",
    "setting",
    ["An organization's policy"],
  ],
  [
    "It is read only from the folder of the machine's administrator",
    "place",
    ["What an organization installs"],
  ],
  [
    "It needs an account, a provider or another machine",
    "setting",
    [
      "Providers and their credentials",
      ...words(`fastMode advisorModel enableArtifact disableArtifact skipWebFetchPreflight remote
      sshConfigs sshHostCommands forceLoginMethod forceLoginOrgUUID forceLoginGatewayUrl
      gatewayInternalNetworks inferenceIdpOidc allowNestedModelAccessUnderForceLogin
      attributionProject downloadsMirrorUrl processWrapper`),
    ],
  ],
  ["The default model thinks whatever it says", "setting", ["alwaysThinkingEnabled"]],
  ["Claude Code sets it itself", "variable", ["CLAUDECODE"]],
  ["It needs bubblewrap", "setting", ["sandbox"]],
  [
    "Claude Code uses it to install, and the project scope to find a marketplace",
    "setting",
    words("extraKnownMarketplaces additionalMarketplaces"),
  ],
  [
    "It changes a feature, or a moment, that the scripted turn does not have",
    "setting",
    [
      "Limits on hooks",
      "Which MCP servers start",
      "What a leaf lacks anyway",
      ...words(`fallbackModel switchModelsOnFlag modelSettings showThinkingSummaries pluginConfigs
      skillListingBudgetFraction bashOutputMaxChars autoCompactWindow autoCompactEnabled worktree
      plansDirectory permissions.blockReadsOutsideWorkingDirectories
      permissions.blockWritesOutsideWorkingDirectories`),
    ],
  ],
  [
    "Every value asks for what a leaf does anyway",
    "setting",
    ["Switches for what only Claude Code has"],
  ],
  ["The scripted turn does not raise it", "hook", ["Hooks that can change the work"]],
  [
    "It would change the test's own endpoint, shell or home",
    "variable",
    [
      "The provider, its credentials, and telemetry",
      "The way to the network",
      "This machine's shell, programs and logins",
    ],
  ],
  ["It shows only in the terminal's menu", "skill", ["argument-hint"]],
  ["It counts only together with `context: fork`", "skill", ["agent", "background"]],
  ["It applies to a skill that is typed, and here the model calls it", "skill", ["model"]],
  ["It needs PowerShell", "skill", ["shell"]],
  ["It needs a project that the user has trusted", "agent", ["hooks", "mcpServers"]],
  [
    "The scripted turn has no commit, no long conversation and nothing in the background",
    "agent",
    ["Where it runs, and what it starts with", "Agents that watch it"],
  ],
  [
    "It needs a terminal, a language server or a user's answers",
    "plugin",
    ["Language servers", "Background monitors", ...words("channels userConfig experimental")],
  ],
  ["It shows only once the style is chosen", "plugin", ["outputStyles"]],
];

const languageServer = { go: { command: "gopls" } };
const FOR_THE_BUILD = {
  "setting pluginConfigs": { "agents-md@builtin": { options: { instructionFiles: "none" } } },
  "agent hooks": { Stop: hook("stop") },
  "agent mcpServers": [server("own")],
  "plugin .lsp.json": languageServer,
  "plugin lspServers": languageServer,
  "plugin userConfig": { token: { type: "string", sensitive: true } },
};

/** Throws for a key that has neither a value to plant nor a reason why it cannot be seen. */
export function markerFor(area: Area, key: string, { about, support }: Row): Marker {
  const mark = `MARK_${area}_${key.replace(/\W/g, (sign) => `${sign.charCodeAt(0)}`)}_`;
  const whyUnseen = UNSEEN.find(
    ([, where, names]) => where === area && (names.includes(key) || names.includes(about)),
  )?.[0];
  const given = area === "variable" ? variableValue(support, whyUnseen) : VALUES[area][key];
  if (given === undefined) {
    if (!whyUnseen) throw new Error(`The ${area} ${key} has no marker.`);
    // Only our own build reads this, so for most keys any value will do.
    if (area === "hook") return { tree: treeWith(area, key, hook("planted")), whyUnseen };
    const value = FOR_THE_BUILD[`${area} ${key}`] ?? (key.endsWith("/") ? { a: "A" } : "./planted");
    return { tree: treeWith(area, key, value), whyUnseen };
  }
  const made = typeof given === "function" ? given(mark) : given;
  const { value, files } = made instanceof WithFiles ? made : { value: made, files: {} };
  return {
    tree: merge(treeWith(area, key, value), files),
    text: typeof given === "function" ? mark : undefined,
    whyUnseen: area === "place" ? whyUnseen : undefined,
  };
}

/** A variable's mark shows in the output of `env`. One that is meant to do nothing is switched on. */
function variableValue(support: Support, whyUnseen: string | undefined) {
  if (whyUnseen) return undefined;
  return support.kind === "nothing_unattended" ? "1" : (mark: string) => mark;
}

function treeWith(area: Area, key: string, value: unknown): Tree {
  switch (area) {
    case "setting": {
      const [outer, inner] = key.split(".");
      // Claude Code's newer models take effortLevel only from the project's settings.
      return {
        [key === "effortLevel" ? PROJECT : USER]: { [outer]: inner ? { [inner]: value } : value },
      };
    }
    case "hook":
      return { [USER]: { hooks: { [key]: value } } };
    case "variable":
      return { [USER]: { env: { [key.replace("*", "PLANTED")]: value } } };
    case "plugin":
      return /[./]/.test(key)
        ? at(`${KIT}/${key}`, value)
        : { [`${KIT}/.claude-plugin/plugin.json`]: { [key]: value } };
    case "place": {
      const path = key
        .replace("SUBFOLDER", "sub")
        .replace("~/.claude/projects/*/", "")
        .replace("/etc/claude-code", "../managed");
      return at(path, value);
    }
    default:
      return { [DEFINITIONS[area]]: { [key]: value } };
  }
}

/** A file, or the files of a folder. */
function at(path: string, value: unknown): Tree {
  if (!path.endsWith("/")) return { [path]: value };
  return Object.fromEntries(Object.entries(value).map(([name, data]) => [path + name, data]));
}
