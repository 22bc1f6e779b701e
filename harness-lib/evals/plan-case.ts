import { ENV_PATH, envFile, parseEnv } from "../../core/bundle/env.ts";
import { findEntry } from "../../core/bundle/manifest.ts";
import type { BundleFile } from "../../core/bundle/tar.ts";
import { PromoteError } from "../../core/error.ts";
import type { EvalCase } from "../../core/evals/case.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import type { BundleConfig } from "../leaf/bundle-config.ts";
import type { Judge, Runtime, TurnRequest } from "../leaf/runtime.ts";
import { loadCase } from "./load-case.ts";
import { runCase } from "./run-case.ts";

const APPENDED_PATH = "prompt/append-case.md";
/** What a leaf has beyond its case's own limit, for the scaffold and the judges. */
const EXTRA_SECONDS = 600;

export interface CaseSources {
  /** Defaults to the runtime's own. */
  judge?: Judge;
  /** The bundle that has the case, where that is not the one under test. */
  cases?: BundleConfig;
}

const NO_JUDGE: Judge = {
  ask: () => Promise.reject(new PromoteError("model_not_configured", "There is no judge.")),
};

/** Plans the leaf that a case describes, with its graders after it. */
export async function planCase(
  name: string,
  given: LeafEnvelope,
  bundle: BundleConfig,
  runtime: Runtime,
  { judge = runtime.judge ?? NO_JUDGE, cases = bundle }: CaseSources,
) {
  const evalCase = await loadCase(cases, name);
  const { maxTurns, timeoutSeconds, allowedTools } = evalCase;
  const config = await withCaseSettings(bundle, evalCase);
  const { entry, ...opening } = await openingOf(evalCase.prompt, config);
  const envelope = {
    ...given,
    ...opening,
    model: given.model ?? evalCase.model,
    maxTurns,
    timeoutSeconds: timeoutSeconds + EXTRA_SECONDS,
  };
  const request: TurnRequest = { envelope, config, entry, allowedTools };
  const turn = runtime.plan(request);
  return { ...request, runtime, turn: runCase(evalCase, turn, judge) };
}

/** As in Claude Code, a prompt that starts with the name of a command or skill runs that. */
async function openingOf(prompt: string, config: BundleConfig) {
  const [, name, typed] = /^(\/\S+)\s*(.*)$/s.exec(prompt) ?? [];
  const definition = name && findEntry(config.manifest, name);
  if (!definition) return { prompt };
  return { entry: { definition, body: await config.text(definition) }, arguments: typed };
}

/** The bundle as if it held the case's variables and system prompt, which every runtime then honours. */
async function withCaseSettings(
  config: BundleConfig,
  { variables, appendSystemPrompt }: EvalCase,
): Promise<BundleConfig> {
  const manifest = { ...config.manifest };
  const added: BundleFile[] = [];
  if (Object.keys(variables).length > 0) {
    const own = manifest.env && parseEnv(Buffer.from(await config.text({ path: manifest.env })));
    added.push(envFile({ ...own, ...variables }));
    manifest.env = ENV_PATH;
  }
  if (appendSystemPrompt) {
    added.push({ path: APPENDED_PATH, data: Buffer.from(appendSystemPrompt), executable: false });
    manifest.appendSystemPrompt = [...manifest.appendSystemPrompt, APPENDED_PATH];
  }
  const addedAt = (path: string) => added.find((file) => file.path === path);
  return {
    ...config,
    manifest,
    privateFiles: [...config.privateFiles.filter(({ path }) => !addedAt(path)), ...added],
    text: async (file) => addedAt(file.path)?.data.toString() ?? config.text(file),
  };
}
