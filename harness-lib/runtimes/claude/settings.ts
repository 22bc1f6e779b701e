import * as z from "zod";
import { type BundleEnv, parseEnv } from "../../../core/bundle/env.ts";
import { PromoteError } from "../../../core/error.ts";
import type { BundleConfig } from "../../leaf/bundle-config.ts";

/** A value of the wrong type is left for Claude Code to report, as it starts. */
const name = z.string().optional().catch(undefined);

const settingsSchema = z.object({
  model: name,
  advisorModel: name,
  fallbackModel: z
    .union([z.string(), z.array(z.string())])
    .optional()
    .catch(undefined),
  agent: name,
  permissions: z.object({ defaultMode: name }).optional().catch(undefined),
});

/** The few of a bundle's settings that the harness has to know, since its flags would override them. */
export interface Settings {
  model?: string;
  agent?: string;
  defaultMode?: string;
  /** Every model that the settings name, for any purpose. */
  models: string[];
  env: BundleEnv;
}

export function settingsOf(config: BundleConfig | undefined): Settings {
  const read = (path?: string) => config?.privateFiles.find((file) => file.path === path)?.data;
  const { local, project, user } = config?.manifest.claude?.settings ?? {};
  // The narrowest scope comes first, and wins.
  const scopes = [local, project, user].map((path) => parse(read(path), path));
  const envFile = read(config?.manifest.env);
  const env = envFile ? parseEnv(envFile) : {};
  const models = [
    ...scopes.flatMap((scope) => [scope.advisorModel, scope.fallbackModel].flat()),
    env.CLAUDE_CODE_SUBAGENT_MODEL,
  ];
  return {
    model: scopes.find((scope) => scope.model)?.model,
    agent: scopes.find((scope) => scope.agent)?.agent,
    defaultMode: scopes.map((scope) => scope.permissions?.defaultMode).find(Boolean),
    models: models.flatMap((model) => model?.split(",") ?? []),
    env,
  };
}

function parse(data: Buffer | undefined, path: string | undefined) {
  try {
    return settingsSchema.parse(data ? JSON.parse(data.toString()) : {});
  } catch {
    throw new PromoteError("settings_rejected", `The bundle's ${path} is not a JSON object.`);
  }
}
