import type { PluginPin } from "../../../core/lockfile.ts";
import type { Scope } from "../scopes.ts";
import type { Pins } from "./pins.ts";

export interface PinnedPlugin {
  pin: PluginPin;
  /** What the plugin, or else its marketplace, calls its version. */
  version?: string;
  /** The version that Claude Code has on this machine. */
  installedVersion?: string;
}

/** One that does not load keeps its pin too, or each build would try a newer commit. */
export function pinnedPlugins(scopes: Scope[], pins: Pins | undefined): PinnedPlugin[] {
  return (pins?.plugins ?? []).map(({ pin }) => {
    const version = scopes.find(({ plugin }) => plugin?.id === pin.name)?.plugin?.version;
    return {
      pin,
      version: typeof version === "string" ? version : undefined,
      installedVersion: pins?.installedVersion(pin.name),
    };
  });
}
