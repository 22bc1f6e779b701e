import { randomBytes, randomUUID } from "node:crypto";
import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { MiB } from "../core/bundle/limits.ts";
import { openHarness } from "../core/leaf/open-harness.ts";
import { hostForPods } from "../scripts/host-for-pods.ts";
import { startScriptedModel } from "../scripts/scripted-model/index.ts";
import { Input, write } from "./input.ts";
import { timed, until } from "./measure.ts";
import { Rig } from "./rig.ts";

// The peak memory of the operator and the harness at 250 MiB that does not compress. Each shape gets
// new processes, a first push, an edit of the same part, an edit of another, and one leaf.
const { values: options } = parseArgs({
  options: { only: { type: "string", default: "" }, pods: { type: "string", default: "3" } },
});
const BYTES = 250 * MiB;
const TARGET_MIB = { operator: 400, harness: 300 };

/** The limits are 64 MiB for a file, 50,000 files, and 1 MiB for a lockfile, which names memory's. */
const SHAPES = [
  { name: "One skill, 4 files", files: 4, folders: ["skills/large"] },
  { name: "One skill, 49,000 files", files: 49_000, folders: ["skills/large"] },
  {
    name: "1,000 skills, 48,000 files",
    files: 48_000,
    folders: Array.from({ length: 1000 }, (_, skill) => `skills/s${skill}`),
  },
  { name: "Memory, 4 files", files: 4, folders: ["memory"] },
  { name: "Memory, 20,000 files", files: 20_000, folders: ["memory"] },
];
type Shape = (typeof SHAPES)[number];

const rig = new Rig();
const host = hostForPods();
const model = await startScriptedModel(() => "Done.", { host: host.listen });

function generate({ files, folders }: Shape, root: string) {
  const input = Input.oneSkill([], root);
  const notes = join(input.config, "memory/MEMORY.md");
  write(notes, "Nothing yet.\n");
  for (const folder of folders.filter((name) => name.startsWith("skills/"))) {
    write(join(input.config, folder, "SKILL.md"), "---\ndescription: Has files\n---\nAnswer.\n");
  }
  const pathOf = (file: number) =>
    join(input.config, folders[file % folders.length] ?? "", `${file}.bin`);
  for (let file = 0; file < files; file++) {
    write(pathOf(file), randomBytes(Math.floor(BYTES / files)));
  }
  const isMemory = folders.includes("memory");
  const skill = join(input.config, isMemory ? "skills/large" : (folders[0] ?? ""), "SKILL.md");
  return { input, samePart: isMemory ? notes : skill, otherPart: isMemory ? skill : notes };
}

async function runLeaf({ folders: [folder = ""] }: Shape): Promise<void> {
  const configRef = await rig.kubectl("get", "pb", "large", "-o", "jsonpath={.status.digest}");
  // The harness reads the text of an entry from its skill's part.
  const prompt = folder === "memory" ? "/large" : `/${folder.slice("skills/".length)}`;
  const harness = await openHarness(rig.api);
  try {
    const envelope = { sessionId: randomUUID(), kind: "prompt", configRef, prompt } as const;
    const { status, message } = await harness.wait((await harness.submit(envelope)).sessionId);
    if (status !== "responded") throw new Error(`The leaf ended as ${status}: ${message}`);
  } finally {
    harness.close();
  }
}

async function peakOf(service: keyof typeof TARGET_MIB): Promise<string> {
  const grep = ["grep", "VmHWM", "/proc/1/status"];
  const selector = `app.kubernetes.io/component=${service}`;
  const pod = await rig.kubectl("get", "pods", "-l", selector, "-o", "name");
  const line = await rig.kubectl("exec", pod, "--", ...grep);
  const peak = Math.round(Number(/\d+/.exec(line)?.[0]) / 1024);
  return `${peak}, ${peak <= TARGET_MIB[service] ? "met" : "missed"}`;
}

async function measure(shape: Shape): Promise<string[]> {
  const root = join(rig.dir, "input");
  const { input, samePart, otherPart } = generate(shape, root);
  const flags = ["--name", "large", "--yes", "--memory-dir", join(input.config, "memory")];
  const push = () => timed(() => rig.promote(input, "push", "-n", rig.namespace, ...flags));
  const times = [await push()];
  for (const path of [samePart, otherPart]) {
    appendFileSync(path, "An edit.\n");
    times.push(await push());
  }
  times.push(await timed(() => runLeaf(shape)));
  rmSync(root, { recursive: true });
  const seconds = times.map((ms) => (ms / 1000).toFixed(1));
  return [shape.name, await peakOf("operator"), await peakOf("harness"), ...seconds];
}

async function startAfresh(): Promise<void> {
  await rig.kubectl("delete", "pb", "large");
  await rig.kubectl("exec", "promote-redis-0", "--", "redis-cli", "flushall");
  const services = "app.kubernetes.io/component in (operator,harness)";
  await rig.kubectl("delete", "pods", "-l", services);
  const wait = () => rig.kubectl("wait", "pods", "-l", services, "--for=condition=Ready");
  await until(() => wait().then(Boolean, () => false));
}

try {
  await rig.install({
    networkPolicies: false,
    operator: { replicas: 1 },
    harness: { replicas: 1 },
    sandbox: { replicas: Number(options.pods) },
    model: { baseUrl: model.url.replace(host.listen, host.name), existingSecret: "model" },
  });
  const { operator, harness } = TARGET_MIB;
  console.log(
    `| 250 MiB as | Operator, MiB (${operator}) | Harness, MiB (${harness}) | First push, s | An edit in that part | In another | A leaf |`,
  );
  console.log(`| --- |${" ---: |".repeat(6)}`);
  const shapes = SHAPES.filter(({ name }) => new RegExp(options.only, "i").test(name));
  for (const shape of shapes) {
    if (shape !== shapes[0]) await startAfresh();
    console.log(`| ${(await measure(shape)).join(" | ")} |`);
  }
} finally {
  await Promise.all([model.close(), rig.remove()]);
}
