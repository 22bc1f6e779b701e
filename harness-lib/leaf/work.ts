import type { Changes } from "../../core/changes/collect.ts";
import { messageOf } from "../../core/error.ts";
import { maskConversation } from "../files/kept-leaf.ts";
import type { LeafFiles } from "../files/leaf-files.ts";
import { changesSince, type StartingPoint } from "../workspace/patch.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { shorten } from "./recorder.ts";
import type { ReadConversation } from "./runtime.ts";

export interface Keeping {
  /** What a follow-up needs, masked and compressed. */
  kept?: string;
  /** Why there is no `kept`, as the end of a sentence. */
  notKept?: string;
}

/** What a leaf has made so far. It outlives a failure. */
export class Work {
  readonly files: LeafFiles;
  text = "";
  /** Absent without a checkout. */
  start?: StartingPoint;
  changes?: Changes;
  readConversation?: ReadConversation;
  readonly #mask: (text: string) => string;

  constructor(files: LeafFiles, mask: (text: string) => string) {
    this.files = files;
    this.#mask = mask;
  }

  /** Takes the patch and the outputs from the pod. */
  async collect(
    workspace: Workspace,
    beforeLarge?: () => Promise<void> | undefined,
  ): Promise<void> {
    this.changes = this.start && (await changesSince(workspace, this.start));
    await this.files.collectOutputs(workspace, beforeLarge);
  }

  /** Comes after `collect`. It does not throw: a failure costs the leaf only its follow-ups. */
  async keep(workspace: Workspace): Promise<Keeping> {
    const { start, changes, readConversation } = this;
    if (!readConversation) return { notKept: "it had no conversation" };
    if (start && (!changes || changes.incomplete)) return { notKept: "it gave no whole patch" };
    try {
      const conversation = maskConversation(await readConversation(workspace), this.#mask);
      return { kept: await this.files.keep(workspace, conversation, changes) };
    } catch (error) {
      const cause = shorten(this.#mask(messageOf(error)));
      return { notKept: `its conversation and files were not kept (${cause})` };
    }
  }
}
