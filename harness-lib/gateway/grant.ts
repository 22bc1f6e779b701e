import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { MiB } from "../../core/bundle/limits.ts";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { ModelGrant } from "../leaf/model-access.ts";
import type { ModelCatalogue } from "../leaf/model-catalogue.ts";
import type { RunningLeaf } from "../leaf/runtime.ts";
import { Refusal } from "./refusal.ts";

/** These bound how far a leaf can pass a limit, and how much of the harness's memory it can hold. */
const MAX_CALLS = 32;
const MAX_LARGE_CALLS = 4;
const LARGE_BYTES = 2 * MiB;

/** One leaf's right to call some models. */
export class Grant implements ModelGrant {
  readonly token = `promote-leaf-${randomBytes(32).toString("base64url")}`;
  readonly variables: Record<string, string>;
  readonly leaf: RunningLeaf;
  failure: PromoteError | undefined;
  readonly #stop = new AbortController();
  readonly #models: ModelCatalogue;
  readonly #allowed: Set<string>;
  /** Claude Code shapes a request by its model's name, so an opaque id goes by that of the model behind it. */
  readonly #idsByName = new Map<string, string>();
  readonly #turnsByAgent = new LRUCache<string, number>({ max: 1000 });
  readonly #calls = pLimit(MAX_CALLS);
  readonly #largeCalls = pLimit(MAX_LARGE_CALLS);

  constructor(
    leaf: RunningLeaf,
    models: ModelCatalogue,
    names: string[],
    variablesFor: (grant: Pick<Grant, "token" | "nameOf">) => Record<string, string>,
  ) {
    this.leaf = leaf;
    this.#models = models;
    this.#allowed = new Set([...models.aliases.values(), ...idsOf(models, names)]);
    // A name can stand for only one id, and the leaf's own model has the first claim.
    for (const id of [...idsOf(models, names), ...this.#allowed]) {
      const name = models.sameAs(id);
      if (name && !this.#allowed.has(name) && !this.#idsByName.has(name))
        this.#idsByName.set(name, id);
    }
    this.variables = variablesFor(this);
    setMaxListeners(0, this.ended);
    leaf.signal.addEventListener("abort", () => this.end(leaf.signal.reason), {
      signal: this.ended,
    });
  }

  get ended(): AbortSignal {
    return this.#stop.signal;
  }

  nameOf(id: string): string {
    return [...this.#idsByName].find(([, each]) => each === id)?.[0] ?? id;
  }

  /** Gives the provider's id for the model that a request names. */
  allow(name: string): string {
    let id: string;
    try {
      id = this.#idsByName.get(name) ?? this.#models.idOf(name);
    } catch (error) {
      throw new Refusal("model", messageOf(error));
    }
    if (this.#allowed.has(id)) return id;
    const allowed = [...this.#allowed].join(", ");
    throw new Refusal("model", `This leaf may not call "${name}". It may call: ${allowed}.`);
  }

  /** Throws for a subagent that has used its turns. Claude Code limits only its own conversation. */
  refuseSpentAgent(agentId: string): void {
    const { maxTurns } = this.leaf;
    if ((this.#turnsByAgent.get(agentId) ?? 0) < maxTurns) return;
    throw new Refusal(
      "turns",
      `A subagent had no answer after ${maxTurns} turns. Its work is unfinished.`,
    );
  }

  countTurn(agentId: string): void {
    this.#turnsByAgent.set(agentId, (this.#turnsByAgent.get(agentId) ?? 0) + 1);
  }

  /** Takes a call when the leaf has room for one more, whose request has this many bytes. */
  inTurn(bytes: number, call: () => Promise<void>): Promise<void> {
    return bytes <= LARGE_BYTES ? this.#calls(call) : this.#largeCalls(() => this.#calls(call));
  }

  end(reason: unknown): void {
    this.#stop.abort(reason);
  }

  [Symbol.dispose](): void {
    this.end(new PromoteError("cancelled", "The leaf has ended."));
  }
}

/** A name that the provider lacks fails the leaf only if it is called, as it does on Pi. */
function idsOf(models: ModelCatalogue, names: string[]): string[] {
  return names.flatMap((name) => {
    try {
      return [models.idOf(name)];
    } catch {
      return [];
    }
  });
}
