import * as z from "zod";
import { isWithin, type RepositoryName, withoutUrlParts } from "./name.ts";

export interface Login {
  username?: string;
  password?: string;
  /** An OAuth2 refresh token, which the token server takes in place of the password. */
  identityToken?: string;
  /** A bearer token for the registry itself. */
  registryToken?: string;
}

const text = z.string().nullish();
const entrySchema = z.object({
  auth: text,
  username: text,
  password: text,
  identitytoken: text,
  registrytoken: text,
});

/** Docker's config.json, which is also what a pull Secret holds. */
export const dockerConfigSchema = z.object({
  auths: z.record(z.string(), entrySchema).nullish(),
  credHelpers: z.record(z.string(), z.string()).nullish(),
  credsStore: text,
});

export type DockerConfig = z.infer<typeof dockerConfigSchema>;

/** The login that `auths` has for a repository. As for the kubelet, the narrowest key wins. */
export function loginIn({ auths }: DockerConfig, repository: RepositoryName): Login | undefined {
  const narrowness = (key: string) => withoutUrlParts(key).replaceAll("*", "").length;
  return Object.entries(auths ?? {})
    .filter(([key]) => isWithin(repository, key))
    .sort(([a], [b]) => narrowness(b) - narrowness(a))
    .map(([, entry]) => loginOf(entry))
    .find((login) => login.password || login.identityToken || login.registryToken);
}

function loginOf(entry: z.infer<typeof entrySchema>): Login {
  const decoded = Buffer.from(entry.auth ?? "", "base64").toString();
  // `echo user:password | base64` adds a line end, which no password has.
  const [, username = entry.username, password = entry.password] =
    /^([^:]*):(.*?)[\r\n]*$/s.exec(decoded) ?? [];
  return {
    username: username || undefined,
    password: password || undefined,
    identityToken: entry.identitytoken || undefined,
    registryToken: entry.registrytoken || undefined,
  };
}
