import { join } from "node:path";
import { startGitServer } from "../../scripts/git-server.ts";
import { hostForPods } from "../../scripts/host-for-pods.ts";
import type { ScriptedModel } from "../../scripts/scripted-model/index.ts";
import { type Input, seeded, write } from "../input.ts";
import { type Case, run, timed } from "../measure.ts";
import type { Rig } from "../rig.ts";

/** It has one pod, so that both sides run in the same one, and no leaf finds another that has rested. */
export const REPOSITORY_POOL = "repositories";

const FILES = 20_000;
const FILE_BYTES = 2850;
const IN_A_ROW = 5;
const EDIT = "echo edited >>src/0/0/0.ts";
const BASELINE = "a shallow clone, the edit and a diff, by `kubectl exec`";

/** Removing its checkout is not counted for the baseline. Back to back, it is for promote. */
export async function* repositoryCases(
  rig: Rig,
  input: Input,
  model: ScriptedModel,
  seed: number,
): AsyncGenerator<Case> {
  const dir = await generateRepository(join(rig.dir, "repository"), seed);
  const repoUrl = `${(await startGitServer(dir, undefined, hostForPods())).url}/.git`;
  await rig.push(input, REPOSITORY_POOL, REPOSITORY_POOL);
  const [pod = ""] = await rig.pods(REPOSITORY_POOL);
  const inPod = (script: string) => rig.kubectl("exec", pod, "--", "sh", "-ec", script);
  /** The pod holds a lock on each of these folders while it sweeps, and builds its spare tree. */
  const rest = () =>
    inPod("cd /workspace/leaves; flock . true; [ ! -d .spare ] || flock .spare true; sleep 1");

  async function leaf(): Promise<void> {
    model.requests.length = 0;
    model.script = ({ turn }) =>
      turn === 0 ? { tools: [{ name: "bash", input: { command: EDIT } }] } : "Done.";
    const where = ["-n", rig.namespace, "--bundle", REPOSITORY_POOL, "--repo", repoUrl];
    requireEdit(await rig.promote(input, "run", ...where, "--prompt", "Go."));
  }
  async function clone(): Promise<void> {
    const script = `cd $(mktemp -d); git clone -q --depth 1 ${repoUrl} .; ${EDIT}; git diff`;
    requireEdit(await inPod(script));
  }
  async function clones(count: number): Promise<number> {
    await rest();
    const ms = await meanOf(count, clone);
    await inPod("rm -rf /tmp/tmp.*");
    return ms;
  }

  await leaf();
  yield {
    name: "`run --repo`, editing one of 20,000 files, on a warm idle pod",
    target: 3,
    baseline: { name: BASELINE, run: () => clones(1) },
    ours: () => rest().then(() => timed(leaf)),
  };
  yield {
    name: "`run --repo`, back to back",
    target: 1.5,
    baseline: { name: BASELINE, run: () => clones(IN_A_ROW) },
    // The first finds the pod idle, and is not counted.
    ours: () => leaf().then(() => meanOf(IN_A_ROW, leaf)),
  };
}

/** One commit, of 57 MB of text in 1,000 folders. */
async function generateRepository(dir: string, seed: number): Promise<string> {
  const random = seeded(seed);
  const words = Array.from({ length: 3000 }, () => Math.floor(random() * 36 ** 6).toString(36));
  const lines = Array.from({ length: 20_000 }, () =>
    Array.from({ length: 7 }, () => words[Math.floor(random() ** 3 * words.length)]).join(" "),
  );
  for (let file = 0; file < FILES; file++) {
    let text = "";
    while (text.length < FILE_BYTES) text += `${lines[Math.floor(random() ** 2 * lines.length)]}\n`;
    write(join(dir, `src/${file % 40}/${Math.floor(file / 40) % 25}/${file}.ts`), text);
  }
  const script = `git init -qb main; git -c core.compression=0 add .
    git -c gc.auto=0 -c user.name=bench -c user.email=bench@localhost commit -qm Start
    git repack -adqF --window=0`;
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  await run("sh", ["-ec", script], { cwd: dir, env });
  return dir;
}

function requireEdit(patch: string): void {
  if (!/^\+edited$/m.test(patch)) throw new Error(`The patch lacks the edit: ${patch}`);
}

async function meanOf(count: number, work: () => Promise<void>): Promise<number> {
  const total = await timed(async () => {
    for (let i = 0; i < count; i++) await work();
  });
  return total / count;
}
