import * as z from "zod";

/** The kind of work on the bundle's own files in a checkout. Its patch applies to those. */
export const BUNDLE_FILES = "bundle";

/** Changes that an agent made somewhere other than in the files of its checkout. */
export const otherWorkSchema = z.object({
  /** `worktree`, `branch`, `tag`, `ref`, `commit`, `stash`, `submodule`, `repository` or `bundle`. */
  kind: z.string(),
  name: z.string(),
  /** The path of the submodule or clone that `patch` is for. Absent for the checkout's own. */
  repository: z.string().optional(),
  /** The commit that `patch` applies to. Absent if all its files are new, or the bundle's. */
  base: z.string().optional(),
  /** Oldest first. Their changes are in `patch`, with those that were not committed. */
  commits: z.array(z.object({ id: z.string(), message: z.string() })),
  patch: z.string(),
  /** The result's own `patch` has these changes too. */
  inPatch: z.boolean().optional(),
});

export type OtherWork = z.infer<typeof otherWorkSchema>;

/** Such as "branch fix", or "branch fix of vendor/lib". */
export function describeWork(work: Pick<OtherWork, "kind" | "name" | "repository">): string {
  const { kind, name, repository = name } = work;
  if (kind === BUNDLE_FILES) return `the bundle's files in ${name}`;
  return `${kind} ${name}${repository === name ? "" : ` of ${repository}`}`;
}

export function describeBase({ kind, base }: OtherWork): string {
  if (kind === BUNDLE_FILES) return "on top of those that were pushed";
  return base ? `on top of ${base.slice(0, 12)}` : "all new";
}

/** The work that someone who takes only `patch` would miss. */
export function workOutsidePatch(otherWork: OtherWork[] = []): OtherWork[] {
  return otherWork.filter(({ inPatch }) => !inPatch);
}

/** The work as people read it: a heading, the subjects of its commits, and its patch. */
export function formatOtherWork(otherWork: OtherWork[] = []): string {
  const sections = otherWork.map((work) => {
    const heading = work.inPatch
      ? `The patch has the work in ${describeWork(work)}.`
      : `Not in the patch: ${describeWork(work)}, ${describeBase(work)}.`;
    const subjects = work.commits.map(
      ({ id, message }) => `  ${id.slice(0, 12)} ${message.split("\n", 1)[0]}`,
    );
    return [heading, ...subjects, ...(work.inPatch ? [] : [work.patch])].join("\n");
  });
  return sections.join("\n");
}
