import { createHash } from "node:crypto";
import { once } from "node:events";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { MiB } from "../bundle/limits.ts";
import { digestOf, shortDigest } from "../digest.ts";
import { PromoteError } from "../error.ts";
import { formatBytes } from "../format-bytes.ts";
import { type Access, RegistryClient } from "./client.ts";
import { type Body, bodyOf, type HttpResponse } from "./http.ts";
import { parseJson } from "./json.ts";
import {
  type Descriptor,
  encodeManifest,
  IMAGE_INDEX,
  IMAGE_MANIFEST,
  type OciManifest,
  ociManifestSchema,
} from "./manifest.ts";
import { parseRepository } from "./name.ts";

/** What the distribution spec asks registries and clients to take. */
const MAX_MANIFEST_BYTES = 4 * MiB;
const MAX_PAGES = 20;
const ACCEPT = { accept: `${IMAGE_MANIFEST}, ${IMAGE_INDEX}` };

/** One repository of a registry, by the OCI distribution spec. All that it gives has been hashed. */
export class Repository {
  readonly name: string;
  readonly #client: RegistryClient;

  constructor(name: string, access: Access) {
    const parsed = parseRepository(name);
    this.name = parsed.name;
    this.#client = new RegistryClient(parsed, access);
  }

  /** Asks for the right to write from the first request on. */
  expectWrites(): void {
    this.#client.willWrite = true;
  }

  /** `reference` is a tag or a digest. */
  async getManifest(reference: string): Promise<OciManifest | undefined> {
    const response = await this.#getJson(this.#client.url(`manifests/${reference}`));
    if (this.#isAbsent(response)) return undefined;
    const manifest = this.#parseManifest(response, reference);
    if (reference.includes(":") && manifest.digest !== reference) throw this.#corrupt(reference);
    return manifest;
  }

  /** The digest that a tag names, by the registry's word. Registries do not count this as a pull. */
  async resolve(tag: string): Promise<string | undefined> {
    const url = this.#client.url(`manifests/${tag}`);
    const response = await this.#client.request({ method: "HEAD", url, headers: ACCEPT });
    if (this.#isAbsent(response)) return undefined;
    const digest = response.headers["docker-content-digest"];
    return typeof digest === "string" ? digest : (await this.getManifest(tag))?.digest;
  }

  /** Its blobs must be there. A manifest with a subject is listed among that one's referrers. */
  async putManifest(manifest: OciManifest, reference = manifest.digest): Promise<void> {
    const { headers } = await this.#write("PUT", this.#client.url(`manifests/${reference}`), {
      type: manifest.mediaType,
      body: bodyOf(manifest.bytes),
    });
    const stored = headers["docker-content-digest"] ?? manifest.digest;
    if (stored !== manifest.digest) {
      throw new PromoteError("RegistryRefused", `${this.name} rewrote the manifest that it got.`);
    }
    const { subject } = manifest.content;
    if (subject && !headers["oci-subject"]) await this.#listAsReferrer(manifest, subject.digest);
  }

  async hasBlob(digest: string): Promise<boolean> {
    const url = this.#client.url(`blobs/${digest}`);
    return !this.#isAbsent(await this.#client.request({ method: "HEAD", url }));
  }

  /** `maxBytes` bounds what a descriptor from the registry can make us hold. */
  async getBlob(blob: Descriptor, maxBytes: number): Promise<Buffer> {
    if (blob.size > maxBytes) {
      const message = `The blob ${shortDigest(blob.digest)} in ${this.name} passes ${formatBytes(maxBytes)}.`;
      throw new PromoteError("ArtifactTooLarge", message);
    }
    return buffer(this.streamBlob(blob));
  }

  /** The stream ends only if the blob has its hash and size, so use none of it before that. */
  streamBlob({ digest, size }: Pick<Descriptor, "digest" | "size">): AsyncIterable<Buffer> {
    const pieces = new PassThrough();
    const abandoned = new AbortController();
    pieces.on("close", () => abandoned.abort());
    const hash = createHash("sha256");
    let received = 0;
    const receive = async (piece: Buffer, offset: number) => {
      const unseen = piece.subarray(received - offset);
      hash.update(unseen);
      received += unseen.length;
      if (pieces.write(unseen)) return;
      await once(pieces, "drain", { signal: abandoned.signal }).catch(() => {
        throw new PromoteError(
          "interrupted",
          `Nothing reads the blob ${shortDigest(digest)} any more.`,
        );
      });
    };
    const download = async () => {
      const url = this.#client.url(`blobs/${digest}`);
      const response = await this.#client.request({ method: "GET", url, maxBytes: size, receive });
      if (this.#isAbsent(response)) {
        const message = `${this.name} lacks the blob ${shortDigest(digest)}.`;
        throw new PromoteError("ArtifactMissing", message);
      }
      if (received !== size || `sha256:${hash.digest("hex")}` !== digest)
        throw this.#corrupt(digest);
      pieces.end();
    };
    download().catch((error) => pieces.destroy(error));
    // A reader gets the error, also one that starts late.
    return pieces.on("error", () => {});
  }

