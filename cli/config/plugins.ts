import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { reading } from "./collector.ts";
import type { Locations } from "./locations.ts";

const settingsSchema = z.object({ enabledPlugins: z.record(z.string(), z.unknown()).optional() });
const installedSchema = z.object({
  plugins: z.record(
    z.string(),
    z.array(z.object({ installPath: z.string(), projectPath: z.string().optional() })),
  ),
});

/** The installed plugins that the settings turn on. The folders hold many others. */
export function enabledPlugins({
  configDir,
  projectRoot,
}: Locations): { name: string; dir: string }[] {
  const settings = [
    join(configDir, "settings.json"),
    join(projectRoot, ".claude", "settings.json"),
    join(projectRoot, ".claude", "settings.local.json"),
  ].map((path) => readJson(path, settingsSchema)?.enabledPlugins);
  const enabled: Record<string, unknown> = Object.assign({}, ...settings);
  const installed = readJson(join(configDir, "plugins", "installed_plugins.json"), installedSchema);
  return Object.keys(enabled)
    .sort()
    .flatMap((id) => {
      const install = installed?.plugins[id]?.find(
        ({ projectPath }) => (projectPath ?? projectRoot) === projectRoot,
      );
      return enabled[id] && install
        ? [{ name: id.replace(/@.*/, ""), dir: install.installPath }]
        : [];
    });
}

function readJson<T>(path: string, schema: z.ZodType<T>): T | undefined {
  if (!existsSync(path)) return undefined;
  return reading(path, () =>
    schema.parse(JSON.parse(new TextDecoder().decode(readFileSync(path)))),
  );
}
