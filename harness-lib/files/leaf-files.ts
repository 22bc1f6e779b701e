import type { Changes } from "../../core/changes/collect.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import { foldersAbove, nameSome } from "../../core/leaf/files.ts";
import { describeWork, workOutsidePatch } from "../../core/leaf/other-work.ts";
import { applyPatches } from "../workspace/apply.ts";
import { checkOut } from "../workspace/checkout.ts";
import { MASK } from "../workspace/mask.ts";
import type { Products, StartingPoint } from "../workspace/patch.ts";
import { setUp } from "../workspace/setup.ts";
import type { Stock } from "../workspace/stock.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Entry } from "./archive.ts";
import { type KeptLeaf, MAX_KEPT_BYTES, packKept, unpackKept } from "./kept-leaf.ts";
import { collectOutputs, type Outputs } from "./outputs.ts";
import { placeFiles } from "./place.ts";
import { readEverything, readFiles, sizesOf } from "./pod.ts";

/** What a leaf's working directory starts with, and what is taken from it besides the patch. */
export class LeafFiles {
  /** The leaf that this one continues. */
  earlier?: KeptLeaf;
  outputs?: Outputs;
  readonly #envelope: LeafEnvelope;
  readonly #notify: (message: string) => void;
  #inputs: Entry[] = [];
  /** Set once a set-up has run. */
  #products?: Products;

  constructor(envelope: LeafEnvelope, notify: (message: string) => void) {
    this.#envelope = envelope;
    this.#notify = notify;
  }

  /** Fills the working directory, and gives where its checkout starts. `earlier` is from `keep`. */
  async fill(workspace: Workspace, stock: Stock, earlier?: string) {
    if (earlier) await this.#recall(workspace, earlier);
    const start = await this.#checkOut(workspace, stock);
    const { inputs = [] } = this.#envelope;
    this.#inputs = await placeFiles(workspace, inputs, this.earlier, { inCheckout: !!start });
    return start && { ...start, inputs: this.#inputPaths };
  }

  /** For the system prompt. */
  get notes(): string[] {
    const { outputs = [], repoUrl } = this.#envelope;
    const leftOut = this.earlier?.leftOut ?? [];
    const quoted = (names: string[]) => names.map((name) => JSON.stringify(name));
    const products = this.#products?.files ?? [];
    return [
      this.#products && "A set-up command has already prepared your checkout.",
      // A stranger's code may have chosen their names.
      products.length > 0 &&
        "What it made is listed in .git/info/exclude, and your changes to that are not returned.",
      this.#inputs.length > 0 &&
        `The user has put these files in your working directory: ${nameSome(quoted(this.#inputPaths))}.`,
      outputs.length > 0 &&
        `When you finish, the files in your working directory that match these paths are returned to the user, and each must match at least one: ${quoted(outputs).join(", ")}.`,
      this.earlier &&
        `This conversation goes on in a new sandbox. Nothing that you started still runs, and only your working directory was kept.${repoUrl ? " Your earlier changes are there, uncommitted, but files that git ignores may be gone." : ""}`,
      leftOut.length > 0 && `These were not kept: ${nameSome(leftOut)}.`,
    ].filter((note) => typeof note === "string");
  }

  /** `beforeLarge` is awaited before large outputs are read. */
  async collectOutputs(
    workspace: Workspace,
    beforeLarge?: () => Promise<void> | undefined,
  ): Promise<void> {
    const { outputs = [] } = this.#envelope;
    if (outputs.length > 0) this.outputs = await collectOutputs(workspace, outputs, beforeLarge);
  }

  /** Gives what a follow-up needs, as it is stored. `conversation` must be masked. */
  async keep(workspace: Workspace, conversation: unknown[], changes?: Changes): Promise<string> {
    const { secrets } = workspace;
    const leftOut = workOutsidePatch(changes?.otherWork).map(describeWork);
    const files = (await this.#filesToKeep(workspace)).filter(({ path, data, target = "" }) => {
      const variable = secrets.foundIn(`${path}\n${target}`) ?? secrets.foundInBytes(data);
      if (variable) leftOut.push(`${secrets.mask(path)} (it held the value of ${variable})`);
      return !variable;
    });
    return packKept({
      dir: workspace.dir,
      conversation,
      startPatches: this.#startPatches,
      patch: changes?.patch,
      files,
      inputs: this.#inputPaths,
      leftOut,
    });
  }

  get #inputPaths(): string[] {
    return this.#inputs.map(({ path }) => path);
  }

  get #startPatches(): string[] {
    return this.earlier?.startPatches ?? this.#envelope.startPatches ?? [];
  }

  async #recall(workspace: Workspace, packed: string): Promise<void> {
    this.earlier = await unpackKept(packed, workspace.dir);
    const { conversation, leftOut } = this.earlier;
    workspace.hasMasked ||= JSON.stringify(conversation).includes(MASK);
    if (leftOut.length > 0) this.#notify(`Not kept from the earlier leaf: ${nameSome(leftOut)}.`);
  }

  /** The earlier patch comes after the starting point, so that this leaf's patch includes it. */
  async #checkOut(workspace: Workspace, stock: Stock): Promise<StartingPoint | undefined> {
    const { repoUrl, ref, applyPatches: isMerge } = this.#envelope;
    if (!repoUrl) return undefined;
    const { commit, isDefault } = await checkOut(workspace, { repoUrl, ref }, stock);
    const patches = this.#startPatches;
    const tree = patches.length > 0 ? await applyPatches(workspace, patches) : undefined;
    if (this.earlier?.patch) await applyPatches(workspace, [this.earlier.patch]);
    if (isMerge) return { commit, tree };
    const isTrusted = isDefault && !tree && !this.earlier?.patch;
    this.#products = await setUp(workspace, { repoUrl, isTrusted, stock, notify: this.#notify });
    return { commit, tree, products: this.#products };
  }

  async #filesToKeep(workspace: Workspace): Promise<Entry[]> {
    if (!this.#envelope.repoUrl)
      return withoutStrays(await readEverything(workspace, MAX_KEPT_BYTES));
    const given = [...(this.earlier?.files ?? []), ...this.#inputs, ...(this.outputs?.files ?? [])];
    const present = await sizesOf(workspace, [...new Set(given.map(({ path }) => path))]);
    const files = await readFiles(workspace, [...present.keys()], MAX_KEPT_BYTES);
    this.#tellOfChangedInputs(files);
    return files;
  }

  /** In a checkout, a caller may expect every change in the patch. */
  #tellOfChangedInputs(files: Entry[]): void {
    const now = new Map(files.map(({ path, data }) => [path, data]));
    for (const { path } of this.outputs?.files ?? []) now.delete(path);
    const changed = this.#inputs.filter(({ path, data }) => now.get(path)?.equals(data) === false);
    if (changed.length === 0) return;
    const names = nameSome(changed.map(({ path }) => path));
    this.#notify(`The leaf changed inputs, which come back only as outputs: ${names}.`);
  }
}

/** A leaf can forge its pod's answer. This keeps only what lies in real folders of the archive itself. */
function withoutStrays(entries: Entry[]): Entry[] {
  const folders = new Set(entries.flatMap(({ path, type }) => (type === "Directory" ? path : [])));
  return entries.filter(
    ({ path }) =>
      !path.split("/").some((segment) => ["", ".", ".."].includes(segment)) &&
      foldersAbove(path).every((folder) => folders.has(folder)),
  );
}
