/** What can change something, or reach out of the pod. Each group is allowed as one. */
const GUARDED = [
  ["Bash", "Monitor"],
  ["Write", "Edit", "NotebookEdit"],
  ["WebFetch"],
  ["WebSearch"],
];

/** Those of Claude Code's own tools that a case goes without, because it does not list them. */
export function withheldTools(allowedTools: string[]): string[] {
  return GUARDED.filter((group) => !group.some((tool) => allowedTools.includes(tool))).flat();
}

/** A case may list the tool, its server as `mcp__SERVER`, or the start of its name and `*`. */
export function allowsMcpTool(allowedTools: string[], tool: string): boolean {
  return allowedTools.some((listed) =>
    listed.endsWith("*")
      ? tool.startsWith(listed.slice(0, -1))
      : `${tool}__`.startsWith(`${listed}__`),
  );
}

const COMMON = [...GUARDED.flat(), "Read", "Glob", "Grep", "Skill", "Agent"];

/** Says why no call can have this name, if none can. A grader that forbids it would always pass. */
export function toolNameProblem(name: string): string | undefined {
  const meant =
    name === "Task" ? "Agent" : COMMON.find((tool) => tool.toLowerCase() === name.toLowerCase());
  if (meant) return meant === name ? undefined : `must be written ${meant}`;
  const isName = /^([A-Z]\w*|mcp__[\w-]*)$/.test(name);
  return isName ? undefined : "must be only a tool's name, such as Bash or mcp__SERVER__TOOL";
}
