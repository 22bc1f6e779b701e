import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hasReason, messageOf, PromoteError } from "../../core/error.ts";
import type { Installation } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { HarnessClient } from "../../core/leaf/client.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import { ClusterRuns } from "../../workflow/journal/cluster-runs.ts";

/** The client itself waits out an outage for minutes, and a page must not. */
const PATIENCE_MS = 8000;

/** A viewer's page must not fill the API server's audit log with refusals. */
const ASK_AGAIN_MS = 60_000;

interface Session {
  client: HarnessClient;
  runs: ClusterRuns;
}

/** What the page reads of a namespace. A viewer may read `api`, and only a runner the harness. */
export class Cluster {
  readonly api: KubeApi;
  readonly installation: Installation;
  /** The options that take a command to this namespace, whatever the current context is by then. */
  readonly flags: string[];
  #session?: Promise<Session>;

  constructor(api: KubeApi, installation: Installation, kubeconfig?: string) {
    this.api = api;
    this.installation = installation;
    this.flags = [
      ...(kubeconfig ? ["--kubeconfig", resolve(kubeconfig)] : []),
      ...(api.context ? ["--context", api.context] : []),
      ...["-n", api.namespace],
    ];
  }

  harness<T>(ask: (client: HarnessClient) => Promise<T>): Promise<T> {
    return this.#ask(({ client }) => ask(client));
  }

  runs<T>(ask: (runs: ClusterRuns) => Promise<T>): Promise<T> {
    return this.#ask(({ runs }) => ask(runs));
  }

  async #ask<T>(ask: (session: Session) => Promise<T>): Promise<T> {
    this.#session ??= this.#open();
    const session = this.#session;
    const answered = new AbortController();
    try {
      return await Promise.race([session.then(ask), silence(answered.signal)]);
    } catch (error) {
      // The next request reads the token again.
      if (hasReason(error, "bad_token") && this.#session === session) this.#forget(session);
      throw error;
    } finally {
      answered.abort();
    }
  }

  async #open(): Promise<Session> {
    try {
      const client = await openHarness(this.api);
      return { client, runs: new ClusterRuns(client.jobs) };
    } catch (error) {
      const isViewer = hasReason(error, "forbidden");
      const forget = () => {
        this.#session = undefined;
      };
      setTimeout(forget, isViewer ? ASK_AGAIN_MS : 0).unref();
      throw isViewer ? needsRunner(error) : error;
    }
  }

  #forget(session: Promise<Session>): void {
    this.#session = undefined;
    session.then(({ client }) => client.close()).catch(() => {});
  }
}

async function silence(signal: AbortSignal): Promise<never> {
  await sleep(PATIENCE_MS, undefined, { signal });
  throw new PromoteError("harness_unreachable", "The harness does not answer.");
}

function needsRunner(error: unknown): PromoteError {
  const message = "Leaves, runs, schedules and spending need the role promote-runner.";
  return new PromoteError("forbidden", message, { hint: messageOf(error) });
}
