import { readFileSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import type { Cluster, Context, User } from "@kubernetes/client-node";
import { newClusters, newContexts, newUsers } from "@kubernetes/client-node/dist/config_types.js";
import { CORE_SCHEMA, loadAll, mergeTag } from "js-yaml";
import * as z from "zod";
import { messageOf, PromoteError } from "../error.ts";

/** client-node's cluster, with the fields that it drops. */
export interface KubeCluster extends Cluster {
  /** What a credential plugin with `provideClusterInfo` is told as `config`. */
  pluginConfig?: unknown;
  /** From HTTPS_PROXY or HTTP_PROXY. `proxyUrl` goes first. */
  environmentProxy?: string;
}

/** client-node's user, with the fields that it drops. */
export interface KubeUser extends User {
  /** The kubeconfig that defines it. */
  file?: string;
  tokenFile?: string;
  impersonateUid?: string;
  impersonateGroups?: string[];
  impersonateExtra?: Record<string, string[]>;
}

export interface ConfigFile {
  clusters: KubeCluster[];
  users: KubeUser[];
  contexts: Context[];
  currentContext?: string;
}

const PLUGIN_EXTENSION = "client.authentication.k8s.io/exec";

const text = z.string().nullish();
/** kubectl reads YAML 1.1, in which `yes` and `off` are booleans. */
export const flag = z.union([z.boolean(), z.stringbool()]).nullish();
const texts = z.array(z.string());
const clusterSchema = z.looseObject({
  server: text,
  "certificate-authority": text,
  "proxy-url": text,
  "insecure-skip-tls-verify": flag,
  extensions: z.array(z.object({ name: text, extension: z.unknown().optional() })).nullish(),
});
const userSchema = z.looseObject({
  token: text,
  tokenFile: text,
  "client-certificate": text,
  "client-key": text,
  as: text,
  "as-uid": text,
  "as-groups": texts.nullish(),
  "as-user-extra": z.record(z.string(), texts).nullish(),
  exec: z.looseObject({ command: text }).nullish(),
});
const contextSchema = z.object({ cluster: text, user: text, namespace: text });
const fileSchema = z.object({
  clusters: z.array(z.object({ name: text, cluster: clusterSchema.nullish() })).nullish(),
  users: z.array(z.object({ name: text, user: userSchema.nullish() })).nullish(),
  contexts: z.array(z.object({ name: text, context: contextSchema.nullish() })).nullish(),
  "current-context": text,
});

/** Reads one kubeconfig. An entry that is incomplete is left out, since another may be in use. */
export function readConfigFile(path: string): ConfigFile {
  const content = parse(path);
  const beside = (file?: string | null) => (file ? resolve(dirname(path), file) : undefined);
  const filter = { onInvalidEntry: "filter" } as const;

  const clusters = (content.clusters ?? []).flatMap((entry) =>
    newClusters([entry], filter).map((cluster) => ({
      ...cluster,
      // Without a scheme, kubectl speaks plain HTTP.
      server: cluster.server.includes("://") ? cluster.server : `http://${cluster.server}`,
      caFile: beside(cluster.caFile),
      pluginConfig: entry.cluster?.extensions?.find(({ name }) => name === PLUGIN_EXTENSION)
        ?.extension,
    })),
  );
  const users = (content.users ?? []).flatMap((entry) =>
    newUsers([entry], filter).map((user) => {
      const command = entry.user?.exec?.command ?? "";
      const isPath = basename(command) !== command;
      return {
        ...user,
        file: resolve(path),
        certFile: beside(user.certFile),
        keyFile: beside(user.keyFile),
        tokenFile: beside(entry.user?.tokenFile),
        exec: user.exec && { ...user.exec, command: isPath ? beside(command) : command },
        impersonateUid: entry.user?.["as-uid"] ?? undefined,
        impersonateGroups: entry.user?.["as-groups"] ?? undefined,
        impersonateExtra: entry.user?.["as-user-extra"] ?? undefined,
      };
    }),
  );
  const contexts = newContexts(content.contexts, filter);
  return { clusters, users, contexts, currentContext: content["current-context"] ?? undefined };
}

/** Decodes by the byte order mark, as kubectl does: Windows PowerShell's `>` writes UTF-16. */
export function readConfigText(path: string): string {
  return legacyHookDecode(readFileSync(path));
}

/** As kubectl reads it: the first document, with `<<`, and the last of a repeated key. */
export function parseYaml(source: string): unknown {
  const schema = CORE_SCHEMA.withTags(mergeTag);
  return loadAll(source, { schema, json: true })[0];
}

function parse(path: string): z.infer<typeof fileSchema> {
  let cause: string | undefined;
  try {
    const { data, error } = fileSchema.safeParse(parseYaml(readConfigText(path)) ?? {});
    if (data) return data;
    cause = error.issues.map(({ path, message }) => `${message} at .${path.join(".")}`)[0];
  } catch (error) {
    // A YAML error goes on to quote the file, which holds credentials.
    [cause] = messageOf(error).split("\n");
  }
  throw new PromoteError("no_kubeconfig", `Cannot read the kubeconfig ${path}: ${cause}`);
}
