import {
  cannotTravel,
  claudeIfChosen,
  everyRuntime,
  nothingUnattended,
  type Row,
  words,
} from "./define.ts";

/** The names in the setting `env`. `*` stands for any text, and the first row that matches counts. */
export const variableRows: Row[] = [
  {
    about: "Updates, reports and the terminal",
    support: nothingUnattended,
    keys: words(`DISABLE_AUTOUPDATER DISABLE_UPDATES FORCE_AUTOUPDATE_PLUGINS DISABLE_TELEMETRY
      DISABLE_ERROR_REPORTING DISABLE_COST_WARNINGS DISABLE_INSTALLATION_CHECKS DISABLE_*_COMMAND
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC CLAUDE_CODE_DISABLE_FEEDBACK_SURVEY
      CLAUDE_CODE_DISABLE_TERMINAL_TITLE CLAUDE_CODE_DISABLE_MOUSE CLAUDE_CODE_NO_FLICKER`),
  },
  {
    about: "The provider, its credentials, and telemetry",
    support: cannotTravel("pool_decides"),
    keys: words(`ANTHROPIC_* CLAUDE_CODE_USE_* CLAUDE_CODE_SKIP_*_AUTH CLAUDE_CODE_OAUTH_*
      CLAUDE_CODE_CLIENT_* AWS_BEARER_TOKEN_BEDROCK CLOUD_ML_REGION VERTEX_REGION_* API_TIMEOUT_MS
      CLAUDE_CODE_ENABLE_TELEMETRY OTEL_*`),
  },
  {
    about: "The way to the network",
    support: cannotTravel("pool_decides"),
    keys: words(`*_PROXY *_proxy NODE_EXTRA_CA_CERTS NODE_TLS_REJECT_UNAUTHORIZED SSL_CERT_*
      *_CA_BUNDLE GIT_SSL_*`),
  },
  {
    about: "This machine's shell, programs and logins",
    support: cannotTravel("laptop_only"),
    keys: words(`PATH HOME USER LOGNAME SHELL PWD TMPDIR TMP TEMP IFS ENV BASH_ENV SHELLOPTS LD_*
      DYLD_* XDG_* DISPLAY TERM EDITOR VISUAL BROWSER SSH_AUTH_SOCK GPG_TTY DOCKER_HOST KUBECONFIG
      AWS_PROFILE CLAUDE_CONFIG_DIR CLAUDE_ENV_FILE CLAUDE_PROJECT_DIR CLAUDE_PLUGIN_ROOT PROMOTE_*
      promote_* JAVA_HOME PYTHONHOME GOROOT VIRTUAL_ENV CONDA_PREFIX`),
  },
  {
    about: "How Claude Code is started, which a leaf decides",
    support: cannotTravel("pool_decides"),
    keys: words(`CLAUDE_CODE_*_FILE_DESCRIPTOR CLAUDE_CODE_PROVIDER_* CLAUDE_CODE_EMIT_*
      CLAUDE_CODE_SUBPROCESS_* CLAUDE_CODE_SIMPLE CLAUDE_CODE_SAFE_MODE CLAUDE_CODE_SHELL*
      CLAUDE_CODE_TMPDIR CLAUDE_CODE_GIT_BASH_PATH CLAUDE_CODE_PLUGIN_* CLAUDE_CODE_REMOTE*`),
  },
  {
    about: "Claude Code's own behaviour",
    support: claudeIfChosen(),
    keys: words(`CLAUDE_CODE_* CLAUDECODE CLAUDE_BASH_* CLAUDE_AUTOCOMPACT_* CLAUDE_AGENT_SDK_*
      MAX_THINKING_TOKENS MAX_MCP_OUTPUT_TOKENS MCP_TIMEOUT MCP_TOOL_TIMEOUT BASH_*_TIMEOUT_MS
      BASH_MAX_OUTPUT_LENGTH SLASH_COMMAND_TOOL_CHAR_BUDGET ENABLE_TOOL_SEARCH ENABLE_LSP_TOOL
      ENABLE_CLAUDEAI_MCP_SERVERS ENABLE_PROMPT_CACHING_* DISABLE_PROMPT_CACHING* DISABLE_*COMPACT
      DISABLE_INTERLEAVED_THINKING USE_BUILTIN_RIPGREP`),
  },
  { about: "Any other, for the commands that a leaf runs", support: everyRuntime, keys: ["*"] },
];
