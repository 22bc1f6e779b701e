import { chmodSync, existsSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { FEATURES } from "../../core/claude/features/index.ts";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { CACHE, untidyLaptop } from "../support/build.ts";
import { type Marker, markerFor, planted } from "../support/feature-markers.ts";
import { output } from "../support/run.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";

const MARKERS = Object.entries(FEATURES).flatMap(([area, rows]) =>
  rows.flatMap((row) =>
    row.keys.map((key) => ({ title: `${area} ${key}`, ...row, ...markerFor(area, key, row) })),
  ),
);
const isIdle = ({ support }) => support.kind === "nothing_unattended";
const SEEN = MARKERS.filter(({ whyUnseen }) => !whyUnseen);

/**
 * Has Claude Code read a file, use a skill, run commands and start an agent. Gives all that it sent,
 * and the marks that hooks and servers left, without what differs from run to run.
 */
async function observe(markers: Marker[]): Promise<string[]> {
  const user = untidyLaptop(planted(markers));
  const tool = user.path(`${CACHE}/kit/1.1.0/bin/planted-tool`);
  if (existsSync(tool)) chmodSync(tool, 0o755);
  const bash = (command: string) => ({ name: "Bash", input: { command } });
  const task = { subagent_type: "helper", description: "A task", prompt: "INNER" };
  const outer = [
    { name: "Read", input: { file_path: user.path("sub/x.ts") } },
    { name: "Skill", input: { skill: "probe", args: "one" } },
    bash("env | grep MARK; planted-tool 2>/dev/null; ls absent"),
    { name: "Agent", input: { ...task, run_in_background: false } },
  ];
  const model = await startScriptedModel(({ prompt, results }) => {
    const calls = prompt.includes("OUTER") ? outer : [bash("touch made")];
    const next = calls[results.length];
    return next ? { tools: [next] } : "Done.";
  });
  try {
    const env = claudeEnv(model.url, { ...user.env, PATH: "/usr/bin:/bin" });
    const args = ["-p", "--allowedTools", "Bash,Read,Skill,Agent"];
    await output(CLAUDE, args, { cwd: user.project, env, input: "OUTER" });
  } finally {
    await model.close();
  }
  const trace = existsSync(user.path("~/trace")) ? readFileSync(user.path("~/trace"), "utf8") : "";
  const bodies = model.requests.map(({ body }) => ({ ...body, metadata: undefined }));
  return `${JSON.stringify(bodies)}\\n${trace}`
    .replaceAll(dirname(user.home), "ROOT")
    .replace(
      /promote-test-\w{6}|toolu_\w+|\b[0-9a-f-]{17,36}\b|duration_ms: \d+|\d{4}-\d\d-\d\d/g,
      "",
    )
    .split(/\\n|(?<=\}),(?=\{)/);
}

/** What a build carries, apart from the bytes of its files, and the reasons that it lists. */
function ours(markers: Marker[], runtime = "pi") {
  const { manifest, paths, dropped, lockfile } = untidyLaptop(planted(markers)).build({ runtime });
  const withoutBytes = (key, value) =>
    key === "parts" || key === "bodyOffset" ? undefined : value;
  return { carried: JSON.stringify([manifest, paths, lockfile.env], withoutBytes), dropped };
}

const theirBase = await observe([]);
const ourBase = ours([]);

describe("what means nothing unattended", () => {
  test("changes nothing in Claude Code's requests", async () => {
    const idle = await observe(SEEN.filter(isIdle));
    expect(idle.join()).toContain("CANARY=MARK");
    expect(idle).toEqual(theirBase);
  });

  test("is neither carried nor listed", () => {
    expect(ours(MARKERS.filter(isIdle))).toEqual(ourBase);
  });
});

describe("everything else", () => {
  const active = SEEN.filter((marker) => !isIdle(marker));

  test("leaves its mark on Claude Code", async () => {
    const marked = active.filter(({ text }) => text);
    const seen = (await observe(marked)).join();
    expect(marked.filter(({ text }) => !seen.includes(text)).map(({ title }) => title)).toEqual([]);
  });

  test.each(active.filter(({ text }) => !text))(
    "or changes its requests: $title",
    async (marker) => {
      expect(await observe([marker])).not.toEqual(theirBase);
    },
  );

  // The project scope alone reads these, and test/cli/plugins.test.ts has them.
  const isMarketplace = ({ title }) => /^setting \w+Marketplaces$/.test(title);
  const honoured = MARKERS.filter(({ support }) => support.kind === "every_runtime");

  test("and changes the bundle, if a leaf honours it", () => {
    const ignored = honoured.filter(
      (marker) => !isMarketplace(marker) && ours([marker]).carried === ourBase.carried,
    );
    expect(ignored.map(({ title }) => title)).toEqual([]);
  });

  test("and is not listed on the claude runtime, if only that honours it", () => {
    const base = ours([], "claude").dropped;
    const listed = MARKERS.filter(
      (marker) =>
        marker.support.kind === "claude_only" &&
        // A mark in a command looks like a credential.
        !marker.text &&
        ours([marker], "claude").dropped.some(
          (row) => !base.includes(row) && row.endsWith(marker.support.reason),
        ),
    );
    expect(listed.map(({ title }) => title)).toEqual([]);
  });

  test("or is listed with its row's reason", () => {
    const isListed = (marker) =>
      ours([marker]).dropped.some(
        (row) => !ourBase.dropped.includes(row) && row.endsWith(` ${marker.support.reason}`),
      );
    const silent = MARKERS.filter((marker) => marker.support.reason && !isListed(marker));
    expect(silent.map(({ title }) => title)).toEqual([]);
  });
});
