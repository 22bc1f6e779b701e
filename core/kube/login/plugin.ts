import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { isatty } from "node:tty";
import { stripVTControlCharacters } from "node:util";
import { bufferFromFileOrString, KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { checkExecCredentialPluginPolicy } from "@kubernetes/client-node/dist/exec_credential_policy.js";
import * as z from "zod";
import { messageOf, PromoteError } from "../../error.ts";
import { flag, type KubeCluster, type KubeUser, parseYaml } from "../config-file.ts";

const pluginSchema = z.object({
  apiVersion: z.string().nullish(),
  command: z.string().min(1),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string().nullish() })).nullish(),
  installHint: z.string().nullish(),
  provideClusterInfo: flag,
  interactiveMode: z.enum(["Never", "IfAvailable", "Always", ""]).nullish(),
});
type Plugin = z.infer<typeof pluginSchema>;

const credentialSchema = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
});

/**
 * Runs a kubeconfig's `exec` as client-go does: it writes to the user's stderr, reads a terminal
 * but never a pipe, and takes as long as a person needs. client-node's runner does none of that.
 */
export async function runPlugin(user: KubeUser, cluster: KubeCluster) {
  const { data: plugin, error } = pluginSchema.safeParse(user.exec);
  if (!plugin) {
    const [problem] = error.issues.map(({ path, message }) => `${message} at .${path.join(".")}`);
    const message = `The \`exec\` of the kubeconfig's user "${user.name}" is not valid: ${problem}`;
    throw new PromoteError("no_kubeconfig", message);
  }
  const status = readStatus(plugin, await outputOf(plugin, cluster));
  return {
    user: {
      name: user.name,
      token: status.token ?? undefined,
      certData: btoa(status.clientCertificateData ?? ""),
      keyData: btoa(status.clientKeyData ?? ""),
    },
    expiresAt: Date.parse(status.expirationTimestamp ?? "") || Number.POSITIVE_INFINITY,
  };
}

async function outputOf(plugin: Plugin, cluster: KubeCluster): Promise<string> {
  const interactive = plugin.interactiveMode !== "Never" && isatty(0);
  if (plugin.interactiveMode === "Always" && !interactive) {
    throw failure(plugin, "needs a terminal, and standard input is not one");
  }
  const spec = { cluster: plugin.provideClusterInfo ? describe(cluster) : undefined, interactive };
  const child = spawn(permittedCommand(plugin), plugin.args ?? [], {
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
    env: {
      ...process.env,
      ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value ?? ""])),
      KUBERNETES_EXEC_INFO: JSON.stringify({
        kind: "ExecCredential",
        apiVersion: plugin.apiVersion,
        spec,
      }),
    },
  });
  const [output, [code, signal]] = await Promise.all([
    text(child.stdout),
    once(child, "close"),
  ]).catch((error) => {
    if (error.code !== "ENOENT") throw failure(plugin, `cannot be started: ${messageOf(error)}`);
    const hint = plugin.installHint?.trim() || "Install it, or put it on your PATH.";
    throw failure(plugin, "was not found", stripVTControlCharacters(hint));
  });
  if (code !== 0) throw failure(plugin, signal ? `got ${signal}` : `exited with ${code}`);
  return output;
}

/** A kuberc file may limit which plugins run. */
function permittedCommand({ command }: Plugin): string {
  try {
    const policy = new KubeConfig().loadExecCredentialPluginPolicyFromKuberc();
    return checkExecCredentialPluginPolicy(policy, command);
  } catch (error) {
    // kubectl still reads this version, which cannot hold a policy.
    if (messageOf(error).includes("apiVersion 'kubectl.config.k8s.io/v1alpha1'")) return command;
    throw new PromoteError("no_kubeconfig", messageOf(error).split("\n")[0] ?? "", {
      hint: "Check credentialPluginPolicy in ~/.kube/kuberc, or in the file that KUBERC names.",
    });
  }
}

function describe(cluster: KubeCluster) {
  const authority = bufferFromFileOrString(cluster.caFile, cluster.caData);
  return {
    server: cluster.server,
    "tls-server-name": cluster.tlsServerName || undefined,
    "insecure-skip-tls-verify": cluster.skipTLSVerify || undefined,
    "certificate-authority-data": authority?.toString("base64"),
    "proxy-url": cluster.proxyUrl || undefined,
    config: cluster.pluginConfig ?? null,
  };
}

/** No message quotes the output, which may hold a credential. */
function readStatus(plugin: Plugin, output: string) {
  let status: z.infer<typeof credentialSchema>["status"];
  try {
    ({ status } = credentialSchema.parse(parseYaml(output)));
  } catch {
    throw failure(plugin, "printed something other than an ExecCredential with a status");
  }
  if (Boolean(status.clientCertificateData) !== Boolean(status.clientKeyData)) {
    throw failure(plugin, "gave only one of a certificate and its key");
  }
  if (!status.token && !status.clientKeyData) {
    throw failure(plugin, "gave neither a token nor a certificate");
  }
  return status;
}

function failure({ command }: Plugin, problem: string, hint?: string): PromoteError {
  return new PromoteError("unauthorized", `The credential plugin ${command} ${problem}.`, { hint });
}
