import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hostForPods } from "../../scripts/host-for-pods.ts";
import type { Script, ScriptedModel } from "../../scripts/scripted-model/index.ts";
import { Input, write } from "../input.ts";
import { type Case, timed } from "../measure.ts";
import type { Rig } from "../rig.ts";

/** The most that `claude plugin eval` takes. */
const CONCURRENCY = 8;
const CASES_PER_POD = 1.5;
const BASELINE_POD = "plugin-eval";
const SKILL = "---\ndescription: Greets\n---\nSay hello.\n";

/** Each run makes two calls of a second: one loads the skill, and one answers. */
const slowModel: Script = async ({ turn, tools }) => {
  await sleep(1000);
  const name = tools.includes("skill") ? "skill" : "Skill";
  return turn === 0 ? { tools: [{ name, input: { skill: "kit:greet" } }] } : "Hello.";
};

/** Both sides exit with 0 only if every run passes. */
export async function* evalCases(rig: Rig, model: ScriptedModel): AsyncGenerator<Case> {
  const count = Math.ceil((await rig.pods()).length * CASES_PER_POD);
  const root = join(rig.dir, "evals");
  const input = Input.copyOf(join(root, "nothing"), root);
  writeAll(join(input.project, ".claude"), { "commands/kit/greet.md": SKILL, ...suiteOf(count) });
  writeAll(join(root, "kit"), {
    ".claude-plugin/plugin.json": '{"name":"kit"}',
    "skills/greet/SKILL.md": SKILL,
    ...suiteOf(count),
  });
  const pluginEval = await startBaselinePod(rig, join(root, "kit"), model);
  const { script } = model;
  model.script = slowModel;
  const inRig = ["-n", rig.namespace];
  try {
    for (const runtime of ["pi", "claude"]) {
      await rig.promote(input, "push", ...inRig, "--runtime", runtime, "--candidate");
      yield {
        name: `${count} eval cases of 3 runs, on ${runtime}`,
        target: 2,
        baseline: {
          name: `\`claude plugin eval -j ${CONCURRENCY}\``,
          run: () => timed(pluginEval),
        },
        ours: () => timed(() => rig.promote(input, "eval", ...inRig)),
      };
      model.requests.length = 0;
    }
  } finally {
    model.script = script;
  }
}

function suiteOf(count: number): Record<string, string> {
  const files = Array.from({ length: count }, (_, index) => [
    [`evals/case-${index}/prompt.md`, `Greet guest ${index}.\n`],
    [`evals/case-${index}/graders/answer.md`, "---\ntype: regex\n---\nHello\n"],
    [`evals/case-${index}/graders/skill.md`, "---\ntype: tool_used\ntool: Skill\n---\n"],
  ]);
  return Object.fromEntries(files.flat());
}

/** The pool's image has the pinned Claude Code. This pod has none of the pool's limits. */
async function startBaselinePod(rig: Rig, plugin: string, model: ScriptedModel) {
  const imagePath = "jsonpath={.spec.template.spec.containers[0].image}";
  const image = await rig.kubectl("get", "deployment", "promote-pool-default", "-o", imagePath);
  const host = hostForPods();
  const variables = [
    "HOME=/tmp",
    `ANTHROPIC_BASE_URL=${model.url.replace(host.listen, host.name)}`,
    "ANTHROPIC_API_KEY=scripted",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
  ].map((variable) => `--env=${variable}`);
  const pod = [BASELINE_POD, `--image=${image}`, "--image-pull-policy=Never", ...variables];
  await rig.kubectl("run", ...pod, "--command", "--", "sleep", "86400");
  await rig.kubectl("wait", "--for=condition=Ready", "--timeout=5m", `pod/${BASELINE_POD}`);
  await rig.kubectl("cp", plugin, `${BASELINE_POD}:/tmp/kit`);
  const command = `claude plugin eval /tmp/kit --trust-plugin --no-publish --ablation none -j ${CONCURRENCY}`;
  return () => rig.kubectl("exec", BASELINE_POD, "--", ...command.split(" "));
}

function writeAll(root: string, files: Record<string, string>): void {
  for (const [name, text] of Object.entries(files)) write(join(root, name), text);
}
