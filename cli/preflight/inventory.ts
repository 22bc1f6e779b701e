import { PromoteError } from "../../core/error.ts";
import shipped from "../../images/sandbox.inventory.json" with { type: "json" };
import { readText } from "../resolve/disk.ts";

/** The programs of the chart's sandbox image, or of the image that `file` describes. */
export function readInventory(file?: string): Set<string> {
  if (file === undefined) return new Set(shipped.binaries);
  const names = readText(file).replace(/#.*/g, "").split(/\s+/).filter(Boolean);
  if (names.length === 0 || names.some((name) => /[\0"{]/.test(name))) {
    throw new PromoteError("usage", `${file} is not a list of programs.`, {
      hint: "Give --inventory a UTF-8 text file with one program's name or path on each line.",
    });
  }
  return new Set(names.map((name) => name.slice(name.lastIndexOf("/") + 1)));
}
