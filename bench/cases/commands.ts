import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { MiB } from "../../core/bundle/limits.ts";
import type { ScriptedModel } from "../../scripts/scripted-model/index.ts";
import { Input } from "../input.ts";
import { type Case, timed } from "../measure.ts";
import type { Rig } from "../rig.ts";

/** A command, and what to do before each run of it, which is not timed. */
interface Command {
  name: string;
  args: string[];
  before?(): unknown;
}

/** The bundle and resource commands, on a small bundle and a large one, to show how their time grows. */
export async function* commandCases(
  rig: Rig,
  seed: number,
  model: ScriptedModel,
): AsyncGenerator<Case> {
  model.script = () => "Done.";
  for (const [size, bytes] of Object.entries({ "20 kB": 20_000, "86 MB": 86_000_000 })) {
    const input = Input.generate(seed, bytes, join(rig.dir, randomUUID()));
    const name = `commands-${bytes}`;
    await rig.push(input, name);
    const commands = [...bundleCommands(rig, input, name), ...resourceCommands(rig, input, name)];
    for (const command of commands) yield caseOf(rig, input, command, size);
    await rig.kubectl("delete", "pb", name);
  }
}

/** The commands that go through every byte, at 250 MiB that does not compress, in one part. */
export async function* memoryCases(rig: Rig): AsyncGenerator<Case> {
  for (const files of [4, 49_000]) {
    const sizes = Array.from({ length: files }, () => Math.floor((250 * MiB) / files));
    const root = join(rig.dir, randomUUID());
    const input = Input.oneSkill(sizes, root);
    // No pod is in this pool, so none spends time on the bundle.
    const push = ["push", "-n", rig.namespace, "--name", "memory", "--pool", "none", "--no-wait"];
    await rig.promote(input, ...push);
    const withEmptyRedis = () =>
      rig.kubectl("exec", "promote-redis-0", "--", "redis-cli", "flushall");
    const coldPush: Command = {
      name: "`push`, no cache",
      args: push,
      before: () => Promise.all([removeCache(rig), withEmptyRedis()]),
    };
    const commands = bundleCommands(rig, input, "memory").filter(({ name }) =>
      /`(build|build --out|diff|diff --cluster|pull)`/.test(name),
    );
    for (const command of [coldPush, ...commands])
      yield caseOf(rig, input, command, `250 MiB in ${files} files`);
    await rig.kubectl("delete", "pb", "memory");
    rmSync(root, { recursive: true });
  }
}

function bundleCommands(rig: Rig, input: Input, name: string): Command[] {
  const inCluster = ["-n", rig.namespace];
  const edit = () => input.editOne();
  const pulled = join(rig.dir, "pulled");
  return [
    { name: "`build`, no cache", args: ["build"], before: () => removeCache(rig) },
    { name: "`build`, unchanged", args: ["build"] },
    { name: "`build`, after an edit", args: ["build"], before: edit },
    { name: "`build --check`", args: ["build", "--check"] },
    { name: "`build --out`", args: ["build", "--out", join(rig.dir, "out.tar.gz")] },
    { name: "`manifest`", args: ["manifest"] },
    { name: "`diff`", args: ["diff"], before: edit },
    { name: "`diff --cluster`", args: ["diff", "--cluster", ...inCluster], before: edit },
    { name: "`push`, after an edit", args: ["push", ...inCluster], before: edit },
    { name: "`push`, unchanged", args: ["push", ...inCluster] },
    {
      name: "`pull`",
      args: ["pull", name, pulled, ...inCluster],
      before: () => rmSync(pulled, { recursive: true, force: true }),
    },
  ];
}

function resourceCommands(rig: Rig, input: Input, name: string): Command[] {
  const inCluster = (title: string, ...args: string[]): Command => ({
    name: `\`${title}\``,
    args: [...title.split(" "), ...args, "-n", rig.namespace],
  });
  const pushEdit = (...flags: string[]) => {
    input.editOne();
    return rig.promote(input, "push", "-n", rig.namespace, ...flags);
  };
  const twoRevisions = inCluster("diff", name, name);
  const withEarlier = async () => {
    twoRevisions.args[1] = await rig.kubectl("get", "pb", name, "-o", "jsonpath={.status.digest}");
    await pushEdit();
  };
  return [
    inCluster("run", input.firstSkill),
    inCluster("status", name),
    inCluster("history"),
    Object.assign(twoRevisions, { name: "`diff`, two revisions", before: withEarlier }),
    { ...inCluster("rollback"), before: () => pushEdit() },
    { ...inCluster("accept", name), before: () => pushEdit("--candidate") },
    inCluster("leaves list"),
    inCluster("doctor"),
  ];
}

function caseOf(rig: Rig, input: Input, { name, args, before }: Command, size: string): Case {
  let peakMiB = 0;
  return {
    name: `${name}, ${size}`,
    async ours() {
      await before?.();
      return timed(async () => {
        peakMiB = Math.max(peakMiB, await rig.peakMiBOf(input, ...args));
      });
    },
    peakMiB: async () => peakMiB,
  };
}

function removeCache(rig: Rig): void {
  rmSync(join(rig.dir, ".cache"), { recursive: true, force: true });
}
