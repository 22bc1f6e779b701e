import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import type { Duplex } from "node:stream";
import { GZIPPED_TAR_END } from "../bundle/gzip.ts";
import { MiB } from "../bundle/limits.ts";
import { hexOf } from "../digest.ts";
import { PromoteError } from "../error.ts";
import { formatBytes } from "../format-bytes.ts";
import { archiveOfChanges, type GzippedPart, inlineArchiveOf } from "./archive.ts";
import { type Changes, changesFrom } from "./changes.ts";
import { type CallResult, Channel } from "./channel.ts";
import type { Copy } from "./copy.ts";
import { CACHE_ROOT, copyName, digestOfCopy } from "./paths.ts";

interface InstallOptions {
  base?: Copy;
  /** Hashes the result, for a cache that leaves can write. */
  distrustBase?: boolean;
  /** Nothing is written if the copy would take more than this. */
  freeBytes?: number;
}

type CopyToHash = Pick<Copy, "digest" | "fingerprint" | "bytes">;

const BASE_MS = 30_000;
const WORK_PREFIX = ".work-";
const CHECK_FAILED = 3;

/** One pod's cache of bundles, over a shell in the container that writes it. */
export class PodCache {
  readonly #channel: Channel;
  readonly #root: string;
  /** The spare that this shell has linked and checked. No other shell uses it, and this one only once. */
  #spare?: { of: string; name: string };

  constructor(shell: Duplex, root = CACHE_ROOT) {
    this.#channel = new Channel(shell, readFileSync(new URL("cache.sh", import.meta.url), "utf8"));
    this.#root = root;
  }

  get closed(): boolean {
    return this.#channel.closed;
  }

  close(): void {
    this.#channel.close();
  }

