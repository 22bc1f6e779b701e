import { execFile } from "node:child_process";
import { homedir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { PromoteError } from "../../core/error.ts";
import { readJsonFile } from "../../core/json-file.ts";
import { parseJson } from "../../core/oci/json.ts";
import { dockerConfigSchema, type Login, loginIn } from "../../core/oci/login.ts";
import { DOCKER_HUB, type RepositoryName } from "../../core/oci/name.ts";

/** Under this name `docker login` keeps Docker Hub's login. */
const DOCKER_HUB_KEY = "https://index.docker.io/v1/";
/** A helper may wait for someone to unlock a keychain. */
const HELPER_TIMEOUT_MS = 120_000;
const NOT_FOUND = "credentials not found";

const answerSchema = z.object({ Username: z.string().default(""), Secret: z.string() });

/** The login that Docker would use: from the host's helper, or else the store, or else the file. */
export async function dockerLogin(
  repository: RepositoryName,
  env: NodeJS.ProcessEnv,
): Promise<Login | undefined> {
  const folder = env.DOCKER_CONFIG || join(env.HOME || homedir(), ".docker");
  const { value: config = {} } = readJsonFile(join(folder, "config.json"), dockerConfigSchema);
  const server = repository.host === DOCKER_HUB ? DOCKER_HUB_KEY : repository.host;
  const helper = config.credHelpers?.[server] ?? config.credsStore;
  const stored = helper ? await askHelper(helper, server, env) : undefined;
  return stored ?? loginIn(config, repository);
}

async function askHelper(helper: string, server: string, env: NodeJS.ProcessEnv) {
  const program = `docker-credential-${helper}`;
  const failed = (problem: string) =>
    new PromoteError("credential_helper_failed", `${program} ${problem}.`);
  if (/[\\/]/.test(helper)) throw failed("is not the name of a program");
  const { error, stdout } = await run(program, server, env);
  if (error?.code === "ENOENT") throw failed("is not on the PATH");
  if (error && stdout.includes(NOT_FOUND)) return undefined;
  // Its output is not quoted, since it may hold the secret.
  const toSeeWhy = `To see why, run \`echo ${server} | ${program} get\``;
  if (error) throw failed(`${error.killed ? "did not answer" : "failed"}. ${toSeeWhy}`);
  const answer = parseJson(stdout, answerSchema);
  if (!answer) throw failed(`gave no login. ${toSeeWhy}`);
  const { Username: username, Secret: secret } = answer;
  if (!secret) return undefined;
  return username === "<token>" ? { identityToken: secret } : { username, password: secret };
}

function run(program: string, input: string, env: NodeJS.ProcessEnv) {
  const options = { env, timeout: HELPER_TIMEOUT_MS, encoding: "buffer" } as const;
  type Result = { error: { code?: unknown; killed?: boolean } | null; stdout: Buffer };
  return new Promise<Result>((resolve) => {
    const child = execFile(program, ["get"], options, (error, stdout) =>
      resolve({ error, stdout }),
    );
    child.stdin?.on("error", () => {}).end(input);
  });
}
