import { ENV_PATH, parseEnv } from "../../core/bundle/env.ts";
import { PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { PoolNeeds, Probe } from "../../core/leaf/pool-needs.ts";
import { shellQuote } from "../../core/shell-quote.ts";
import type { Built } from "../build-bundle.ts";

const CLAUDE = "claude";

type Ask = (probe: Probe) => Promise<PoolNeeds>;

/** One thing that the pool lacks, and the `--deny` patterns of what needs it. */
interface Lack {
  what: string;
  neededBy: string[];
}

/** Stops a push to a pool that lacks the runtime, a program or a variable, and names them all at once. */
export async function refuseUnfitPool(
  built: Built,
  api: KubeApi,
  pool: string,
  ask: Ask,
): Promise<void> {
  const missing = await askPool(ask, probeFor(built, pool));
  if (!missing || missing.programs.length + missing.variables.length === 0) return;

  const { claude } = built.bundle.manifest;
  const { programs, variables } = built.poolNeeds;
  const lacksRuntime = claude !== undefined && missing.programs.includes(CLAUDE);
  const absent = missing.programs.filter((name) => !(lacksRuntime && name === CLAUDE));
  const lacks: Lack[] = [
    ...(lacksRuntime ? [{ what: "Claude Code", neededBy: claude.neededBy }] : []),
    ...absent.map((name) => ({ what: `the program ${name}`, neededBy: programs.get(name) ?? [] })),
    ...missing.variables.map((name) => ({
      what: `the variable ${name}`,
      neededBy: variables.get(name) ?? [],
    })),
  ];
  const remedies = [
    lacksRuntime &&
      "Build the pool's image from images/sandbox.Dockerfile, whose default target has Claude Code.",
    absent.length > 0 && `Add ${absent.join(", ")} to the pool's image.`,
    missing.variables.length > 0 && valuesToAdd(missing.variables, pool, api.namespace),
    lacksRuntime
      ? "Or push with --runtime pi, which lists what then stays behind."
      : denials(lacks),
  ];
  const message = `The pool "${pool}" lacks:\n${lacks.map(describe).join("\n")}`;
  throw new PromoteError("pool_unfit", message, { hint: remedies.filter(Boolean).join("\n") });
}

function probeFor({ bundle, configuration, poolNeeds }: Built, pool: string): Probe {
  const env = configuration.files.find(({ path }) => path === ENV_PATH);
  return {
    pool,
    path: (env && parseEnv(env.data).PATH) ?? "",
    programs: [...(bundle.manifest.claude ? [CLAUDE] : []), ...poolNeeds.programs.keys()],
    variables: [...poolNeeds.variables.keys()],
  };
}

/** Gives nothing if there is no answer. The operator's start check then asks the same. */
async function askPool(ask: Ask, probe: Probe): Promise<PoolNeeds | undefined> {
  try {
    return await ask(probe);
  } catch (error) {
    if (error instanceof PromoteError) return undefined;
    throw error;
  }
}

function describe({ what, neededBy }: Lack): string {
  return neededBy.length > 0 ? `  ${what}, for ${neededBy.join(", ")}` : `  ${what}`;
}

function denials(lacks: Lack[]): string | undefined {
  const patterns = new Set(lacks.flatMap(({ neededBy }) => neededBy));
  const quoted = (pattern: string) =>
    /^[\w/:.@-]+$/.test(pattern) ? pattern : shellQuote(pattern);
  const flags = [...patterns].map((pattern) => `--deny ${quoted(pattern)}`);
  return flags.length > 0 ? `Or leave behind what needs it: ${flags.join(" ")}` : undefined;
}

/** Names are quoted, since YAML reads a pool called 1 or a variable called NO as another type. */
function valuesToAdd(names: string[], pool: string, namespace: string): string {
  const secret = `${pool}-variables`;
  return [
    "Put the values in a Secret:",
    `kubectl -n ${namespace} create secret generic ${secret} ${names.map((name) => `--from-literal=${name}=VALUE`).join(" ")}`,
    "Add this to the chart's values, together with any env that the pool or `sandbox` has already:",
    "pools:",
    `  "${pool}":`,
    "    env:",
    ...names.flatMap((name) => [
      `      - name: "${name}"`,
      `        valueFrom: { secretKeyRef: { name: ${secret}, key: "${name}" } }`,
    ]),
  ].join("\n");
}
