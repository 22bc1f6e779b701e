import { PromoteError } from "../../core/error.ts";
import { matchesHost, parseRepository } from "../../core/oci/name.ts";
import { Repository } from "../../core/oci/repository.ts";
import { dockerLogin } from "./docker-login.ts";

export interface RegistryOptions {
  plainHttp?: boolean;
}

/** A repository as this user reaches it, with Docker's login. Close it when done. */
export function openRepository(
  name: string,
  { plainHttp, anonymous }: RegistryOptions & { anonymous?: boolean },
  env = process.env,
): Repository {
  const parsed = parseRepository(name);
  const tokenHosts = env.PROMOTE_TOKEN_HOSTS?.match(/[^\s,]+/g) ?? [];
  return new Repository(name, {
    plainHttp,
    env,
    login: anonymous ? undefined : () => dockerLogin(parsed, env),
    checkOtherHost(url, withLogin) {
      if (!withLogin || isOwnDomain(url, parsed.host)) return;
      if (tokenHosts.some((pattern) => matchesHost(pattern, url.host))) return;
      const message = `${parsed.host} asks for your login to be sent to ${url.host}.`;
      throw new PromoteError("RegistryRedirected", message, {
        hint: `If that is its token server, set PROMOTE_TOKEN_HOSTS=${url.host}.`,
      });
    },
  });
}

export async function withRepository<T>(
  name: string,
  options: Parameters<typeof openRepository>[1],
  work: (repository: Repository) => Promise<T>,
): Promise<T> {
  const repository = openRepository(name, options);
  try {
    return await work(repository);
  } finally {
    repository.close();
  }
}

/** Whoever serves a domain also controls the names below it, as gitlab.com does registry.gitlab.com. */
function isOwnDomain({ protocol, host }: URL, registry: string): boolean {
  const { hostname } = new URL(`https://${registry}`);
  return protocol === "https:" && host.includes(".") && `.${hostname}`.endsWith(`.${host}`);
}
