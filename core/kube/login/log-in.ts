import { readFileSync } from "node:fs";
import type { User } from "@kubernetes/client-node";
import type { KubeCluster, KubeUser } from "../config-file.ts";

/** Credentials that can be presented as they are, and until when. */
interface Login {
  user: User;
  expiresAt: number;
}

const NEVER = Number.POSITIVE_INFINITY;
/** How long client-go keeps the content of a token's file. The kubelet replaces it well ahead. */
const TOKEN_FILE_MS = 60_000;

/** Chooses among a user's ways to log in as client-go does. */
export async function logIn(entry: KubeUser, cluster: KubeCluster): Promise<Login> {
  const { name, exec, authProvider, impersonateUser: _, ...fixed } = entry;
  // Credentials never travel in the clear. `kubectl proxy` adds its own.
  if (/^http:/i.test(cluster.server)) return { user: { name }, expiresAt: NEVER };

  const user = { ...fixed, name };
  // client-node describes a pod's service account as an auth provider.
  const tokenFile = entry.tokenFile ?? authProvider?.config?.tokenFile;
  if (tokenFile) {
    const token = readToken(tokenFile, entry.token);
    return { user: { ...user, token }, expiresAt: Date.now() + TOKEN_FILE_MS };
  }
  if (authProvider?.name === "oidc") {
    const { token, expiresAt } = await (await import("./oidc.ts")).oidcToken(entry);
    return { user: { ...user, token }, expiresAt };
  }
  if (exec && !(user.token || user.username || user.certFile || user.certData)) {
    return (await import("./plugin.ts")).runPlugin(entry, cluster);
  }
  return { user: { ...user, authProvider }, expiresAt: NEVER };
}

function readToken(file: string, fallback: string | undefined): string {
  try {
    const token = readFileSync(file, "utf8").trim();
    if (!token) throw new Error(`the token's file ${file} is empty`);
    return token;
  } catch (error) {
    if (fallback) return fallback;
    throw error;
  }
}
