import type { PluginPin } from "../../core/lockfile.ts";
import type { Built } from "../build-bundle.ts";
import { describePin } from "../resolve/pins/pins.ts";

/** The summary's row for pinned plugins: what travels, and whether that is new or not what is installed. */
export function pinRows({ configuration, previousLockfile }: Built): string[][] {
  const lines = configuration.pinned.map(({ pin, version, installedVersion }) => {
    const before = previousLockfile?.plugins?.find(({ name }) => name === pin.name);
    const hasMoved = before && describePin(before) !== describePin(pin);
    // Without a version of its own, Claude Code names a plugin's by its commit.
    const isInstalled = version
      ? installedVersion === version
      : installedVersion?.startsWith(commitOf(pin));
    const notes = [
      !before && "newly pinned",
      hasMoved && `was at ${commitOf(before)}`,
      installedVersion && !isInstalled && `your Claude Code has ${installedVersion}`,
    ].filter(Boolean);
    const line = [pin.name, version, "at", commitOf(pin)].filter(Boolean).join(" ");
    return notes.length > 0 ? `${line} (${notes.join("; ")})` : line;
  });
  return lines.length > 0 ? [["pinned", lines.join("\n")]] : [];
}

function commitOf({ repository, marketplace }: PluginPin): string {
  return (repository ?? marketplace)?.commit.slice(0, 12) ?? "";
}
