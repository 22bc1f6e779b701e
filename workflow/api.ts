// What a workflow script sees. The package exports this file as `promote/workflow`.

/** A script's default export. What it returns is the run's result, and must fit in JSON. */
export type Workflow<Args = Record<string, unknown>, Result = unknown> = (
  context: WorkflowContext<Args>,
) => Result | Promise<Result>;

export interface WorkflowContext<Args = Record<string, unknown>> {
  agent: Agent;
  /** Runs the tasks at once, within --concurrency. A task that throws gives null. */
  parallel<T>(tasks: readonly (() => T | Promise<T>)[]): Promise<(T | null)[]>;
  pipeline: Pipeline;
  stage: Stage;
  log(...parts: unknown[]): void;
  /** The value of --args. */
  args: Args;
}

/** Runs one agent, and gives its reply. Throws an error with a `code` if the agent fails. */
export interface Agent {
  <T = Parsed>(prompt: string, options: AgentOptions & { details: true }): Promise<Details<T>>;
  <T = Parsed>(prompt: string, options: AgentOptions & { schema: object }): Promise<T>;
  (prompt: string, options?: AgentOptions): Promise<string>;
}

// biome-ignore lint/suspicious/noExplicitAny: as for JSON.parse, since JavaScript cannot name a T
type Parsed = any;

export type Harness = "claude" | "codex" | "cursor" | "leaf";

export interface AgentOptions {
  /** The agent's name in reports. Defaults to the start of its prompt. */
  label?: string;
  /** Defaults to the stage that the call is made in. */
  stage?: string;
  /** Defaults to --harness. */
  harness?: Harness;
  /** Defaults to --model on the run's harness, and otherwise to the harness's own default. */
  model?: string;
  effort?: string;
  maxTurns?: number;
  /** The name of a subagent definition. */
  agentType?: string;
  /** A JSON Schema. The reply is parsed, validated and returned as a value. */
  schema?: object;
  /** How many replies may be asked for before one matches the schema. Defaults to 3. */
  maxAttempts?: number;
  /** For each attempt. Defaults to --agent-timeout. */
  timeoutMs?: number;
  /** A command or skill to run. The prompt is then its arguments. */
  entry?: string;
  /** Lets a leaf run subagents, as an entry may need. They count towards its cost, not --max-agents. */
  subagents?: boolean;
  /** A repository to work in. What the agent changes there comes back as `patch`. */
  repoUrl?: string;
  ref?: string;
  /** Paths and globs of files that a leaf keeps, for `promote leaves cp`. Each must match one. */
  outputs?: string[];
  /** Runs a local agent in a git worktree of its own. */
  isolation?: "worktree";
  /** Gives `Details` instead of the reply alone. */
  details?: boolean;
}

export interface Details<T> {
  value: T;
  /** What a leaf reported that it had learned. */
  findings: unknown[];
  patch?: string;
  /** Changes on other branches, in worktrees, stashes, submodules and clones. Absent if there are none. */
  otherWork?: OtherWork[];
  /** With `outputs`: the id of the leaf that has them. */
  leaf?: string;
}

export interface OtherWork {
  /** Such as "branch" or "submodule". */
  kind: string;
  name: string;
  /** The path of the submodule or clone that `patch` is for. */
  repository?: string;
  /** The commit that `patch` applies to. */
  base?: string;
  commits: { id: string; message: string }[];
  patch: string;
  /** The agent's own `patch` has these changes too. */
  inPatch?: boolean;
}

export interface Stage {
  /** Runs `body` as a stage, and gives its result. */
  <T>(name: string, body: () => T | Promise<T>): Promise<T>;
  /** Starts a stage that lasts until the next one is started this way. */
  (name: string): void;
}

export type Step<In, Item, Out> = (previous: In, item: Item, index: number) => Out | Promise<Out>;

/**
 * Passes each item through the steps, without waiting for the other items.
 * A step that throws or gives null ends its item with null.
 */
export interface Pipeline {
  <I, A>(items: readonly I[], a: Step<I, I, A>): Promise<(A | null)[]>;
  <I, A, B>(
    items: readonly I[],
    a: Step<I, I, A>,
    b: Step<NonNullable<A>, I, B>,
  ): Promise<(B | null)[]>;
  <I, A, B, C>(
    items: readonly I[],
    a: Step<I, I, A>,
    b: Step<NonNullable<A>, I, B>,
    c: Step<NonNullable<B>, I, C>,
  ): Promise<(C | null)[]>;
  // biome-ignore lint/suspicious/noExplicitAny: a longer chain is typed by its author
  <I>(items: readonly I[], ...steps: Step<any, I, unknown>[]): Promise<unknown[]>;
}
