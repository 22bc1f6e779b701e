import type { Repository } from "../../core/oci/repository.ts";
import { openRepository } from "../registry/open.ts";

export async function withRepository<T>(
  name: string,
  plainHttp: boolean | undefined,
  work: (repository: Repository) => Promise<T>,
): Promise<T> {
  const repository = openRepository(name, { plainHttp });
  try {
    return await work(repository);
  } finally {
    repository.close();
  }
}