  /** Uploads a blob unless the repository has it, and says whether it did. */
  async putBlob(digest: string, data: Buffer | Body): Promise<boolean> {
    this.expectWrites();
    if (await this.hasBlob(digest)) return false;
    const session = await this.#write("POST", this.#client.url("blobs/uploads/"));
    const url = this.#client.locationOf(session);
    // URLSearchParams would encode the rest again, which breaks a signed URL.
    url.search += `${url.search ? "&" : ""}digest=${encodeURIComponent(digest)}`;
    const body = Buffer.isBuffer(data) ? bodyOf(data) : data;
    await this.#write("PUT", url, { type: "application/octet-stream", body });
    return true;
  }

  /** The manifests whose subject is `digest`, such as signatures. The list itself proves nothing. */
  async referrers(digest: string): Promise<Descriptor[]> {
    const found: Descriptor[] = [];
    let url: URL | undefined = this.#client.url(`referrers/${digest}`);
    for (let page = 0; url; page++) {
      if (page === MAX_PAGES) {
        throw new PromoteError("ArtifactTooLarge", `${this.name} lists referrers without end.`);
      }
      const response = await this.#getJson(url);
      // A registry without this API should answer 404, and some answer otherwise.
      if (page === 0 && [400, 404, 405, 406].includes(response.status)) {
        return (await this.getManifest(referrersTag(digest)))?.content.manifests ?? [];
      }
      if (response.status !== 200) throw this.#client.explain(response);
      found.push(...(this.#parseManifest(response, "list of referrers").content.manifests ?? []));
      url = nextPage(response);
    }
    return found;
  }

  close(): void {
    this.#client.close();
  }

  /** Where a registry has no referrers API, clients keep an index under a tag. */
  async #listAsReferrer({ mediaType, digest, bytes, content }: OciManifest, subject: string) {
    const tag = referrersTag(subject);
    const listed = (await this.getManifest(tag))?.content.manifests ?? [];
    if (listed.some((entry) => entry.digest === digest)) return;
    const { artifactType = content.config?.mediaType, annotations } = content;
    const entry = { mediaType, digest, size: bytes.length, artifactType, annotations };
    const index = encodeManifest({ mediaType: IMAGE_INDEX, manifests: [...listed, entry] });
    await this.putManifest(index, tag);
  }

  #getJson(url: URL): Promise<HttpResponse> {
    const maxBytes = MAX_MANIFEST_BYTES;
    return this.#client.request({ method: "GET", url, headers: ACCEPT, maxBytes });
  }

  /** Only the status that the spec names counts: a proxy's login page answers 200 to anything. */
  async #write(method: "POST" | "PUT", url: URL, content?: { type: string; body: Body }) {
    this.expectWrites();
    const headers = content && { "content-type": content.type };
    const response = await this.#client.request({ method, url, headers, body: content?.body });
    if (response.status !== (method === "POST" ? 202 : 201)) throw this.#client.explain(response);
    return response;
  }

  /** Throws unless the answer says either that the thing is there, or that it is not. */
  #isAbsent(response: HttpResponse): boolean {
    const { status } = response;
    // Some registries forbid reading a repository that the first write will create.
    if (status === 404 || (status === 403 && this.#client.willWrite)) return true;
    if (status !== 200) throw this.#client.explain(response);
    return false;
  }

  #parseManifest({ body: bytes, headers }: HttpResponse, what: string): OciManifest {
    const content = parseJson(bytes, ociManifestSchema);
    if (!content) {
      throw new PromoteError("ArtifactInvalid", `${what} in ${this.name} is no OCI manifest.`);
    }
    const mediaType = content.mediaType ?? headers["content-type"] ?? IMAGE_MANIFEST;
    return { digest: digestOf(bytes), mediaType, bytes, content };
  }

  #corrupt(digest: string): PromoteError {
    const message = `What ${this.name} sends as ${shortDigest(digest)} has another hash.`;
    return new PromoteError("ArtifactCorrupt", message);
  }
}

function referrersTag(digest: string): string {
  return digest.replace(":", "-");
}

function nextPage({ headers, url }: HttpResponse): URL | undefined {
  const [, link] = /<([^>]+)>\s*;\s*rel="?next/.exec(String(headers.link)) ?? [];
  return (link && URL.parse(link, url.href)) || undefined;
}
