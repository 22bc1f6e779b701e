import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { calculateCost } from "@earendil-works/pi-ai";
import { ModelRuntime } from "@earendil-works/pi-coding-agent";
import * as z from "zod";
import { PromoteError } from "../../../core/error.ts";
import type { ModelProvider } from "../../../core/model-provider.ts";
import type { Endpoint, Limits, ModelCatalogue, Tokens } from "../../leaf/model-catalogue.ts";
import { Secrets } from "../../workspace/mask.ts";

export type PiModel = NonNullable<ReturnType<ModelRuntime["getModel"]>>;

/** US dollars for a million tokens. Cached tokens cost as much as input, unless it says otherwise. */
const priceSchema = z.object({
  input: z.number(),
  output: z.number(),
  cacheRead: z.number().optional(),
  cacheWrite: z.number().optional(),
});

const modelSettingsSchema = z.object({
  /** One of Pi's providers, or any other name together with `api` and `baseUrl`. */
  provider: z.string().default("anthropic"),
  api: z.string().optional(),
  baseUrl: z.string().optional(),
  apiKey: z.string().optional(),
  /** Pi replaces `$NAME` in a value with that environment variable. */
  headers: z.record(z.string(), z.string()).default({}),
  /** An alias or a model's id. */
  default: z.string(),
  aliases: z.record(z.string(), z.string()).default({}),
  /** From an id that Pi does not know, such as an ARN, to that of the model behind it. */
  sameAs: z.record(z.string(), z.string()).default({}),
  prices: z.record(z.string(), priceSchema).default({}),
  /** The limits of models that Pi does not know. */
  contextWindow: z.int().default(200_000),
  maxTokens: z.int().default(16_384),
});

export type ModelSettings = z.input<typeof modelSettingsSchema>;
type Settings = z.output<typeof modelSettingsSchema>;

/** These sign requests with the identity of the pod's service account. */
const KEYLESS_PROVIDERS = ["amazon-bedrock", "google-vertex"];

/** Claude Code's aliases for a family of models. Each holds where the provider has that id. */
const FAMILIES = new Map([
  ["haiku", "claude-haiku-5-5"],
  ["sonnet", "claude-sonnet-5-6"],
  ["opus", "claude-opus-5-6"],
  ["fable", "claude-fable-5-2"],
]);

/** Its other aliases. A leaf is never in plan mode, where `opusplan` would be Opus. */
const SYNONYMS = new Map([
  ["best", "opus"],
  ["opusplan", "sonnet"],
]);

/** The models that leaves may use. */
export class Models implements ModelCatalogue {
  readonly runtime: ModelRuntime;
  /** Whether the provider has ever answered this process, which shows that its address is right. */
  everReached = false;
  readonly #settings: Settings;
  readonly #known: Map<string, PiModel>;
  /** A call that is under way may still have one of these. */
  readonly #earlierKeys = new Set<string>();
  #secrets?: Secrets;

  private constructor(runtime: ModelRuntime, settings: Settings, known: Map<string, PiModel>) {
    this.#known = known;
    this.runtime = runtime;
    this.#settings = settings;
  }

  static async create(input: ModelSettings): Promise<Models> {
    const settings = modelSettingsSchema.parse(input);
    const { provider, api, baseUrl, headers } = settings;
    // An empty folder, so that Pi finds no login of whoever runs this.
    const authPath = join(await mkdtemp(join(tmpdir(), "promote-pi-")), "auth.json");
    const runtime = await ModelRuntime.create({
      authPath,
      modelsPath: null,
      refreshOnCreate: false,
    });
    const known = new Map(runtime.getModels(provider).map((model) => [model.id, model]));
    runtime.registerProvider(provider, {
      api: api || undefined,
      baseUrl: baseUrl || undefined,
      headers,
      apiKey: keyFor(settings),
      models: catalogue(known, settings),
    });
    return new Models(runtime, settings, known);
  }

