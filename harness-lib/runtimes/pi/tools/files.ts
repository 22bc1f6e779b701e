import { isUtf8 } from "node:buffer";
import { posix } from "node:path";
import {
  createEditToolDefinition,
  createReadToolDefinition,
  createWriteToolDefinition,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { MiB } from "../../../../core/bundle/limits.ts";
import { countMasks, MASK } from "../../../workspace/mask.ts";
import type { Workspace } from "../../../workspace/workspace.ts";
import { resolvePathVariables } from "../entry/expand.ts";
import { revealer } from "../instructions.ts";
import type { LeafContext } from "../leaf-context.ts";

const IMAGE_SIGNATURES = {
  png: /^\x89PNG/,
  jpeg: /^\xff\xd8\xff/,
  gif: /^GIF8[79]a/,
  webp: /^RIFF.{4}WEBP/s,
};
/** Providers refuse a request with more than 5 MB of base64 in an image. */
const MAX_IMAGE_BYTES = 3.5 * MiB;

/** Pi's read, write and edit, on the sandbox's files. */
export function fileTools(leaf: LeafContext): ToolDefinition[] {
  const { workspace } = leaf;
  const { cwd } = workspace;
  const writeFile = async (path: string, content: string) => {
    if (content.includes(MASK)) await refuseMaskOverValue(workspace, path, content);
    await workspace.write(path, content);
  };
  // Reading and writing say what is wrong with a path, so asking first would only cost a call.
  const nothing = async () => {};
  const readText = async (path: string) => {
    const data = await workspace.read(path);
    if (isUtf8(data)) return data;
    throw new Error(`${path} is not UTF-8, and an edit would damage it. Use bash.`);
  };
  const tools = [
    readTool(leaf),
    createWriteToolDefinition(cwd, { operations: { writeFile, mkdir: nothing } }),
    createEditToolDefinition(cwd, {
      operations: { readFile: readText, writeFile, access: nothing },
    }),
  ] as ToolDefinition[];
  return tools.map((tool) => ({
    ...tool,
    async execute(id, input, ...rest) {
      const { path } = input as { path: string };
      leaf.denied.checkPath(tool.name === "read" ? "Read" : "Edit", path);
      return tool.execute(id, { ...(input as object), path: workspace.resolve(path) }, ...rest);
    },
  }));
}

/** The model reads masks, and would write them back as if they were the file's text. */
async function refuseMaskOverValue(workspace: Workspace, path: string, content: string) {
  const old = await workspace.read(path).then(String, (error) => {
    if (error.code === "ENOENT") return "";
    throw error;
  });
  const standsForValue = workspace.hasMasked || workspace.secrets.foundIn(old);
  if (!standsForValue || countMasks(content) <= countMasks(old)) return;
  throw new Error(
    `${MASK} stands for a value that is hidden from you, so nothing was written to ${path}. Edit only the text around it.`,
  );
}

function readTool(leaf: LeafContext): ReturnType<typeof createReadToolDefinition> {
  const { workspace } = leaf;
  const reveal = revealer(leaf.instructions, workspace.cwd);
  return {
    ...createReadToolDefinition(workspace.cwd),
    async execute(id, input, ...rest) {
      const data = await workspace.read(input.path);
      const type = imageType(data);
      if (type && data.length > MAX_IMAGE_BYTES)
        throw new Error("The image is over 3.5 MiB. Shrink it first.");
      const shown = type
        ? data
        : Buffer.from(workspace.mask(resolveVariables(leaf, input.path, data.toString())));
      const operations = {
        access: async () => {},
        readFile: async () => shown,
        detectImageMimeType: async () => type,
      };
      const pi = createReadToolDefinition(workspace.cwd, { operations, autoResizeImages: false });
      const result = await pi.execute(id, input, ...rest);
      const revealed = reveal(input.path).map((text) => ({ type: "text" as const, text }));
      return { ...result, content: [...result.content, ...revealed] };
    },
  };
}

/** Reading a SKILL.md is how Pi loads a skill. */
function resolveVariables(leaf: LeafContext, path: string, text: string): string {
  const { config, workspace } = leaf;
  if (posix.basename(path) !== "SKILL.md") return text;
  const skill = config?.manifest.skills.find((each) => {
    const linked = ["~/.claude", ".claude"].map((root) =>
      workspace.resolve(`${root}/${each.path}`),
    );
    return [workspace.locate(each.path), ...linked].includes(path);
  });
  return skill ? resolvePathVariables(text, skill, leaf) : text;
}

function imageType(data: Buffer): string | undefined {
  const start = data.toString("latin1", 0, 12);
  const [type] =
    Object.entries(IMAGE_SIGNATURES).find(([, signature]) => signature.test(start)) ?? [];
  return type && `image/${type}`;
}
