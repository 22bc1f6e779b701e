import { type Definition, findEntry } from "../../core/bundle/manifest.ts";
import { PromoteError } from "../../core/error.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import { type Agent, agentsOf, findAgent } from "../runtimes/pi/agents.ts";
import type { Models, PiModel } from "../runtimes/pi/models.ts";
import type { BundleConfig } from "./bundle-config.ts";

/** An envelope with every name in it looked up. */
export interface LeafPlan {
  envelope: LeafEnvelope;
  config?: BundleConfig;
  entry?: { definition: Definition; body: string };
  agent?: Agent;
  model: PiModel;
}

/** Throws for whatever would make the leaf fail, and can be known without a sandbox or a model call. */
export async function planLeaf(
  envelope: LeafEnvelope,
  config: BundleConfig | undefined,
  models: Models,
): Promise<LeafPlan> {
  if (envelope.configRef !== config?.digest) {
    throw new TypeError("The configuration is not the one that the envelope names.");
  }
  const entry =
    config && envelope.prompt === undefined ? await loadEntry(config, envelope.entry) : undefined;
  const agent = envelope.agentType
    ? findAgent(agentsOf(config?.manifest), envelope.agentType)
    : undefined;
  const asked = [envelope.model, entry?.definition.model, agent?.model];
  const model = models.resolve(asked.find((name) => name && name !== "inherit"));
  return { envelope, config, entry, agent, model };
}

async function loadEntry(config: BundleConfig, name = config.manifest.entry) {
  const { manifest, digest } = config;
  const definition = name === undefined ? undefined : findEntry(manifest, name);
  if (definition) return { definition, body: await config.text(definition) };
  const names = [...manifest.commands, ...manifest.skills].map((each) => each.name);
  const problem = name === undefined ? "no default entry" : `no command or skill "${name}"`;
  const shown = names.slice(0, 20).join(", ") + (names.length > 20 ? " and more" : "");
  const message = `${digest} has ${problem}. It has: ${shown || "none"}.`;
  throw new PromoteError("unknown_entry", message, {
    hint: "Name one of those, or give a prompt.",
  });
}
