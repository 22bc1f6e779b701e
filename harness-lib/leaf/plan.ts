import { distance } from "fastest-levenshtein";
import { findEntry } from "../../core/bundle/manifest.ts";
import { refuseUnmet } from "../../core/bundle/requirements.ts";
import { PromoteError } from "../../core/error.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import { type CaseSources, planCase } from "../evals/plan-case.ts";
import type { GradedTurn } from "../evals/run-case.ts";
import { applyPatches } from "../workspace/apply.ts";
import type { BundleConfig } from "./bundle-config.ts";
import type { Runtime, Turn, TurnRequest } from "./runtime.ts";

/** An envelope with every name in it looked up. */
export interface LeafPlan extends TurnRequest {
  runtime: Runtime;
  turn: GradedTurn;
}

/** Throws for whatever would make the leaf fail, and can be known without a sandbox or a model call. */
export async function planLeaf(
  envelope: LeafEnvelope,
  config: BundleConfig | undefined,
  runtime: Runtime,
  caseSources: CaseSources = {},
): Promise<LeafPlan> {
  if (envelope.configRef !== config?.digest) {
    throw new TypeError("The configuration is not the one that the envelope names.");
  }
  if (config) refuseUnmet(config.manifest, runtime.features, `The runtime ${runtime.name}`);
  if (envelope.evalCase && config) {
    return planCase(envelope.evalCase, envelope, config, runtime, caseSources);
  }
  if (envelope.applyPatches) return planMerge({ envelope, config }, envelope.applyPatches, runtime);
  if (envelope.startCheck) return planStartCheck({ envelope, config }, runtime);
  const entry =
    config && envelope.prompt === undefined ? await loadEntry(config, envelope.entry) : undefined;
  const request = { envelope, config, entry };
  return { ...request, runtime, turn: runtime.plan(request) };
}

function planStartCheck(request: TurnRequest, runtime: Runtime): LeafPlan {
  const turn: Turn = async (leaf) => {
    await runtime.checkStart(leaf, request);
    return "The bundle starts.";
  };
  return { ...request, runtime, turn };
}

function planMerge(request: TurnRequest, patches: string[], runtime: Runtime): LeafPlan {
  const turn: Turn = async ({ workspace }) => {
    if (patches.length > 0) await applyPatches(workspace, patches);
    return "The patches apply.";
  };
  return { ...request, runtime, turn };
}

async function loadEntry(config: BundleConfig, name = config.manifest.entry) {
  const { manifest, digest } = config;
  const definition = name === undefined ? undefined : findEntry(manifest, name);
  if (definition) return { definition, body: await config.text(definition) };
  // Only some names fit in the message, so those most like the one asked for come first.
  const wanted = name?.replace(/^.*[/:]/, "") ?? "";
  const gap = (known: string) => (wanted ? distance(wanted, known.replace(/^.*:/, "")) : 0);
  const names = [...manifest.commands, ...manifest.skills]
    .map((each) => each.name)
    .sort((a, b) => gap(a) - gap(b));
  const problem = name === undefined ? "no default entry" : `no command or skill "${name}"`;
  const shown = names.slice(0, 20).join(", ") + (names.length > 20 ? " and more" : "");
  const message = `${digest} has ${problem}. It has: ${shown || "none"}.`;
  throw new PromoteError("unknown_entry", message, {
    hint: "Name one of those, or give a prompt.",
  });
}
