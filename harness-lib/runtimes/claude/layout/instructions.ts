import { discover } from "../../../workspace/instructions/discover.ts";
import type { InstructionFile } from "../../../workspace/instructions/gather.ts";
import { SCOPES, STAND_IN } from "./site.ts";
import type { LeafTree } from "./tree.ts";

/** An import may name one of these. In its place, it would be configuration and not only text. */
const CONFIGURATION = new RegExp(
  [
    String.raw`^home/\.(?!claude/)`,
    String.raw`/\.(mcp\.json|git)(/|$)`,
    String.raw`/\.claude/(skills|commands|agents|agent-memory[^/]*|output-styles|workflows|plugins)/`,
    String.raw`/\.claude/[^/]*\.json$`,
  ].join("|"),
  "i",
);

/**
 * Puts each instruction file where it was on the laptop, for Claude Code to find. One that it would
 * not find there, such as the target of an absolute import, becomes a rule. Gives whether a file of
 * the project's imports from the home, which Claude Code does only with approval.
 */
export function placeInstructions(files: InstructionFile[], tree: LeafTree): boolean {
  const placeable = files.filter(({ place }) => !CONFIGURATION.test(place));
  const all = new Map(placeable.map(({ place, data }) => [place, data]));
  const { loaded } = discover(all);
  // Of a monorepo's package, the files that always load lie in what is now a subfolder.
  const isFound = ({ place, paths }: InstructionFile) =>
    loaded.has(place) && (paths !== undefined || loaded.get(place)?.paths === undefined);
  const ofProject = (place: string) => place.startsWith(`${STAND_IN}/`);
  const firstOfProject = files.findIndex(({ place }) => ofProject(place));

  // Rules load in the order in which their folder lists them, so those whose order counts share a file.
  const rules = new Map<string, string[]>();
  for (const [index, file] of files.entries()) {
    if (isFound(file)) {
      tree.write(file.place, file.data);
      continue;
    }
    const target = ruleFor(file, index, firstOfProject);
    rules.set(target, [...(rules.get(target) ?? []), asRule(file)]);
  }
  for (const [target, texts] of rules) tree.write(target, texts.join("\n\n"));

  const { wanted } = discover(new Map([...all].filter(([place]) => ofProject(place))));
  return wanted.some(({ place }) => all.has(place));
}

/** The leaf's directory is above the checkout, so its rules load between the user's and the project's. */
function ruleFor({ place, paths }: InstructionFile, index: number, firstOfProject: number): string {
  if (paths) return `${SCOPES.project}/rules/promoted-${index}.md`;
  if (firstOfProject !== -1 && index >= firstOfProject)
    return `${SCOPES.project}/rules/promoted.md`;
  return `${place.startsWith("home/") ? SCOPES.user : ".claude"}/rules/promoted.md`;
}

function asRule({ data, bodyOffset, paths }: InstructionFile): string {
  const head = paths ? `---\npaths: ${JSON.stringify(paths)}\n---\n` : "";
  return head + data.toString("utf8", bodyOffset);
}