  /**
   * Model calls carry this key from now on. A provider that needs no key takes one only from the
   * settings: this one may be left over from another provider, and must not be sent to this one.
   */
  useKey(apiKey: string | undefined): void {
    if (KEYLESS_PROVIDERS.includes(this.#settings.provider)) return;
    if (this.#settings.apiKey) this.#earlierKeys.add(this.#settings.apiKey);
    this.#settings.apiKey = apiKey;
    this.#secrets = undefined;
    const { provider } = this.#settings;
    const registered = this.runtime.getRegisteredProviderConfig(provider);
    // Pi would merge the two registrations, and so keep a key that was taken away.
    this.runtime.unregisterProvider(provider);
    this.runtime.registerProvider(provider, { ...registered, apiKey: keyFor(this.#settings) });
  }

  /** Takes an alias or an id, as an envelope or frontmatter gives it. */
  resolve(name?: string, inherited?: PiModel): PiModel {
    const { provider, aliases, apiKey, baseUrl } = this.#settings;
    if (!apiKey && !baseUrl && !KEYLESS_PROVIDERS.includes(provider)) {
      throw new PromoteError("model_not_configured", `The harness has no key for ${provider}.`, {
        hint: "kubectl create secret generic promote-model -n NAMESPACE --from-file=apiKey=FILE",
      });
    }
    const inherits = !name || name === "inherit";
    if (inherits && inherited) return inherited;
    const wanted = inherits || name === "default" ? this.#settings.default : name;
    const model = this.runtime.getModel(provider, this.#translate(wanted));
    if (model) return model;
    const known = Object.keys(aliases).join(", ") || "none";
    const message = `${provider} has no model "${wanted}". The aliases are: ${known}.`;
    throw new PromoteError("model_not_configured", message);
  }

  idOf(name?: string): string {
    return this.resolve(name).id;
  }

  get provider(): ModelProvider {
    return { name: this.#settings.provider, api: this.#settings.api };
  }

  get aliases(): Map<string, string> {
    const { provider, aliases } = this.#settings;
    const names = [...FAMILIES.keys(), ...Object.keys(aliases), "default"];
    const ids = names.map((name) => {
      return [name, this.#translate(name === "default" ? this.#settings.default : name)] as const;
    });
    return new Map(ids.filter(([, id]) => this.runtime.getModel(provider, id)));
  }

  costOf(id: string, tokens: Tokens): number | null {
    const model = this.#withId(id);
    const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
    const usage = { ...tokens, totalTokens: 0, cost };
    return this.isPriced(model) ? calculateCost(model, usage).total : null;
  }

  async endpointOf(id: string): Promise<Endpoint> {
    const model = this.#withId(id);
    const { auth } = (await this.runtime.getAuth(model)) ?? {};
    const headers = Object.entries(auth?.headers ?? {}).filter(([, value]) => value !== null);
    return {
      baseUrl: model.baseUrl ?? "",
      apiKey: auth?.apiKey,
      headers: Object.fromEntries(headers) as Record<string, string>,
    };
  }

  sameAs(id: string): string | undefined {
    const { sameAs } = this.#settings;
    return Object.hasOwn(sameAs, id) ? sameAs[id] : undefined;
  }

  assumedLimitsOf(id: string): Limits | undefined {
    if (this.#known.has(id) || modelBehind(id, this.#known, this.#settings)) return undefined;
    const { contextWindow, maxTokens } = this.#settings;
    return { contextWindow, maxTokens };
  }

  /** Not `resolve`: an id may also be the name of an alias for another model. */
  #withId(id: string): PiModel {
    return this.runtime.getModel(this.#settings.provider, id) ?? this.resolve(id);
  }

  #translate(name: string): string {
    const aliases = new Map(Object.entries(this.#settings.aliases));
    // Claude Code marks a long context with a suffix, and takes its aliases in any case.
    const bare = name.replace(/\[1m\]$/i, "");
    if (!aliases.has(bare) && this.runtime.getModel(this.#settings.provider, bare)) return bare;
    const lower = bare.toLowerCase();
    const alias = [bare, lower].find((each) => aliases.has(each)) ?? SYNONYMS.get(lower) ?? lower;
    return aliases.get(alias) ?? FAMILIES.get(alias) ?? bare;
  }

  /** Says what a model goes without because Pi cannot tell which it is, if anything. */
  shortcomingOf({ id, name }: PiModel): string | undefined {
    const isOpaque = id === name && id.startsWith("arn:");
    if (!isOpaque) return undefined;
    return `Pi cannot tell which model is behind ${id}, so it runs without thinking, and may get no prompt caching. Name that model in the chart's model.sameAs.`;
  }

  /** Pi gives zero for a price that it does not know. */
  isPriced({ id, cost }: PiModel): boolean {
    return Object.hasOwn(this.#settings.prices, id) || cost.input + cost.output > 0;
  }

  /** What a provider's error message might echo: the key, and the variables in the headers. */
  get secrets(): Secrets {
    this.#secrets ??= this.#collectSecrets();
    return this.#secrets;
  }

  #collectSecrets(): Secrets {
    const { apiKey = "", headers } = this.#settings;
    const names =
      Object.values(headers)
        .join("\n")
        .match(/(?<=\$\{?)\w+/g) ?? [];
    const variables = Object.fromEntries(names.map((name) => [name, process.env[name] ?? ""]));
    const earlier = [...this.#earlierKeys].map((key, index) => [`earlierKey${index + 1}`, key]);
    return new Secrets({ ...variables, ...Object.fromEntries(earlier), apiKey });
  }
}

/** Without any key Pi would look for one in the environment, and send it to `baseUrl`. */
function keyFor({ provider, apiKey }: Settings): string | undefined {
  // Pi reads `$` as a variable and `!` as a command. A Secret made from a file ends in a line break.
  if (apiKey) return apiKey.trim().replace(/[$!]/g, "$$$&");
  return KEYLESS_PROVIDERS.includes(provider) ? undefined : "none";
}

/** Pi's models for the provider, and those that only the settings name. */
function catalogue(known: Map<string, PiModel>, settings: Settings) {
  const { aliases, sameAs, prices, contextWindow, maxTokens } = settings;
  const named = [...Object.values(aliases), ...Object.keys(prices), ...Object.keys(sameAs)];
  const family = FAMILIES.get(SYNONYMS.get(settings.default) ?? settings.default);
  const isAlias = Object.hasOwn(aliases, settings.default) || (family && known.has(family));
  if (!isAlias) named.push(settings.default);
  return [...new Set([...known.keys(), ...named])].map((id) => {
    const model = known.get(id) ?? modelBehind(id, known, settings);
    const price = prices[id];
    return {
      name: id,
      reasoning: false,
      contextWindow,
      maxTokens,
      input: ["text", "image"] as PiModel["input"],
      cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
      ...model,
      id,
      ...(price && { cost: { cacheRead: price.input, cacheWrite: price.input, ...price } }),
      api: settings.api || model?.api,
      baseUrl: settings.baseUrl || model?.baseUrl,
    };
  });
}

/** Pi decides on thinking and prompt caching by what it knows of a model. */
function modelBehind(id: string, known: Map<string, PiModel>, { provider, sameAs }: Settings) {
  const named = Object.hasOwn(sameAs, id) ? sameAs[id] : undefined;
  if (named && !known.has(named)) {
    const message = `model.sameAs names "${named}", which is not among Pi's models for ${provider}.`;
    throw new PromoteError("model_not_configured", message);
  }
  // The ARN of a system-defined inference profile, or of a foundation model, ends in the model's id.
  return known.get(named ?? id.replace(/^arn:.*\//, ""));
}
