import type { Endpoint } from "../leaf/model-catalogue.ts";
import type { MessagesRequest } from "./request-body.ts";

/** How one kind of provider carries the Messages API. */
export interface Dialect {
  /** Leads Claude Code to the gateway at `url`. */
  variables(url: string, token: string): Record<string, string>;
  /** Gives nothing for a path that is not served. */
  route(url: URL): Route | undefined;
  /** The content type of a streamed answer. */
  streamType: string;
  /** Splits a streamed answer. `mask` is for the provider's errors. */
  frames(answer: AsyncIterable<Buffer>, mask: (text: string) => string): AsyncIterable<Frame>;
}

export interface Route {
  /** The model, if it is the path and not the body that names it. */
  model?: string;
  /** False for counting tokens. */
  isBilled: boolean;
  /** Makes the request to the provider, with its credentials. */
  address(call: Call): Promise<ProviderRequest>;
}

export interface Call {
  id: string;
  endpoint: Endpoint;
  /** The caller's that are passed on, and the installation's. */
  headers: Record<string, string>;
  body: MessagesRequest;
}

export interface ProviderRequest {
  url: URL;
  headers: Record<string, string>;
  body: Buffer;
  /** Credentials in the headers that the catalogue does not know of. */
  secrets?: Record<string, string>;
}

/** A piece of a streamed answer. */
export interface Frame {
  /** What the caller is sent. */
  data: string | Uint8Array;
  /** The JSON of the event that it holds, if any. */
  event?: string;
  /** The provider's message, if the answer breaks off here. */
  error?: string;
}

/** A base URL may have a path of its own, with or without a slash at its end. */
export function under(baseUrl: string, path: string): URL {
  return new URL(baseUrl.replace(/\/+$/, "") + path);
}
