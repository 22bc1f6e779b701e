import { createHash } from "node:crypto";
import type { Plugin } from "rolldown";

const UNUSED = "\0unused";
const ON_DEMAND = "\0on-demand:";

/**
 * client-node's kubeconfig module imports its generated clients and undici, which take most of a
 * second to load and, on Node 20, crash. The CLI makes its requests through core/kube/api.ts.
 * It also imports an OIDC client, whose work core/kube/login/oidc.ts does.
 */
export const kubeConfigOnly: Plugin = {
  name: "kubeconfig-only",
  resolveId: {
    filter: { id: /^(undici|openid-client|rfc4648|\.\/gen\/index\.js)$/ },
    handler: (_, importer) => (importer?.includes("client-node") ? UNUSED : undefined),
  },
  load: { filter: { id: /^\0unused$/ }, handler: () => "module.exports = {}" },
};

/** write-file-atomic loads worker_threads for the thread's id, which in the CLI is always 0. */
export const mainThreadOnly: Plugin = {
  name: "main-thread-only",
  transform: {
    filter: { id: /write-file-atomic[\\/]lib[\\/]index\.js$/ },
    handler: (code) => code.replace("require('worker_threads')", "{ threadId: 0 }"),
  },
};

/** gray-matter's own engines are js-yaml and `eval`. core/claude/frontmatter.ts brings another. */
export const noMatterEngines: Plugin = {
  name: "no-matter-engines",
  load: {
    filter: { id: /gray-matter[\\/]lib[\\/]engines\.js$/ },
    handler: () => "module.exports = {}",
  },
};

/** Writes a hash of all the code, by which the CLI tells its own cached results from another build's. */
export const buildId: Plugin = {
  name: "build-id",
  generateBundle(_, files) {
    const hash = createHash("sha256");
    for (const file of Object.values(files)) if (file.type === "chunk") hash.update(file.code);
    this.emitFile({ type: "asset", fileName: "build-id", source: hash.digest("hex") });
  },
};

/** Few kubeconfigs and few bundles need these, so each is evaluated when it is first used. */
export const onDemand: Plugin = {
  name: "on-demand",
  resolveId: {
    filter: {
      id: /^(socks|socks-proxy-agent|jsonpath-plus|yaml|marked|marked-15|unbash|fflate)$/,
    },
    handler: (name, _, { kind }) => (kind === "import-statement" ? ON_DEMAND + name : undefined),
  },
  load: {
    filter: { id: /^\0on-demand:/ },
    async handler(id) {
      const name = id.slice(ON_DEMAND.length);
      const getters = Object.keys(await import(name))
        .map((key) => JSON.stringify(key))
        .map((key) => `get ${key}() { return require(${JSON.stringify(name)})[${key}] }`);
      return `module.exports = { ${getters.join()} }`;
    },
  },
};

/** With `onDemand`, in the CLI. A push loads these while it waits for the cluster, or not at all. */
export const laterInCli: Plugin = {
  name: "later-in-cli",
  resolveId: {
    filter: { id: /^(ioredis|node:readline(\/promises)?|supports-color)$/ },
    handler(name, _, { kind }) {
      // The package `debug` looks for this in every node_modules above it, to colour its output.
      if (name === "supports-color") return UNUSED;
      return kind === "import-statement" ? ON_DEMAND + name : undefined;
    },
  },
};
