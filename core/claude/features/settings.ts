import {
  cannotTravel,
  claudeIfChosen,
  claudeIfShared,
  claudeOnly,
  everyRuntime,
  nothingUnattended,
  type Row,
  words,
} from "./define.ts";

export const settingRows: Row[] = [
  {
    about: "What loads",
    support: everyRuntime,
    keys: words(`enabledPlugins extraKnownMarketplaces additionalMarketplaces skillOverrides
      claudeMdExcludes autoMemoryEnabled autoMemoryDirectory`),
  },
  {
    about: "What is refused",
    support: everyRuntime,
    keys: words(`permissions.deny permissions.ask disableSkillShellExecution
      permissions.blockReadsOutsideWorkingDirectories
      permissions.blockWritesOutsideWorkingDirectories`),
  },
  {
    about: "The modes that forbid: `plan` and `dontAsk`",
    support: everyRuntime,
    keys: ["permissions.defaultMode"],
    enforcedByClaude: ["dontAsk"],
  },
  {
    about: "Variables, and how hard to think",
    support: everyRuntime,
    keys: ["env", "effortLevel"],
  },

  { about: "Hooks, each by its name", support: claudeOnly("hook"), keys: ["hooks"] },
  {
    about: "The output style",
    support: claudeOnly("output_style"),
    keys: ["outputStyle"],
    harmless: ["default", "Default"],
  },
  { about: "The agent that a leaf is", support: claudeOnly(), keys: ["agent"] },
  {
    about: "The model, and the language that it answers in",
    support: claudeIfShared(),
    keys: ["model", "language"],
    harmless: ["default"],
  },
  {
    about: "Other models, and thinking",
    support: claudeIfChosen(),
    keys: words(`fallbackModel advisorModel modelSettings maxEffortLevel
      switchModelsOnFlag showThinkingSummaries promptCacheTtl subagentPromptCacheTtl`),
  },
  {
    about: "What the model is told",
    support: claudeIfChosen(),
    keys: words(`attribution skillListingMaxDescChars skillListingBudgetFraction
      bashOutputMaxChars autoCompactWindow pluginConfigs`),
  },
  {
    about: "Its own tools",
    support: claudeIfChosen(),
    keys: words("worktree plansDirectory workflowSizeGuideline"),
  },
  {
    about: "What a leaf has anyway",
    support: claudeIfChosen(),
    keys: words("alwaysThinkingEnabled autoCompactEnabled"),
    harmless: [true],
  },
  {
    about: "What a leaf lacks anyway",
    support: claudeIfChosen(),
    keys: words(`includeCoAuthoredBy includeGitInstructions fastMode ultracode enableWorkflows
      workflowKeywordTriggerEnabled enableArtifact todoFeatureEnabled bashEditDiffEnabled`),
    harmless: [false],
  },
  {
    about: "Switches for what only Claude Code has",
    support: claudeIfChosen(),
    keys: words(`disableAllHooks disableBundledSkills disableWorkflows disableArtifact
      disableAgentView skipWebFetchPreflight`),
    harmless: [true, false],
  },
  {
    about: "Limits on hooks",
    support: claudeIfChosen("hook"),
    keys: words("allowedHttpHookUrls httpHookAllowedEnvVars"),
  },
  {
    about: "Which MCP servers start",
    support: claudeIfChosen("mcp_server"),
    keys: words(`enableAllProjectMcpServers enabledMcpjsonServers disabledMcpjsonServers
      allowedMcpServers deniedMcpServers`),
    harmless: [false],
  },

  {
    about: "Providers and their credentials",
    support: cannotTravel("pool_decides"),
    keys: words(`apiKeyHelper customHeadersHelper proxyAuthHelper awsCredentialExport
      awsAuthRefresh gcpAuthRefresh otelHeadersHelper modelOverrides availableModels
      enforceAvailableModels availableModelsMatch deniedModels`),
  },
  {
    about: "What commands can reach",
    support: cannotTravel("not_enforced"),
    keys: ["sandbox"],
  },
  {
    about: "Other folders of this machine",
    support: cannotTravel("laptop_only"),
    keys: ["permissions.additionalDirectories"],
  },
  {
    about: "An organization's policy",
    support: cannotTravel("managed_policy"),
    keys: words(`claudeMd lockedEffortLevel policyHelper wslInheritsWindowsSettings
      attributionProjectPolicy managedMcpServers allowManagedHooksOnly
      allowManagedPermissionRulesOnly allowManagedMcpServersOnly allowAllClaudeAiMcps
      allowClaudeInChromeWithManagedMcp strictPluginOnlyCustomization prependPlugins appendPlugins
      strictKnownMarketplaces allowedMarketplaces blockedMarketplaces disableCommandPluginSources
      disableSideloadFlags pluginRedirects parentSettingsBehavior managedSourcesBehavior
      allowedProviders forceRemoteSettingsRefresh requiredMinimumVersion requiredMaximumVersion
      channelsEnabled allowedChannelPlugins permissions.webFetchAllowRulesSkipAsk
      permissions.disableBypassPermissionsMode`),
  },

  {
    about: "Approvals, which a leaf does not wait for. Under `dontAsk`, the allow rules travel.",
    support: nothingUnattended,
    keys: words(`permissions.allow permissions.denyInsteadOfPrompting permissions.disableAutoMode
      disableAutoMode autoMode useAutoModeDuringPlan skipAutoPermissionPrompt
      skipDangerousModePermissionPrompt askUserQuestionTimeout dialogExpiry
      showClearContextOnPlanAccept`),
  },
  {
    about: "The terminal",
    support: nothingUnattended,
    keys: words(`statusLine subagentStatusLine theme tui viewMode defaultView verbose editorMode
      vimInsertModeRemaps fileSuggestion respectGitignore spellcheck spinnerTipsEnabled spinnerVerbs
      spinnerTipsOverride syntaxHighlightingDisabled maxProseWidth terminalTitleFromRename
      terminalProgressBarEnabled prefersReducedMotion timeFormat timeZone showTurnDuration
      showMessageTimestamps autoScrollEnabled wheelScrollAccelerationEnabled promptSuggestionEnabled
      emojiCompletionEnabled prUrlTemplate footerLinksRegexes companyAnnouncements modelPicker
      modelPricing voice voiceEnabled defaultShell respondToBashCommands feedbackSurveyRate
      pluginTrustMessage pluginSuggestionMarketplaces teammateMode fastModePerSessionOptIn`),
  },
  {
    about: "Notifications, and other devices",
    support: nothingUnattended,
    keys: words(`preferredNotifChannel inputNeededNotifEnabled agentPushNotifEnabled remote
      remoteControlAtStartup disableRemoteControl isolatePeerMachines crossSessionInbound
      autoUploadSessions sshConfigs sshHostCommands daemonColdStart
      desktopMcpServersListScope disableDeepLinkRegistration disableReplyCheck`),
  },
  {
    about: "Signing in, and the account",
    support: nothingUnattended,
    keys: words(`forceLoginMethod forceLoginOrgUUID forceLoginGatewayUrl gatewayInternalNetworks
      inferenceIdpOidc allowNestedModelAccessUnderForceLogin attributionProject syncClaudeAiSkills
      syncClaudeAiPlugins disableClaudeAiConnectors autoContinueAtUsageLimit`),
  },
  {
    about: "The installation, and its upkeep",
    support: nothingUnattended,
    keys: words(`$schema autoUpdatesChannel minimumVersion downloadsMirrorUrl processWrapper
      cleanupPeriodDays desktopSessionCleanupPeriodDays fileCheckpointingEnabled autoDreamEnabled
      idleCompaction precomputeCompactionEnabled disableWindowsBashCommandSplit`),
  },
  {
    about: "Retired, or not read from a file",
    support: nothingUnattended,
    keys: words(`taskOutputMaxChars feedbackDrafts keybindingFlavor
      permissions.blockReadsExemptPaths permissions.workingDirectoriesAsGiven
      permissions.workingDirectoriesExclude`),
  },
];

/** The events of the setting `hooks`. */
export const hookRows: Row[] = [
  {
    about: "Hooks that can change the work",
    support: claudeOnly("hook"),
    keys: words(`SessionStart Setup InstructionsLoaded UserPromptSubmit UserPromptExpansion
      PreSkillShellCommand PreToolUse PermissionRequest PermissionDenied PostToolUse
      PostToolUseFailure PostToolBatch SubagentStart SubagentStop TaskCreated TaskCompleted
      TeammateIdle PreCompact PostCompact PreModelSwitch PostModelSwitch Elicitation
      ElicitationResult ConfigChange WorktreeCreate WorktreeRemove CwdChanged FileChanged
      DirectoryAdded MessageDisplay Interrupt Stop StopFailure SessionEnd`),
  },
  { about: "Calling a person", support: nothingUnattended, keys: ["Notification"] },
];
