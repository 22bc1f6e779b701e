import type { ModelProvider } from "../../core/model-provider.ts";
import type { Secrets } from "../workspace/mask.ts";

/** The installation's models. Both runtimes take names, addresses and prices from the same one. */
export interface ModelCatalogue {
  readonly provider: ModelProvider;
  /** What a provider's error message might echo. */
  readonly secrets: Secrets;
  /** From each alias that means something here, Claude Code's own too, to a model's id. */
  readonly aliases: ReadonlyMap<string, string>;
  /** Takes an alias or an id, or nothing for the default. Throws if there is no such model. */
  idOf(name?: string): string;
  /** In US dollars, or null if the model has no price. */
  costOf(id: string, tokens: Tokens): number | null;
  endpointOf(id: string): Promise<Endpoint>;
  /** The id of the well-known model that the installation says is behind this one, if it does. */
  sameAs(id: string): string | undefined;
  /** Gives nothing for a well-known model, whose limits a runtime knows by itself. */
  assumedLimitsOf(id: string): Limits | undefined;
}

export interface Limits {
  contextWindow: number;
  maxTokens: number;
}

export interface Tokens {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  /** The part of `cacheWrite` that is kept for an hour, and costs more. */
  cacheWrite1h?: number;
}

export interface Endpoint {
  baseUrl: string;
  apiKey?: string;
  /** The chart's `model.headers`, with their variables filled in. */
  headers: Record<string, string>;
}