  /** The digests that have a directory, and what an interrupted install or removal left. */
  async list(): Promise<{ digests: string[]; leftovers: string[] }> {
    const names = succeeded(await this.#channel.call(["cache_list", this.#root])).split("\n");
    return {
      digests: names.flatMap((name) => digestOfCopy(name) ?? []),
      leftovers: names.filter((name) => /^\.work-[0-9a-f-]{36}(-old)?$/.test(name)),
    };
  }

  /** Hashes every file of a copy in the pod. */
  async isIntact(copy: CopyToHash): Promise<boolean> {
    return (await this.findDamaged([copy])).length === 0;
  }

  /** The same for several. A file that a copy shares with the one before it is hashed only once. */
  async findDamaged<Each extends CopyToHash>(copies: Each[]): Promise<Each[]> {
    const argv = [
      "cache_fingerprints",
      this.#root,
      ...copies.map(({ digest }) => copyName(digest)),
    ];
    const timeoutMs = copies.reduce((sum, copy) => sum + timeFor(copy) - BASE_MS, BASE_MS);
    const { output } = await this.#channel.call(argv, { timeoutMs });
    const lines = output.toString().split("\n");
    return copies.filter(({ fingerprint }, index) => !lines[index]?.startsWith(hexOf(fingerprint)));
  }

  /** The disk space that the cache takes. A file that several copies share counts once. */
  async measure(): Promise<number> {
    const result = await this.#channel.call(["cache_measure", this.#root], { timeoutMs: 120_000 });
    return Number.parseInt(succeeded(result), 10) * 1024;
  }

  /** Puts a copy in place, replacing any that is there. What `base` shares with it is linked, not sent. */
  async install(
    parts: GzippedPart[],
    copy: Copy,
    { base, distrustBase = false, freeBytes = Number.POSITIVE_INFINITY }: InstallOptions = {},
  ): Promise<{ sentBytes: number; diskBytes: number }> {
    const changes = changesFrom(base, copy);
    const { diskBytes } = changes;
    if (diskBytes > freeBytes) {
      const message = `The copy needs ${formatBytes(diskBytes)}, and ${formatBytes(freeBytes)} of the cache are free.`;
      throw new PromoteError("DiskFull", message);
    }
    const spare = this.#takeSpare(base, copy);
    const isSpareTrusted = spare !== undefined && !distrustBase;
    if (base && isSpareTrusted && changes.isSmall) {
      const sentBytes = await this.#patch(spare, base, copy, await inlineArchiveOf(changes, parts));
      if (sentBytes !== undefined) return { sentBytes, diskBytes };
      return this.install(parts, copy, { base, freeBytes });
    }
    const input = [...(await archiveOfChanges(changes, parts)), GZIPPED_TAR_END];
    const argv = [
      ...["cache_install", this.#root, copyName(copy.digest), workName()],
      ...(isSpareTrusted ? scopeOf(changes) : [".", String(copy.files)]),
      base && distrustBase ? hexOf(copy.fingerprint) : "",
      base ? copyName(base.digest) : "",
      spare ?? "",
      ...changes.stale,
    ];
    const result = await this.#channel.call(argv, { input, timeoutMs: timeFor(copy) });
    if (base && result.exitCode === CHECK_FAILED) {
      return this.install(parts, copy, spare ? { base, distrustBase, freeBytes } : { freeBytes });
    }
    succeeded(result);
    return { sentBytes: input.reduce((sum, chunk) => sum + chunk.length, 0), diskBytes };
  }

  /** Gets ready to install a revision that is based on this copy. That install works without it too. */
  async prepare(copy: Copy): Promise<void> {
    const of = copy.digest;
    const name = this.#spare?.of === of ? this.#spare.name : `${copyName(of)}.${randomUUID()}`;
    this.#spare = undefined;
    const argv = ["cache_prepare", this.#root, copyName(of), name, workName(), String(copy.files)];
    const { exitCode } = await this.#channel.call(argv, { timeoutMs: timeFor(copy) });
    if (exitCode === 0) this.#spare = { of, name };
  }

  /** Gives the spare's name if it is one of `base`. One of a copy that is being replaced is suspect. */
  #takeSpare(base: Copy | undefined, copy: Copy): string | undefined {
    const spare = this.#spare;
    if (spare?.of === base?.digest || spare?.of === copy.digest) this.#spare = undefined;
    return spare?.of === base?.digest ? spare?.name : undefined;
  }

  /** Turns the spare into the copy. Gives the bytes sent, or nothing if that could not be done. */
  async #patch(spare: string, base: Copy, copy: Copy, archive: string) {
    const { parts, stale } = changesFrom(base, copy);
    const sent = [...parts.values()].flatMap(({ fresh }) => fresh.map(({ path }) => path));
    const argv = [
      ...["cache_patch", this.#root, copyName(copy.digest), copyName(base.digest), spare],
      ...[archive, sent.join("\n")],
      ...stale.filter((path) => !sent.includes(path)),
    ];
    const { exitCode } = await this.#channel.call(argv, { timeoutMs: timeFor(copy) });
    return exitCode === 0 ? archive.length : undefined;
  }

  remove(digest: string): Promise<void> {
    return this.removeEntry(copyName(digest));
  }

  async removeEntry(name: string): Promise<void> {
    succeeded(await this.#channel.call(["cache_remove", this.#root, name, workName()]));
  }
}

/** The parts that change, as `cache_is_untouched` takes them. */
function scopeOf({ parts }: Changes): string[] {
  const files = [...parts.values()].reduce((sum, { part }) => sum + part.files.length, 0);
  return [[...parts.keys()].join("\n"), String(files)];
}

function workName(): string {
  return WORK_PREFIX + randomUUID();
}

/** Generous, since every pod of a node may be unpacking at once. */
function timeFor(copy: Pick<Copy, "bytes">): number {
  return BASE_MS + Math.floor(copy.bytes / (10 * MiB)) * 10_000;
}

function succeeded({ exitCode, output }: CallResult): string {
  const text = output.toString();
  if (exitCode === 0) return text;
  const full = /^.*(No space left on device|quota exceeded|Wrote only|short write).*$/im.exec(text);
  const line = (full?.[0] ?? text.trim().split("\n")[0] ?? "")
    .replace(/\p{Cc}/gu, "")
    .slice(0, 200);
  if (full) throw new PromoteError("DiskFull", line);
  if (exitCode === 127) throw new PromoteError("NoShell", line);
  const fallback =
    exitCode === CHECK_FAILED ? "The copy failed its check." : `Exit code ${exitCode}.`;
  throw new PromoteError("CacheWriteFailed", line || fallback);
}
