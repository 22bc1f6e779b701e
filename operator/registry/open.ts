import { messageOf, PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { isStatus } from "../../core/kube/api-error.ts";
import type { HttpOptions } from "../../core/oci/http.ts";
import { parseJson } from "../../core/oci/json.ts";
import { dockerConfigSchema, type Login, loginIn } from "../../core/oci/login.ts";
import {
  isWithin,
  matchesHost,
  parseRepository,
  type RepositoryName,
} from "../../core/oci/name.ts";
import { checkSource, type RegistryPolicy } from "../../core/oci/policy.ts";
import { Repository } from "../../core/oci/repository.ts";
import type { OciSource } from "../../core/resource/schema.ts";

/** Throws if the installation does not allow the source. Close the repository when done. */
export type OpenRepository = (source: OciSource, signal?: AbortSignal) => Repository;

const STALL_MS = 15_000;

/** The operator's only way to a registry. Pushers choose the source, so all of it is checked. */
export function repositoryOpener(
  api: Pick<KubeApi, "path" | "request">,
  policy: RegistryPolicy,
  network: Omit<HttpOptions, "signal"> = {},
): OpenRepository {
  return (source, signal) => {
    checkSource(source, policy);
    const name = parseRepository(source.repository);
    const secrets = source.pullSecret ? [source.pullSecret] : policy.pullSecrets;
    return new Repository(name.name, {
      signal,
      stallMs: STALL_MS,
      ...network,
      plainHttp: policy.insecureRegistries.some((scope) => isWithin(name, scope)),
      login: () => findLogin(api, secrets, name),
      checkOtherHost({ host }) {
        if (policy.otherHosts.some((pattern) => matchesHost(pattern, host))) return;
        const message = `${name.host} points to ${host}, which is not in the chart value oci.otherHosts.`;
        throw new PromoteError("RegistryRedirected", message);
      },
    });
  };
}

/** From the first Secret that has one for this repository. Each is read anew, so it may be rotated. */
async function findLogin(
  api: Pick<KubeApi, "path" | "request">,
  secrets: string[],
  repository: RepositoryName,
): Promise<Login | undefined> {
  let problem: string | undefined;
  for (const name of secrets) {
    try {
      const { data } = await api.request<{ data?: Record<string, string> }>(
        api.path("v1", "secrets", name),
      );
      const json = Buffer.from(data?.[".dockerconfigjson"] ?? "", "base64");
      const config = parseJson(json, dockerConfigSchema);
      if (!config) problem ??= `The Secret ${name} has no valid .dockerconfigjson.`;
      const login = config && loginIn(config, repository);
      if (login) return login;
    } catch (error) {
      problem ??= isStatus(error, 404)
        ? `There is no Secret ${name}.`
        : `Cannot read the Secret ${name}: ${messageOf(error)}`;
    }
  }
  if (problem) throw new PromoteError("PullSecretUnusable", problem);
  return undefined;
}
