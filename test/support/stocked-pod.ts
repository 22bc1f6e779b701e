import { readdirSync } from "node:fs";
import { dirname } from "node:path";
import { checkOut } from "../../harness-lib/workspace/checkout.ts";
import { Stock } from "../../harness-lib/workspace/stock.ts";
import { Workspace } from "../../harness-lib/workspace/workspace.ts";
import { localSandboxes } from "./local-leaf.ts";
import { shellIn } from "./repository.ts";

/** The leaves of one pod, on this machine, and the harness's record of its stock. Nothing is swept. */
export function stockedPod({ tools = process.env.PATH, env = {}, ...facts } = {}) {
  // BusyBox has no git.
  const plain = localSandboxes({ PATH: `${tools}:${process.env.PATH}`, ...env });
  const { shell, dir } = plain();
  const root = dirname(dir);
  let stock = new Stock(undefined);
  let restockedFor: string | undefined;
  const assign = async (purpose) => {
    stock = new Stock(stock.serialize(), purpose, { ...facts, restockedFor });
    restockedFor = undefined;
    return stock;
  };
  const sandboxes = (bundleDir?: string) => ({ ...plain(bundleDir), assign });
  return {
    root,
    sandboxes,
    /** The paths of the entries of one kind. */
    kept: (kind = "mirror") =>
      readdirSync(root)
        .filter((name) => name.startsWith(`.${kind}-`) && !name.endsWith(".lock"))
        .map((name) => `${root}/${name}`),
    /** How many entries a sweep would leave. */
    async countIntact() {
      const { output } = await shell.call(["stock_except_intact", root, ...stock.entries]);
      return String(output).split("\n").length - 1;
    },
    async buildSpare() {
      const [mirror, fingerprint] = stock.nextSpare;
      await shell.call(["mkdir", `${root}/.spare`]);
      await shell.call(["spare_build", `${root}/.spare`, `${root}/${mirror}`, fingerprint]);
      restockedFor = stock.latest;
    },
    /** Gives a shell in the checkout. */
    async checkOut({ repoUrl }, ref?: string) {
      const workspace = new Workspace(sandboxes(), { stop: new AbortController() });
      const stock = await workspace.takeStock({ owner: "bundle", repoUrl });
      await workspace.create([]);
      await checkOut(workspace, { repoUrl, ref }, stock);
      return shellIn(workspace.cwd, "leaf");
    },
  };
}
