import { isUtf8 } from "node:buffer";
import {
  createEditToolDefinition,
  createReadToolDefinition,
  createWriteToolDefinition,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { refuseMaskInFile } from "../../../workspace/copied-mask.ts";
import { imageType } from "../../../workspace/image-type.ts";
import type { Conversation } from "../conversation.ts";
import { resolvePathVariables } from "../entry/expand.ts";
import type { LeafContext } from "../leaf-context.ts";
import { showImage } from "./images.ts";
import { afterReading, skillAt } from "./reading.ts";

/** As git does, take a file for binary if it has a NUL this early. */
const SNIFFED_BYTES = 8000;

/** Pi's read, write and edit, on the sandbox's files. */
export function fileTools(leaf: LeafContext, conversation: Conversation): ToolDefinition[] {
  const { workspace } = leaf;
  const { cwd } = workspace;
  const writeFile = async (path: string, content: string) => {
    await refuseMaskInFile(workspace, path, content);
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
      const path = workspace.resolve((input as { path: string }).path);
      const reads = tool.name === "read";
      leaf.denied.checkPath(reads ? "Read" : "Edit", path);
      const result = await tool.execute(id, { ...(input as object), path }, ...rest);
      const notes = reads ? afterReading(leaf, conversation, path) : conversation.reveal(path);
      return withNotes(result, notes);
    },
  }));
}

function readTool(leaf: LeafContext): ReturnType<typeof createReadToolDefinition> {
  const { workspace } = leaf;
  return {
    ...createReadToolDefinition(workspace.cwd),
    description:
      "Reads a text file, or shows a PNG, JPEG, GIF or WebP image. Gives at most 2,000 lines or 50 KB of a text. Use offset and limit for the rest.",
    async execute(id, input, ...rest) {
      const { path } = input;
      const data = await workspace.read(path);
      const type = imageType(data);
      if (type) return { content: await showImage(path, data, type), details: undefined };
      refuseBinary(path, data);
      const skill = skillAt(leaf, path);
      const text = skill ? resolvePathVariables(data.toString(), skill, leaf) : data.toString();
      const shown = Buffer.from(workspace.mask(text));
      const operations = { access: async () => {}, readFile: async () => shown };
      const pi = createReadToolDefinition(workspace.cwd, { operations });
      const notes = isUtf8(data)
        ? []
        : ["[This file is not UTF-8. \ufffd stands for other bytes.]"];
      return withNotes(await pi.execute(id, input, ...rest), notes);
    },
  };
}

function refuseBinary(path: string, data: Buffer): void {
  const start = data.toString("latin1", 0, SNIFFED_BYTES);
  if (!start.includes("\0") && !start.startsWith("%PDF-")) return;
  throw new Error(
    `${path} is binary, or text in UTF-16, and cannot be shown. Use bash to convert or inspect it.`,
  );
}

function withNotes<Result extends { content: object[] }>(result: Result, notes: string[]): Result {
  const added = notes.map((text) => ({ type: "text", text }));
  return { ...result, content: [...result.content, ...added] };
}
