import { dirname, join } from "node:path";
import * as z from "zod";
import { hasKind, PromoteError } from "../../core/error.ts";
import { lockfileSchema } from "../../core/lockfile.ts";
import { tagOf } from "../../core/oci/artifact.ts";
import type { Built } from "../build-bundle.ts";
import { addsPersonalData, confirmPersonalFiles } from "../personal-files.ts";
import { isWithin, realPathOf } from "../resolve/disk.ts";
import { consentTo } from "./consents.ts";
import { type RegistryOptions, withRepository } from "./open.ts";

/** What this user has agreed to send to a repository. */
const consentSchema = z.object({
  isOpen: z.boolean(),
  lockfile: lockfileSchema,
  places: z.array(z.string()),
});

/** The folders of the user scope whose files travel because their owner put them there. */
const AUTHORED = ["skills", "commands", "agents", "rules", "plugins"];

/** Says who can read personal files in a repository, and goes on only with the user's consent. */
export async function confirmRegistryReaders(
  built: Built,
  repository: string,
  options: RegistryOptions & { yes?: boolean },
): Promise<void> {
  const { lockfile, locations } = built;
  if (!lockfile.personalFiles) return;
  const { given, record } = consentTo("personal files", consentSchema, locations, repository);
  const isOpen = await isOpenToAll(repository, lockfile.digest, options);
  const places = personalPlaces(built);
  const isCovered =
    given &&
    (given.isOpen || !isOpen) &&
    places.every((place) => given.places.includes(place)) &&
    !addsPersonalData(built, given.lockfile);
  if (isCovered) return;

  const wasAsked = await confirmPersonalFiles(built, readersOf(repository, isOpen), !options.yes);
  if (!wasAsked && !options.yes) {
    throw new PromoteError("personal_files_declined", "Nothing was sent: there is nobody to ask.", {
      hint: "Pass --yes to send them to the registry, or --scope project to keep them back.",
    });
  }
  record({ isOpen, lockfile, places });
}

/**
 * Where personal files are read from. A project's lockfile, settings, imports and links can each name
 * any file of this machine, so an earlier yes covers no new place. Memory counts by its folder.
 */
function personalPlaces({ configuration, locations }: Built): string[] {
  const authored = AUTHORED.map((folder) => join(locations.configDir, folder));
  const places = configuration.files
    .filter(({ personal, origin }) => personal && !authored.some((dir) => isWithin(dir, origin)))
    .map(({ path, origin }) => {
      const real = realPathOf(origin);
      return path.startsWith("memory/") ? dirname(real) : real;
    });
  return [...new Set(places)];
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
