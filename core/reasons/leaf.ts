import { EXIT, type ReasonTable } from "./define.ts";

export const leafReasons = {
  harness_unreachable: {
    kind: "unreachable",
    meaning: "No replica of the harness answers.",
    remedy:
      "Check `kubectl get pods -l app.kubernetes.io/component=harness`, and harness.replicas.",
  },
  harness_error: {
    kind: "service",
    meaning: "The harness failed in a way that it has no code for.",
    remedy: "Read its log: `kubectl logs -l app.kubernetes.io/component=harness`.",
    http: 500,
  },
  bad_token: {
    kind: "access",
    meaning: "The request lacks the harness's bearer token.",
    remedy:
      "Send the token in the Secret promote-harness. If it was changed, restart the harness and the operator.",
    http: 401,
  },
  invalid_request: {
    kind: "refused",
    meaning: "An envelope or a query is malformed.",
    remedy: "Correct the field that the message names. docs/leaves.md lists the fields.",
    exit: EXIT.usage,
    http: 400,
  },
  envelope_too_large: {
    kind: "refused",
    meaning: "An envelope is over 1 MiB.",
    remedy: "Send large input as a file with --input, and name it in the prompt.",
    exit: EXIT.usage,
    http: 413,
  },
  session_conflict: {
    kind: "refused",
    meaning: "The sessionId was used before, for a different envelope.",
    remedy: "Give each leaf its own sessionId.",
    http: 409,
  },
  leaf_not_found: {
    kind: "refused",
    meaning: "No leaf has that sessionId, or its result has expired.",
    remedy: "`promote leaves list` shows the leaves that are kept.",
    http: 404,
  },
  config_invalid: {
    kind: "refused",
    meaning: "The configRef is empty, or not a digest.",
    remedy: "Give `sha256:` and 64 hex digits. Leave the field out to run without a bundle.",
    exit: EXIT.usage,
    http: 400,
  },
  config_unknown: {
    kind: "refused",
    meaning: "No PromotedBundle has the digest as a revision in that pool.",
    remedy: "`promote status` lists the bundles. Push this one, or name another.",
  },
  config_not_ready: {
    kind: "refused",
    meaning: "The bundle is not verified, warm and checked yet, or no longer.",
    remedy: "`promote status NAME` says why.",
  },
  bundle_differs: {
    kind: "refused",
    meaning:
      "No bundle was named, and the project's name serves another digest than its lockfile has.",
    remedy:
      "Push the project, or choose with --bundle: its digest, or its name for what the cluster serves.",
  },
  config_deleted: {
    kind: "refused",
    meaning: "The digest's PromotedBundle is being deleted, or the revision has retired.",
    remedy: "Push it again.",
  },
  config_revoked: {
    kind: "stopped",
    meaning: "The digest was revoked.",
    remedy: "Push a corrected bundle, or name another revision.",
  },
  requirement_unmet: {
    kind: "refused",
    meaning: "The bundle uses a feature that the harness's runtime lacks.",
    remedy: "Upgrade the chart, or leave behind what the message names with --deny.",
    exit: EXIT.usage,
  },
  unknown_agent: {
    kind: "refused",
    meaning: "The bundle has no agent of that name.",
    remedy: "The lockfile lists a bundle's agents. For claude, they are in .claude/agents.",
    exit: EXIT.usage,
  },
  model_not_configured: {
    kind: "refused",
    meaning: "The harness has no such model, or no credential for it.",
    remedy: "Set the chart's `model` values, as docs/models.md shows.",
  },
  provider_unsupported: {
    kind: "refused",
    meaning: "The bundle needs the claude runtime, which cannot use the cluster's model provider.",
    remedy:
      "Push with --runtime pi, which lists what then stays behind, or use Anthropic's API or Bedrock, as docs/models.md shows.",
    exit: EXIT.usage,
  },
  limit_too_high: {
    kind: "refused",
    meaning: "A limit on spending is over the installation's ceiling.",
    remedy: "Lower --max-cost, or have the ceiling raised in the chart's `spending` values.",
    exit: EXIT.usage,
  },
  daily_limit: {
    kind: "cut_short",
    meaning: "The installation has spent what it may in a day.",
    remedy: "Wait until midnight UTC, or have spending.dayUsd raised in the chart's values.",
  },
  model_error: {
    kind: "cut_short",
    meaning: "The model's provider refused a request or failed, or the model gave no whole answer.",
    remedy: "The message is the provider's. Check the chart's `model` values and your quota.",
  },
  no_sandbox: {
    kind: "failed",
    meaning:
      "There is no such pool, or for five minutes none of its ready pods could run the leaf.",
    remedy: "Check the pool's name, and `promote status NAME`.",
  },
  sandbox_lost: {
    kind: "lost",
    meaning:
      "The leaf's pod was lost after the leaf had run something in it. The result's message and `cause` say how.",
    remedy: "See what it did with `promote leaves logs`, then run it again under a new sessionId.",
  },
  interrupted: {
    kind: "lost",
    meaning:
      "The leaf's harness died after the leaf had run something, so a rerun might repeat it.",
    remedy: "See what it did with `promote leaves logs`, then run it again under a new sessionId.",
  },
  checkout_failed: {
    kind: "failed",
    meaning: "Git could not fetch the ref, or the patch cannot be given whole.",
    remedy:
      "For a fetch, check repoUrl and ref, and that the pool has a token for the host and may reach it. For a patch, partialPatch and otherWork in the result have what could be kept.",
  },
  setup_failed: {
    kind: "failed",
    meaning: "The pool's set-up command failed or ran out of time, and no model was called.",
    remedy:
      "The message ends with the command's output. Mend the repository or the pool's setup.command, or raise setup.timeoutSeconds.",
  },
  input_invalid: {
    kind: "refused",
    meaning: "An input cannot be read, has a path that a leaf cannot take, or is over the limit.",
    remedy:
      "Give at most 2,000 files and 16 MiB. Put more in a repository, or where the leaf can fetch it.",
    exit: EXIT.usage,
  },
  input_failed: {
    kind: "failed",
    meaning: "An input could not be put in the leaf's working directory. No model was called.",
    remedy: "An input never replaces a file of the checkout. Rename it, or leave it out.",
  },
  output_failed: {
    kind: "failed",
    meaning: "An output matched no file, is over the limit or would show a secret.",
    remedy:
      "The answer, the patch and the other outputs are kept. `promote run --continue ID` can have the leaf put it right.",
  },
  outputs_not_copied: {
    kind: "refused",
    meaning:
      "The leaf has no outputs yet, or one would replace a file or be written through a link.",
    remedy: "Run `promote leaves cp ID DIR` with another folder, or with --force to replace files.",
  },
  cannot_continue: {
    kind: "refused",
    meaning: "The leaf to continue has not ended, or its conversation and files were not kept.",
    remedy: "Wait for it to end, or start a new leaf and give it what it needs with --input.",
  },
  work_outside_patch: {
    kind: "failed",
    meaning:
      "The leaf also worked on another branch, on its bundle's files, or in a worktree, stash, submodule or clone, which the file of --patch cannot hold.",
    remedy:
      "Nothing is lost: apply the numbered files that you want. To get one patch, tell the leaf to keep to its checkout.",
  },
  changes_conflict: {
    kind: "failed",
    meaning: "Two agents that worked at the same time changed the same lines.",
    remedy:
      "Resume the run: the agent then starts from the other's changes. `promote workflow show RUN AGENT` prints its own.",
  },
  variable_missing: {
    kind: "failed",
    meaning:
      "The settings' `env` has a variable whose value did not travel, and the pool lacks it.",
    remedy:
      "Set it in the pool's `env` or `envFrom` in the chart's values, or push with `--deny env/NAME`.",
  },
  program_missing: {
    kind: "failed",
    meaning: "The pool's image lacks a program that a hook, a server or --require-binary names.",
    remedy: "Add it to the pool's image, or leave behind what needs it with --deny.",
  },
  start_failed: {
    kind: "failed",
    meaning: "The runtime could not load the bundle's settings, a plugin or a server.",
    remedy: "Correct what the message names, or leave it behind with --deny.",
  },
  runtime_missing: {
    kind: "failed",
    meaning:
      "The bundle runs on Claude Code, and the pool's image lacks it or has another version.",
    remedy:
      "Build the pool's image from this release's images/sandbox.Dockerfile, or push with `--runtime pi`.",
  },
  settings_rejected: {
    kind: "failed",
    meaning:
      "Claude Code finds a fault in one of the bundle's settings files, and would ignore it.",
    remedy: "Correct the key that the message names. `claude doctor` shows it on your machine.",
  },
  plugin_failed: {
    kind: "failed",
    meaning: "Claude Code could not load one of the bundle's plugins, or a part of it.",
    remedy: "Correct what the message names, or leave the plugin behind with --deny.",
  },
  mcp_server_failed: {
    kind: "failed",
    meaning: "One of the bundle's MCP servers did not start, or did not answer.",
    remedy:
      "Check its command or URL, its credentials and the pool's egress, or push with `--deny mcp/NAME`.",
  },
  stopped_by_hook: {
    kind: "cut_short",
    meaning: "One of the bundle's hooks blocked the prompt, or ended the run before its answer.",
    remedy: "The message is the hook's. `promote leaves logs` shows each hook that ran.",
  },
  runtime_crashed: {
    kind: "cut_short",
    meaning: "Claude Code ended before it had finished, or something in the pod killed it.",
    remedy:
      "See `promote leaves logs`. An exit code of 137 may mean that the pool needs more memory.",
  },
  expansion_failed: {
    kind: "failed",
    meaning: "A shell command that is embedded in the entry failed.",
    remedy: "Check that the pool's image has the program, and whether the leaf needs a repoUrl.",
  },
  max_turns: {
    kind: "cut_short",
    meaning: "The leaf used all its turns without answering.",
    remedy: "Raise maxTurns, or narrow the task.",
  },
  timed_out: {
    kind: "cut_short",
    meaning: "The leaf passed its time limit.",
    remedy: "Raise timeoutSeconds (`--timeout`), or narrow the task.",
  },
  cancelled: {
    kind: "stopped",
    meaning: "Someone cancelled the leaf.",
    remedy: "Run it again under a new sessionId.",
  },
} satisfies ReasonTable;
