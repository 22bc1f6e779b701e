import type { EvalCaseRef } from "../../core/bundle/manifest.ts";
import { isEvalPath, partOf } from "../../core/bundle/paths.ts";
import type { BundleFile } from "../../core/bundle/tar.ts";
import { PromoteError } from "../../core/error.ts";
import type { EvalCase } from "../../core/evals/case.ts";
import { CASE_FILES, pathInCase, readCase } from "../../core/evals/read-case.ts";
import type { BundleConfig } from "../leaf/bundle-config.ts";

export interface LoadedCase extends EvalCase {
  /** Its folder in the bundle. */
  path: string;
  /** A file of that folder. */
  text(path: string): string;
  /** What its scaffold may use: its own files and those of no case, but nothing that grades. */
  fixtures(): Promise<BundleFile[]>;
}

export async function loadCase(config: BundleConfig, name: string): Promise<LoadedCase> {
  const { evals = [] } = config.manifest;
  const { path } = evals.find((each) => each.name === name) ?? refuseUnknown(config, name);
  const own = (await config.part(partOf(path))).filter((file) => isIn(path, file.path));
  const withinCase = (file: BundleFile) => file.path.slice(path.length + 1);
  const files = new Map(own.map((file) => [withinCase(file), file.data]));
  const evalCase = readCase({ path, files });
  const baselines = evalCase.graders.flatMap((grader) =>
    grader.type === "baseline" ? pathInCase(grader.baseline_file) : [],
  );
  const isFixture = (file: string) =>
    !file.startsWith("graders/") && ![...CASE_FILES, ...baselines].includes(file);
  return {
    ...evalCase,
    path,
    text: (file) => new TextDecoder().decode(files.get(pathInCase(file))),
    fixtures: async () => [
      ...own.filter((file) => isFixture(withinCase(file))),
      ...(await filesOfNoCase(config, evals)),
    ],
  };
}

async function filesOfNoCase(config: BundleConfig, cases: EvalCaseRef[]): Promise<BundleFile[]> {
  const isFree = (path: string) => !cases.some((each) => isIn(each.path, path));
  const parts = config.manifest.parts.filter(({ name }) => isEvalPath(name) && isFree(name));
  const files = await Promise.all(parts.map(({ name }) => config.part(name)));
  return files.flat().filter(({ path }) => isFree(path));
}

function isIn(folder: string, path: string): boolean {
  return `${path}/`.startsWith(`${folder}/`);
}

function refuseUnknown({ digest, manifest }: BundleConfig, name: string): never {
  const known = manifest.evals?.map((each) => each.name).join(", ") ?? "none";
  const message = `${digest} has no case "${name}". It has: ${known.slice(0, 1000)}.`;
  throw new PromoteError("unknown_eval_case", message);
}
