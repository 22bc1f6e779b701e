import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { digestOf, hexOf } from "../../core/digest.ts";
import { hasKind, PromoteError } from "../../core/error.ts";
import { lockfileSchema } from "../../core/lockfile.ts";
import { tagOf } from "../../core/oci/artifact.ts";
import { parseJson } from "../../core/oci/json.ts";
import type { Built } from "../build-bundle.ts";
import { cacheDir } from "../cache-file.ts";
import { writeAtomically } from "../lockfile-io.ts";
import { addsPersonalData, confirmPersonalFiles } from "../personal-files.ts";
import { type RegistryOptions, withRepository } from "./open.ts";

/** What this user has agreed to send to a repository. */
const consentSchema = z.object({ isOpen: z.boolean(), lockfile: lockfileSchema });

/**
 * Says who can read personal files in a repository, and goes on only with the user's consent. That
 * is kept on this machine: the lockfile, which names the repository, may be a stranger's.
 */
export async function confirmRegistryReaders(
  built: Built,
  repository: string,
  options: RegistryOptions & { yes?: boolean },
): Promise<void> {
  const { lockfile, locations } = built;
  if (!lockfile.personalFiles) return;
  const name = hexOf(digestOf(JSON.stringify([locations.projectRoot, repository])));
  const path = join(cacheDir(locations, process.env), "consents", name);
  const consent = readConsent(path);
  const isOpen = await isOpenToAll(repository, lockfile.digest, options);
  if (consent && (consent.isOpen || !isOpen) && !addsPersonalData(built, consent.lockfile)) return;

  const wasAsked = await confirmPersonalFiles(built, readersOf(repository, isOpen), !options.yes);
  if (!wasAsked && !options.yes) {
    throw new PromoteError("personal_files_declined", "Nothing was sent: there is nobody to ask.", {
      hint: "Pass --yes to send them to the registry, or --scope project to keep them back.",
    });
  }
  try {
    writeAtomically(path, JSON.stringify({ isOpen, lockfile }));
  } catch {
    // The next push asks again.
  }
}

export function readersOf(repository: string, isOpen: boolean): string {
  return [
    isOpen
      ? `${repository} asks for no login: anyone who can reach it can read them.`
      : `Anyone who may pull from ${repository} can read them. Some registries make a new repository public.`,
    "So can the registry's administrators, and any cluster that fetches the bundle.",
    "They stay there until you delete them in the registry.",
  ].join(" ");
}

/** Whether the registry lets someone without a login look for a bundle. */
export async function isOpenToAll(name: string, digest: string, options: RegistryOptions) {
  const anonymously = { ...options, anonymous: true };
  try {
    await withRepository(name, anonymously, (repository) => repository.resolve(tagOf(digest)));
    return true;
  } catch (error) {
    if (hasKind(error, "access", "service")) return false;
    throw error;
  }
}

function readConsent(path: string) {
  try {
    return parseJson(readFileSync(path), consentSchema);
  } catch {
    return undefined;
  }
}
