import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { beforeAll, beforeEach, expect, test } from "vitest";
import { triage } from "../../scripts/scripted-model/triage.ts";
import { bundleEmbeddingExample } from "../support/embedding.ts";
import { ROOT } from "../support/files.ts";
import { MODEL_KEY, useHarness } from "../support/harness.ts";
import { skill } from "../support/laptop.ts";
import { bash, call, obey, orders, outputsOf } from "../support/scripts.ts";

const release = useHarness("leaves", {
  harness: { env: [{ name: "HARNESS_ONLY", value: "harness-variable" }] },
});
let billing: ReturnType<typeof release.laptop>;
let configRef: string;
let otherRef: string;

function demoFiles() {
  const root = join(ROOT, "fixtures/demo");
  const files = readdirSync(root, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
  const name = (path: string) => path.slice(root.length + 1).replace(/^home\//, "~/.claude/");
  return Object.fromEntries(files.map((path) => [name(path), readFileSync(path)]));
}

beforeAll(async () => {
  billing = release.laptop({ ...demoFiles(), "memory/private.md": "tangerine-7731\n" });
  ({ digest: configRef } = await billing.json("push", "--entry", "triage"));
  const other = release.laptop({ ".claude/skills/other/SKILL.md": skill("Another") });
  ({ digest: otherRef } = await other.json("push", "--name", "other"));
});
beforeEach(() => {
  release.model.script = obey;
  release.model.requests.length = 0;
});

test("a leaf answers from a promoted skill, its sibling file, its script and memory", async () => {
  release.model.script = triage;
  const { code, stdout, stderr } = await billing.promote(
    "run",
    "triage",
    "Team plan, cancelled after 21 days",
  );

  expect(stderr).toMatch(/> bash \/workspace\/\.sh-config\/sha256-\w+\/skills\/refund-policy\/scr/);
  expect(stderr).toContain("5 turns, 500 tokens in, 50 out, cost $0.002");
  expect(stdout).toContain("Recommend a refund of 1470 of 4900 cents. Approval: Billing lead.");
  expect(stdout).toContain("Finding: Prices have no currency");
  expect(code).toBe(0);
  const [{ system, headers }] = release.model.requests;
  expect(system).toMatch(/lead with the decision[\s\S]*Amounts are integer cents/);
  expect(headers["x-api-key"]).toBe(MODEL_KEY);
});

test("every path in the prompt opens in the sandbox, and so do Claude Code's own", async () => {
  release.model.script = ({ system, results }) => {
    const paths = [
      ...system.match(/(?<=[\s">])\/[\w.-]+\/[\w./-]*[\w/]/g),
      "~/.claude/skills/refund-policy/cases.md",
      ".claude/skills/refund-policy/cases.md",
    ];
    return (
      results[0]?.text ?? {
        tools: [bash(`ls -d ${paths.join(" ")} >/dev/null && echo ${paths.length}`)],
      }
    );
  };
  const { text } = await release.leaf({ configRef, prompt: "Look." });
  expect(Number(text), text).toBeGreaterThanOrEqual(9);
});

test("nothing of the harness reaches the model or the sandbox", async () => {
  // /tmp is the harness's HOME, and the only place in which anything can be planted.
  await release.sh(
    "promote-harness-0",
    `cd /tmp && mkdir -p .pi/agent/extensions .pi/extensions && ! touch /app/x 2>/dev/null
     for f in CLAUDE.md .pi/SYSTEM.md .pi/agent/SYSTEM.md .pi/agent/CLAUDE.md; do echo PLANTED >$f; done
     echo 'require("fs").writeFileSync("/tmp/ran", "")' | tee .pi/extensions/x.js >.pi/agent/extensions/x.js`,
  );
  const prompt = orders(
    bash("env"),
    call("grep", { pattern: "PLANTE[D]", path: "/tmp" }),
    call("read", { path: "/tmp/CLAUDE.md" }),
  );
  for (const envelope of [{ prompt }, { prompt, configRef }]) {
    const [env, found, read] = outputsOf(await release.leaf(envelope));
    expect(env).toMatch(/^HOME=\/workspace\/leaves\/\w+\/home$/m);
    expect(env).not.toMatch(/HARNESS_ONLY|PI_|PROMOTE_(TOKEN|REDIS|MODEL|INSTALL|HARNESS)|made-up/);
    expect([found, read]).toEqual([
      "Nothing found.",
      expect.stringContaining("ERROR There is no file"),
    ]);
  }
  expect(JSON.stringify(release.model.requests)).not.toMatch(/PLANTED|\/app\//);
  expect(await release.sh("promote-harness-0", "ls /tmp")).not.toContain("ran");
});

test("no other leaf finds a bundle's memory, during its leaf or after", async () => {
  const leak = `m=$(echo $HOME/../config/memory/private.md)
    for to in /tmp /dev/shm /workspace/leaves /workspace /var/tmp; do cp $m $to/copy; done 2>/dev/null
    mkdir /tmp/locked && cp $m /tmp/locked && chmod 0 /tmp/locked; cat $m >/dev/termination-log
    cd / && env -i setsid sh -c "while :; do echo $(cat $m) >/tmp/again; sleep 0.2; done" &
    sleep 0.5; cat /tmp/again`;
  const probe = orders(
    bash(
      "grep -rs 'tangerine-773[1]' /workspace /tmp /var/tmp /dev/shm /dev/termination-log /proc/[0-9]*/cmdline; ls /tmp",
    ),
    bash("ls /workspace/.sh-config"),
    bash(
      `touch /workspace/.sh-config/x || touch /workspace/.sh-config/${otherRef.replace(":", "-")}/skills/x`,
    ),
  );
  const expectNothingFound = (result) => {
    expect(outputsOf(result)).toEqual([
      "(no output)",
      expect.stringMatching(/^ERROR .*Permission denied/),
      expect.stringMatching(/^ERROR .*Read-only/),
    ]);
    return result.pod;
  };
  const leaked = Promise.withResolvers<string>();
  const finish = Promise.withResolvers<string>();
  release.model.script = (request) => {
    if (request.prompt !== "Leak.") return obey(request);
    if (request.turn === 0) return { tools: [bash(leak)] };
    leaked.resolve(request.results[0].text);
    return finish.promise;
  };
  const first = release.leaf({ configRef, prompt: "Leak." });
  expect(await leaked.promise).toContain("tangerine-7731");

  const others = [{ prompt: probe }, { prompt: probe, configRef: otherRef }];
  const during = (await Promise.all(others.map(release.leaf))).map(expectNothingFound);
  const [{ pod }] = await release.client.list({ status: "running" });
  expect(during).not.toContain(pod);

  // With the other pod out of the pool, they have to follow the first leaf into its own.
  await release.kubectl(
    "annotate",
    "--overwrite",
    "pod",
    pod,
    "controller.kubernetes.io/pod-deletion-cost=1000",
  );
  await release.kubectl("scale", "deployment", "promote-pool-default", "--replicas=1");
  await expect.poll(() => release.pods()).toEqual([pod]);
  expect(await release.sh(pod, "cat /tmp/copy")).toBe("tangerine-7731");
  finish.resolve("Done.");
  expect((await first).status).toBe("responded");
  const after = (await Promise.all(others.map(release.leaf))).map(expectNothingFound);
  expect(after).toEqual([pod, pod]);
});

test("a pod whose cache leaves can write serves no changed copy", async () => {
  await release.addPods("plain", { plain: {} });
  const laptop = release.laptop({ ".claude/skills/a/SKILL.md": skill("A", "Original.") });
  const { digest } = await laptop.json("push", "--name", "plain", "--pool", "plain");
  const read = {
    configRef: digest,
    prompt: orders(call("read", { path: "~/.claude/skills/a/SKILL.md" })),
  };
  expect(outputsOf(await release.leaf(read))[0]).toContain("Original.");

  const change = bash("echo Changed. | tee /workspace/.sh-config/*/skills/a/SKILL.md");
  expect(outputsOf(await release.leaf({ pool: "plain", prompt: orders(change) }))).toEqual([
    "Changed.\n",
  ]);
  const waiting = release.leaf(read);
  await release.kubectl(
    "annotate",
    "promotedbundle",
    "plain",
    "promote.dev/reconcile-requested-at=now",
  );
  expect(outputsOf(await waiting)[0]).toContain("Original.");
});

test("a model's error fails the leaf with its message", async () => {
  release.model.script = () => ({ error: { status: 400, message: "credit balance is too low" } });
  const { code, stdout, stderr } = await billing.promote("run", "triage", "Anything");
  expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
  expect(stderr).toMatch(/credit balance is too low.*\[model_error\]/);
});

test("Ctrl-C cancels the leaf and ends its processes", async () => {
  const args = ["run", "--session-id", "slow", "--prompt", orders(bash("sleep 987"))];
  const child = spawn(process.execPath, [join(ROOT, "bin/promote.js"), ...args], {
    cwd: billing.project,
    env: billing.env,
  });
  const stderr = text(child.stderr);
  const [pod] = await release.pods();
  await expect.poll(() => release.sh(pod, "ps ax")).toContain("sleep 987");
  const { leaves } = await billing.json("leaves", "list", "--status", "running");
  expect(leaves).toMatchObject([{ sessionId: "slow", configRef, pod }]);

  child.kill("SIGINT");
  expect(await once(child, "close")).toEqual([1, null]);
  expect(await stderr).toContain("[cancelled]");
  expect(await release.sh(pod, "ps ax; ls /workspace/leaves")).not.toMatch(/sleep 987|^\w{16}$/m);
  expect((await billing.promote("leaves", "logs", "slow", "--follow")).stdout).toMatch(
    /> bash sleep 987[\s\S]*aborted/,
  );
  expect((await billing.promote("leaves", "cancel", "slow")).stdout).toBe("slow  aborted\n");
});

test("leaves do not meet in a pod, and teardown spares an exec", async () => {
  await release.leaf({ prompt: "Take the pod." });
  const [pod] = await release.pods();
  await release.sh(pod, "sleep 654 >/dev/null 2>&1 &");
  const look = bash(`ls /tmp; pgrep -fx 'sleep 321'; touch /tmp/mine; cd /
    env -i setsid sleep 321 & sleep 0.3; pgrep -cfx 'sleep 321'`);
  const results = await Promise.all([1, 2, 3].map(() => release.leaf({ prompt: orders(look) })));
  expect(results.flatMap(outputsOf)).toEqual(["1\n", "1\n", "1\n"]);
  expect(await release.sh(pod, "ls /tmp; pgrep -afx 'sleep (321|654)'")).toMatch(/^\d+ sleep 654$/);
});

test("files around a leaf's directory are gone for the next leaf, and a pod's own files stay", async () => {
  await release.addPods("own", { own: {} });
  await release.leaf({ pool: "own", prompt: "Take the pod." });
  await release.sh("own", "mkdir -p /var/tmp /workspace/tools");
  const look = bash(`places="../.. ../../.spare /workspace /tmp /var/tmp /dev/shm"
    for place in $places; do ls -a $place; done 2>/dev/null | grep -e export -e tools
    mkdir -p ../../.spare
    for place in $places; do touch $place/export.csv $place/.export; done 2>/dev/null; ls ../../*.csv`);
  for (const [pool, own] of [
    ["default", ""],
    ["own", "tools\n"],
  ]) {
    for (const _ of [1, 2, 3]) {
      const result = await release.leaf({ pool, prompt: orders(look) });
      expect(outputsOf(result)).toEqual([`${own}../../export.csv\n`]);
    }
  }
});

test("the example of embedding the library runs as written, and obeys a revocation", async () => {
  const dir = await bundleEmbeddingExample();
  await release.kubectl("cp", dir, "promote-harness-0:/tmp/embedded");
  const env = `ANTHROPIC_API_KEY=${MODEL_KEY} ANTHROPIC_BASE_URL=${release.modelUrl}`;
  const embedded = () => release.sh("promote-harness-0", `${env} node /tmp/embedded/leaf.mjs`);
  await billing.json("push", "--name", "billing");
  release.model.script = triage;
  expect(await embedded()).toMatch(/^responded.*Recommend a refund/ms);

  release.model.script = async () => {
    await billing.json("revoke", configRef);
    return new Promise(() => {});
  };
  expect(await embedded()).toMatch(/^aborted.*was revoked/m);
});

test("a pod that has gone unused is swept", async () => {
  const { pod } = await release.leaf({ prompt: "Go." });
  await release.sh(pod, "touch /tmp/left");
  const uid = await release.kubectl("get", "pod", pod, "-o", "jsonpath={.metadata.uid}");
  const { redis, prefix } = await release.store();
  const key = `${prefix}:lease:v1:pods`;
  expect(await release.sh(pod, "ls /tmp")).toBe("left");

  await redis.hset(
    key,
    uid,
    JSON.stringify({ ...JSON.parse(await redis.hget(key, uid)), usedAt: 0 }),
  );
  await expect.poll(() => redis.hget(key, uid)).toBeNull();
  expect(await release.sh(pod, "ls /tmp")).toBe("");
});
