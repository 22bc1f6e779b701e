import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ModelRuntime } from "@earendil-works/pi-coding-agent";
import * as z from "zod";
import { PromoteError } from "../../../core/error.ts";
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
  prices: z.record(z.string(), priceSchema).default({}),
  /** The limits of models that Pi does not know. */
  contextWindow: z.int().default(200_000),
  maxTokens: z.int().default(16_384),
});

export type ModelSettings = z.input<typeof modelSettingsSchema>;
type Settings = z.output<typeof modelSettingsSchema>;

/** These sign requests with the identity of the pod's service account. */
const KEYLESS_PROVIDERS = ["amazon-bedrock", "google-vertex"];

/** The models that leaves may use. */
export class Models {
  readonly runtime: ModelRuntime;
  readonly #settings: Settings;

  private constructor(runtime: ModelRuntime, settings: Settings) {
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
    runtime.registerProvider(provider, {
      api: api || undefined,
      baseUrl: baseUrl || undefined,
      headers,
      apiKey: keyFor(settings),
      models: catalogue(runtime.getModels(provider), settings),
    });
    return new Models(runtime, settings);
  }

  /** Takes an alias or an id, as an envelope or frontmatter gives it. */
  resolve(name?: string, inherited?: PiModel): PiModel {
    const { provider, aliases, apiKey, baseUrl } = this.#settings;
    if (!apiKey && !baseUrl && !KEYLESS_PROVIDERS.includes(provider)) {
      throw new PromoteError("model_not_configured", `The harness has no key for ${provider}.`);
    }
    const inherits = !name || name === "inherit";
    if (inherits && inherited) return inherited;
    // Claude Code marks a long context with a suffix.
    const wanted = (inherits ? this.#settings.default : name).replace(/\[1m\]$/, "");
    const id = Object.hasOwn(aliases, wanted) ? aliases[wanted] : wanted;
    const model = this.runtime.getModel(provider, id ?? wanted);
    if (model) return model;
    const known = Object.keys(aliases).join(", ") || "none";
    const message = `${provider} has no model "${wanted}". The aliases are: ${known}.`;
    throw new PromoteError("model_not_configured", message);
  }

  /** Pi gives zero for a price that it does not know. */
  isPriced({ id, cost }: PiModel): boolean {
    return Object.hasOwn(this.#settings.prices, id) || cost.input + cost.output > 0;
  }

  /** What a provider's error message might echo: the key, and the variables in the headers. */
  get secrets(): Secrets {
    const { apiKey = "", headers } = this.#settings;
    const names =
      Object.values(headers)
        .join("\n")
        .match(/(?<=\$\{?)\w+/g) ?? [];
    const variables = Object.fromEntries(names.map((name) => [name, process.env[name] ?? ""]));
    return new Secrets({ ...variables, apiKey });
  }
}

/** Without any key Pi would look for one in the environment, and send it to `baseUrl`. */
function keyFor({ provider, apiKey }: Settings): string | undefined {
  // Pi reads `$` as a variable and `!` as a command. A Secret made from a file ends in a line break.
  if (apiKey) return apiKey.trim().replace(/[$!]/g, "$$$&");
  return KEYLESS_PROVIDERS.includes(provider) ? undefined : "none";
}

/** Pi's models for the provider, and those that only the settings name. */
function catalogue(builtIn: readonly PiModel[], settings: Settings) {
  const { aliases, prices, contextWindow, maxTokens } = settings;
  const named = [...Object.values(aliases), ...Object.keys(prices)];
  if (!Object.hasOwn(aliases, settings.default)) named.push(settings.default);
  const known = new Map(builtIn.map((model) => [model.id, model]));
  return [...new Set([...known.keys(), ...named])].map((id) => {
    const model = known.get(id);
    const price = prices[id];
    return {
      ...{ id, name: id, reasoning: false, contextWindow, maxTokens },
      input: ["text", "image"] as PiModel["input"],
      cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
      ...model,
      ...(price && { cost: { cacheRead: price.input, cacheWrite: price.input, ...price } }),
      api: settings.api || model?.api,
      baseUrl: settings.baseUrl || model?.baseUrl,
    };
  });
}
