import { EXIT, type ReasonTable } from "./define.ts";

export const workflowReasons = {
  script_not_found: {
    kind: "refused",
    meaning: "There is no workflow script at that path or of that name.",
    remedy: "Give a path, or the name of a script in .claude/workflows or ~/.claude/workflows.",
    exit: EXIT.usage,
  },
  script_invalid: {
    kind: "refused",
    meaning: "The script does not load, or calls the engine with arguments that are not valid.",
    remedy: "A script is `export default async ({agent, parallel}) => …`. See docs/workflows.md.",
    exit: EXIT.usage,
  },
  script_failed: {
    kind: "failed",
    meaning: "The script threw an error, or waits for something that cannot happen.",
    remedy: "Fix the script, and keep the finished agents with --resume-from.",
  },
  schema_unsupported: {
    kind: "refused",
    meaning: "An agent's schema is not JSON Schema that can be checked in full.",
    remedy: "Use JSON Schema draft 7 or 2020-12, with standard keywords and no remote $ref.",
    exit: EXIT.usage,
  },
  schema_unmet: {
    kind: "failed",
    meaning: "No reply of an agent matched its schema.",
    remedy: "Read the replies with `promote workflow show RUN AGENT`, or raise maxAttempts.",
  },
  agent_limit: {
    kind: "failed",
    meaning: "The script asked for more agents than the run may start.",
    remedy: "Raise --max-agents, and keep the finished agents with --resume-from.",
  },
  cost_limit: {
    kind: "cut_short",
    meaning: "The leaf or the run has spent what --max-cost, or the chart's `spending`, allows.",
    remedy: "Raise that limit. A run keeps its finished agents with --resume-from.",
  },
  cost_unreported: {
    kind: "refused",
    meaning: "--max-cost cannot be enforced, because the harness reports no cost.",
    remedy: "Bound the run with --max-agents and --timeout instead.",
    exit: EXIT.usage,
  },
  run_timeout: {
    kind: "failed",
    meaning: "The run took longer than --timeout.",
    remedy: "Continue it with --resume-from.",
  },
  run_cancelled: {
    kind: "stopped",
    meaning: "The run was interrupted, or ended while an agent was still at work.",
    remedy: "Continue it with --resume-from. A script must await each agent that it needs.",
  },
  run_not_found: {
    kind: "refused",
    meaning: "Neither the project nor the cluster has a workflow run with that id.",
    remedy: "`promote workflow list` lists the runs.",
    exit: EXIT.usage,
  },
  run_active: {
    kind: "refused",
    meaning: "The run to resume, or the last one of the same schedule, is still going.",
    remedy: "Wait for it to end, or stop it: with Ctrl-C, or with `promote workflow cancel`.",
    exit: EXIT.usage,
  },
  runs_not_configured: {
    kind: "refused",
    meaning: "The chart has no `runs.image`, which a detached or scheduled run needs.",
    remedy: "Upgrade the chart with the values that `scripts/images` writes.",
  },
  run_lost: {
    kind: "failed",
    meaning: "A run in the cluster got no pod, its pods kept crashing, or its Job was deleted.",
    remedy:
      "Fix the cause, such as the chart values runs.image and runs.resources. Then continue it with --resume-from.",
  },
  run_taken_over: {
    kind: "refused",
    meaning:
      "A pod may no longer write its run's journal, because another does or the run has ended.",
    remedy: "Nothing. `promote workflow show` gives the run's state.",
    http: 409,
  },
  run_too_large: {
    kind: "refused",
    meaning:
      "A script's files and args are over 4 MiB for a detached run, or 100 KiB for a schedule.",
    remedy:
      "Put large input in the repository or the bundle, and pass only names or ids in --args.",
    exit: EXIT.usage,
    http: 413,
  },
  script_not_sendable: {
    kind: "refused",
    meaning: "A script that is to run in the cluster needs something that cannot be sent with it.",
    remedy:
      "Import only your own files, by relative paths, and Node's modules. Name other files with --send.",
    exit: EXIT.usage,
  },
  schedule_invalid: {
    kind: "refused",
    meaning: "A schedule's cron line, time zone or request cannot be used.",
    remedy: "Correct what the message names. docs/unattended.md has examples.",
    exit: EXIT.usage,
  },
  schedule_exists: {
    kind: "refused",
    meaning: "The namespace has another schedule or CronJob of that name.",
    remedy: "Pass --replace to change the schedule, or choose another name.",
    exit: EXIT.usage,
    http: 409,
  },
  schedule_not_found: {
    kind: "refused",
    meaning: "The namespace has no schedule of that name.",
    remedy: "`promote schedule list` lists the schedules.",
    exit: EXIT.usage,
    http: 404,
  },
  journal_full: {
    kind: "refused",
    meaning:
      "The journal of a run in the cluster has reached its limit, or all runs together have.",
    remedy:
      "Split the work over several runs, or raise the chart value redis.maxmemory and pass --resume-from.",
    http: 507,
  },
  run_nested: {
    kind: "refused",
    meaning: "An agent of a workflow tried to start a workflow.",
    remedy: "Start the agents from the outer script, where its limits apply.",
    exit: EXIT.usage,
  },
  journal_unreadable: {
    kind: "failed",
    meaning: "A run's journal is damaged, or a newer version of promote wrote it.",
    remedy: "Upgrade promote, or repair or delete the line that the message names.",
  },
  agent_failed: {
    kind: "failed",
    meaning: "An agent ended with an error, or without a reply.",
    remedy: "See `promote workflow show RUN AGENT`. --resume-from retries the failed agents.",
  },
  agents_failed: {
    kind: "failed",
    meaning:
      "The script returned, but no agent of the run or of a fan-out succeeded, a leaf was cancelled, or the patch lacks a failed agent's changes.",
    remedy: "`promote workflow show` gives each agent's cause. Fix it, then pass --resume-from.",
  },
  checkout_missing: {
    kind: "refused",
    meaning: "The script expects the project's files, and its leaves would have none.",
    remedy: "Pass --repo URL, or run it locally. If its agents need no files, pass --no-checkout.",
    exit: EXIT.usage,
  },
  leaf_out_of_reach: {
    kind: "unreachable",
    meaning: "The run lost contact with a leaf, which goes on in the cluster.",
    remedy:
      "Once the cluster answers, collect it with --resume-from, or use `promote leaves cancel`.",
  },
  agent_timeout: {
    kind: "failed",
    meaning: "An agent worked for longer than its time limit. Waiting for a pod does not count.",
    remedy: "Raise --agent-timeout, or the agent's timeoutMs.",
  },
  writes_denied: {
    kind: "failed",
    meaning: "An agent replied, but was not allowed to write a file that it tried to.",
    remedy: "Give parallel agents separate files, or check your permission rules.",
  },
  agent_cli_missing: {
    kind: "machine",
    meaning: "The harness's program is not on PATH.",
    remedy: "Install it, or choose another --harness.",
    exit: EXIT.usage,
  },
  option_unsupported: {
    kind: "refused",
    meaning: "The harness cannot honour one of an agent's options.",
    remedy: "Remove the option, or choose another harness. See docs/workflows.md.",
    exit: EXIT.usage,
  },
  billing_override: {
    kind: "refused",
    meaning: "An API key would be billed, although you are logged in to a subscription.",
    remedy: "Pass --subscription-only to use the login, or --allow-api-billing to use the key.",
    exit: EXIT.usage,
  },
  subscription_missing: {
    kind: "refused",
    meaning: "Only a subscription may be used, and the harness has none.",
    remedy: "Log in, or drop --subscription-only, PROMOTE_SUBSCRIPTION_ONLY and the config pin.",
    exit: EXIT.usage,
  },
} satisfies ReasonTable;
