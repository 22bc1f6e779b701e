import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import { WatchCache } from "../../core/kube/watch-cache.ts";
import { bundlesPath } from "../../core/resource/names.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import { whyNotReady } from "../../core/sandbox/pod.ts";
import { Input } from "../input.ts";
import { type Case, run, type Side, timed, until } from "../measure.ts";
import { NODE, PROMOTE, type Rig } from "../rig.ts";

const SPARE_MS = 4000;

/** Each case is set up when it is asked for, and cleaned up when the next one is. */
export async function* pushCases(rig: Rig, input: Input): AsyncGenerator<Case> {
  const archive = join(rig.dir, "loop.tar.gz");
  const pack = () => run("tar", ["-czf", archive, "-C", input.config, "."]);
  const loop = { name: "the loop", run: loopOver(rig, "default", archive, pack) };
  const push = () => timed(() => rig.push(input, "bench"));

  yield {
    name: "First push, the chart's pool",
    target: 2,
    baseline: loop,
    ours: firstPush(rig, input, "default"),
  };
  await rig.push(input, "bench");
  yield {
    name: "Unchanged push",
    target: 1,
    baseline: { name: "`tar -czf`", run: () => timed(pack) },
    ours: push,
  };
  yield {
    name: "A new pod, from ready to warm",
    target: 1,
    baseline: { name: "one `kubectl exec … tar -xz`", run: oneExec(rig, archive, pack) },
    ours: () => newPod(rig),
  };
  const editAndPush = () => {
    input.editOne();
    return push();
  };
  yield {
    name: "Edit one skill, `promote push`, Ready",
    target: 7,
    baseline: loop,
    ours: editAndPush,
  };
  yield* watching(rig, input, (ours) => ({
    name: "`push --watch`, from save to Ready",
    target: 15,
    baseline: loop,
    ours,
  }));
}

/** Both sides are an edit, `promote push` and Ready, in a bundle that someone is working on. */
export async function* sizeCases(rig: Rig, seed: number): AsyncGenerator<Case> {
  const editIn = (name: string, bytes: number): Side => {
    const input = Input.generate(seed, bytes, join(rig.dir, name));
    const editAndPush = () => {
      input.editOne();
      return timed(() => rig.push(input, name));
    };
    return async () => {
      // A pod keeps one spare copy, of the bundle that changed last, and makes it after Ready.
      await editAndPush();
      await sleep(SPARE_MS);
      return editAndPush();
    };
  };
  yield {
    name: "An edit in an 86 MB bundle",
    // At most 1.5 times as long.
    target: 0.67,
    baseline: { name: "one in 8.6 MB", run: editIn("small", 8_600_000) },
    ours: editIn("large", 86_000_000),
  };
  await rig.kubectl("delete", "pb", "small", "large", "--ignore-not-found");
}

export async function* busyBoxCases(rig: Rig, input: Input): AsyncGenerator<Case> {
  const archive = join(rig.dir, "loop.tar.gz");
  const pack = () => run("tar", ["-czf", archive, "-C", input.config, "."]);
  yield {
    name: "First push, plain BusyBox pods",
    target: 1,
    baseline: { name: "the loop", run: loopOver(rig, "busybox", archive, pack) },
    ours: firstPush(rig, input, "busybox"),
  };
}

const UNPACK = `kubectl -n "$1" exec -i "$3" -- sh -c 'mkdir /tmp/loop && tar -xz -C /tmp/loop' <"$2"`;
const CLEAN = `kubectl -n "$1" exec "$3" -- rm -rf /tmp/loop`;

/** Runs a script for each pod, eight at a time. */
function forPods(rig: Rig, pods: string[], script: string, archive: string) {
  const xargs = `pods=$1; shift; echo $pods | xargs -n 1 -P 8 sh -c "$@"`;
  return run("sh", ["-c", xargs, "sh", pods.join(" "), script, "sh", rig.namespace, archive]);
}

/** The baseline: `tar -czf`, then `kubectl exec -i POD -- tar -xz` into an empty folder. */
function loopOver(rig: Rig, pool: string, archive: string, pack: () => Promise<unknown>): Side {
  return async () => {
    const pods = await rig.pods(pool);
    const ms = await timed(() => pack().then(() => forPods(rig, pods, UNPACK, archive)));
    await forPods(rig, pods, CLEAN, archive);
    return ms;
  };
}

function oneExec(rig: Rig, archive: string, pack: () => Promise<unknown>): Side {
  return async () => {
    const pods = (await rig.pods()).slice(0, 1);
    await pack();
    const ms = await timed(() => forPods(rig, pods, UNPACK, archive));
    await forPods(rig, pods, CLEAN, archive);
    return ms;
  };
}

/** Neither Redis, the operator nor a pod has seen any of the skills before. */
function firstPush(rig: Rig, input: Input, pool: string): Side {
  return async () => {
    input.editAll();
    const ms = await timed(() => rig.push(input, "first", pool));
    const path = await rig.kubectl("get", "pb", "first", "-o", "jsonpath={.status.path}");
    await rig.kubectl("delete", "pb", "first");
    const [pod = ""] = await rig.pods(pool);
    await until(() =>
      rig.kubectl("exec", pod, "--", "test", "!", "-e", path).then(
        () => true,
        () => false,
      ),
    );
    return ms;
  };
}

/** Adds a pod, and times it from when a watch shows it ready to when one shows it warm. */
async function newPod(rig: Rig): Promise<number> {
  const before = await rig.pods();
  const grown = `${before.length + 1}/${before.length + 1}`;
  const stop = new AbortController();
  const [ready, warm] = [Promise.withResolvers<number>(), Promise.withResolvers<number>()];
  const pods = new WatchCache<V1Pod>(rig.api, rig.api.path("v1", "pods"), {
    query: { labelSelector: "promote.dev/pool=default" },
    onChange: (name, pod) =>
      pod && !whyNotReady(pod) && !before.includes(name) && ready.resolve(performance.now()),
  });
  const bundles = new WatchCache<PromotedBundle>(rig.api, bundlesPath(rig.api), {
    onChange: (_, bundle) =>
      bundle?.status?.pods?.summary === grown && warm.resolve(performance.now()),
  });
  await Promise.all([pods.start(stop.signal), bundles.start(stop.signal)]);
  await rig.kubectl(
    "scale",
    "deployment",
    "promote-pool-default",
    `--replicas=${before.length + 1}`,
  );
  const ms = (await warm.promise) - (await ready.promise);
  await rig.kubectl("scale", "deployment", "promote-pool-default", `--replicas=${before.length}`);
  await until(async () => pods.items.size === before.length);
  stop.abort();
  return ms;
}

async function* watching(
  rig: Rig,
  input: Input,
  caseOf: (ours: Side) => Case,
): AsyncGenerator<Case> {
  const args = [PROMOTE, "push", "--watch", "--json", "-n", rig.namespace];
  const child = spawn(NODE, args, {
    ...rig.userOf(input),
    stdio: ["ignore", "pipe", "ignore"],
  });
  const lines = createInterface({ input: child.stdout });
  const nextReady = async () => {
    const [line] = await once(lines, "line");
    if (!JSON.parse(line).ready) throw new Error(line);
  };
  try {
    await nextReady();
    yield caseOf(() =>
      timed(() => {
        input.editOne();
        return nextReady();
      }),
    );
  } finally {
    child.kill();
  }
}
