import { createInterface } from "node:readline/promises";
import { ENV_PATH } from "../core/bundle/env.ts";
import { PromoteError } from "../core/error.ts";
import type { Lockfile } from "../core/lockfile.ts";
import { ANNOTATIONS } from "../core/resource/names.ts";
import type { PromotedBundle } from "../core/resource/schema.ts";
import type { Built } from "./build-bundle.ts";
import { count, printable, table } from "./output/style.ts";
import { displayPath } from "./resolve/locations.ts";

/** These options can name any file of this machine. It then travels under a path that starts so. */
const PATHS_OF_OPTION = {
  memoryDir: "memory/",
  systemPrompt: "prompt/system.md",
  appendSystemPrompt: "prompt/append-",
};
type PathOption = keyof typeof PATHS_OF_OPTION;

/** A team often shares one kubeconfig, so the user scope's place is part of who someone is. */
export function personalIdentity(
  { locations }: Pick<Built, "locations">,
  pushedBy = "unknown",
): string {
  return `${pushedBy} (${locations.configDir})`;
}

/** Whose personal files a resource holds, as far as a push has recorded it. */
export function ownerOf(existing: PromotedBundle | undefined): string | undefined {
  const owner = existing?.metadata.annotations?.[ANNOTATIONS.personalFilesOf];
  return existing?.spec.lockfile?.personalFiles ? owner : undefined;
}

export function refuseReplacing(
  existing: PromotedBundle | undefined,
  built: Pick<Built, "bundle">,
  me: string,
): void {
  const owner = ownerOf(existing);
  if (!existing || !owner || owner === me || existing.spec.digest === built.bundle.digest) return;
  throw new PromoteError(
    "personal_files_of_another",
    `${existing.metadata.name} holds the personal files of ${owner}, and you are ${me}.`,
  );
}

/**
 * Whether personal data travels that its owner did not choose by writing it, and that was not in
 * the bundle before: a file that some skill or an option of the lockfile names, a variable, another
 * agent's memory, a hook or a server.
 */
export function addsPersonalData({ configuration, lockfile }: Built, before?: Lockfile): boolean {
  const known = new Set(before?.components?.map(({ name }) => name));
  if (
    configuration.personalComponents.some(
      (name) => /^(hooks|mcp|options)\//.test(name) && !known.has(name),
    )
  )
    return true;
  const ownerOfNote = (path: string) => path.split("/", 1)[0];
  const agents = new Set(before?.agentMemory?.map(ownerOfNote));
  const named = new Set(before?.namedFiles);
  const added = new Set([
    ...(lockfile.namedFiles ?? [])
      .filter((path) => !named.has(path))
      .map((path) => `context/${path}`),
    ...(lockfile.agentMemory ?? [])
      .filter((path) => !agents.has(ownerOfNote(path)))
      .map((path) => `context/agent-memory/${path}`),
    ...(lockfile.env?.some((name) => !before?.env?.includes(name)) ? [ENV_PATH] : []),
  ]);
  const redirected = Object.entries(PATHS_OF_OPTION).flatMap(([option, start]) => {
    const [now, then] = [lockfile, before].map((each) => each?.options[option as PathOption]);
    return String(now) === String(then) ? [] : [start];
  });
  const isNew = (path: string) =>
    added.has(path) || redirected.some((start) => path.startsWith(start));
  return configuration.files.some(({ path, personal }) => personal && isNew(path));
}

export async function announcePersonalFiles(built: Built, namespace: string, mayAsk: boolean) {
  await confirmPersonalFiles(built, readersOfNamespace(namespace), mayAsk);
}

export function readersOfNamespace(namespace: string): string {
  return `Anyone who may push to the namespace "${namespace}", its administrators, and every leaf of this bundle can read them.`;
}

/** Says which personal files are about to travel and who can read them. Gives whether it asked. */
export async function confirmPersonalFiles(built: Built, readers: string, mayAsk: boolean) {
  const total = count(built.lockfile.personalFiles ?? 0, "personal file");
  const rows = table(personalRows(built));
  process.stderr.write(`This push sends ${total}:\n${rows}\n${printable(readers)}\n`);
  return mayAsk && (await askToSend());
}

/** On a terminal it asks, and throws unless the answer is yes. Gives whether it asked. */
export async function askToSend(): Promise<boolean> {
  const { stdin, stderr } = process;
  if (!stdin.isTTY || !stderr.isTTY) return false;
  const terminal = createInterface({ input: stdin, output: stderr });
  const closed = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const answer = await Promise.race([
    terminal.question("Send them? [y/N] ").catch(() => ""),
    closed,
  ]);
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) {
    throw new PromoteError("personal_files_declined", "Nothing was sent.");
  }
  return true;
}

function personalRows({ configuration, bundle, locations, lockfile }: Built): string[][] {
  const personal = new Map(
    configuration.files.filter((file) => file.personal).map((file) => [file.path, file]),
  );
  const { skills, commands, agents, memory, context, namedFiles, env, claude } = bundle.manifest;
  const named = (list: typeof skills) =>
    list.filter(({ path }) => personal.has(path)).map(({ name }) => name);
  const places = (isWanted: (path: string) => boolean) =>
    [...personal.values()]
      .filter(({ path }) => isWanted(path))
      .map(({ origin }) => displayPath(locations, origin));
  const instructions = new Set(context.map(({ path }) => path));
  const namedOnly = new Set(namedFiles?.filter((path) => !instructions.has(path)));
  const listedByName = new Set([env, claude?.mcpServers, ...Object.values(claude?.settings ?? {})]);
  const components = (pattern: RegExp) =>
    configuration.personalComponents.filter((name) => pattern.test(name));
  const groups = {
    memory: memory.filter((path) => personal.has(path)).map((path) => path.slice("memory/".length)),
    "agent memory": places((path) => path.startsWith("context/agent-memory/")),
    instructions: places(
      (path) => instructions.has(path) || (path.startsWith("prompt/") && !listedByName.has(path)),
    ),
    "named files": places((path) => namedOnly.has(path)),
    variables: env && personal.has(env) ? (lockfile.env ?? []) : [],
    hooks: components(/^hooks\//),
    servers: components(/^(mcp|lsp)\//),
    settings: components(/^(settings|options)\//),
    scripts: places((path) => path.startsWith("files/")),
    plugins: components(/^plugins\//),
    skills: named(skills),
    commands: named(commands),
    agents: named(agents),
  };
  return rowsOfGroups(groups);
}

/** An indented row for each group that has any names. */
export function rowsOfGroups(groups: Record<string, string[]>): string[][] {
  return Object.entries(groups).flatMap(([label, names]) =>
    names.length > 0 ? [["", label, wrapped(names)]] : [],
  );
}

/** Every name, on as many lines as it takes. */
function wrapped(names: string[]): string {
  return names
    .join(", ")
    .replace(/(.{1,80})(?:, |$)/g, "$1\n")
    .trimEnd();
}
