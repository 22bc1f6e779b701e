import { type Installation, readInstallation } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { whoAmI } from "../../core/kube/who-am-i.ts";
import type { Store } from "../../core/store/keys.ts";
import { openStore } from "../cluster/store.ts";

/**
 * What a push needs from a cluster. All of it is asked for at once, so that a distant cluster's
 * round trips overlap, and each part fails only where it is awaited.
 */
export class Session {
  readonly api: KubeApi;
  readonly installation: Promise<Installation>;
  readonly store: Promise<Store>;
  readonly user: Promise<string | undefined>;
  #isOpen = true;

  constructor(options: ClusterOptions & { redisUrl?: string }) {
    this.api = connect(options);
    this.user = whoAmI(this.api);
    this.installation = readInstallation(this.api);
    this.store = this.installation.then((installation) =>
      openStore(this.api, installation, options.redisUrl),
    );
    const lost = () => {
      this.#isOpen = false;
    };
    this.store.then(({ redis }) => redis.once("end", lost), lost);
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  close(): void {
    this.#isOpen = false;
    this.store.then(
      ({ redis }) => redis.disconnect(),
      () => {},
    );
  }
}
