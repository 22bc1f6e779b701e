import { cpSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { useRelease } from "../support/cluster.ts";
import { ROOT, tempDir, writeTree } from "../support/files.ts";
import { skill } from "../support/laptop.ts";
import { output } from "../support/run.ts";

const ns = useRelease("package", { sandbox: { replicas: 1 } });
const installed = (source: string, path: string) =>
  join(process.env.PROMOTE_INSTALLS, source, path);
const SOURCES = ["tarball", "git", "git-npm-12"];
const NODES = { "20.19": process.env.PROMOTE_OLD_NODE, "24": dirname(process.execPath) };

test.each(SOURCES.flatMap((source) => Object.keys(NODES).map((node) => [source, node])))(
  "installed from %s, it pushes to Ready on Node %s, also as a kubectl plugin",
  async (source, node) => {
    const name = `${source}-${node.replace(".", "")}`;
    const user = ns.laptop({ ".claude/skills/a/SKILL.md": skill(name) });
    const options = {
      cwd: user.project,
      env: { ...user.env, PATH: `${installed(source, "bin")}:${NODES[node]}:${process.env.PATH}` },
    };
    expect(await output("node", ["--version"], options)).toContain(`v${node}.`);
    expect(
      JSON.parse(await output("promote", ["push", "--name", name, "--json"], options)).ready,
    ).toBe(true);
    expect(await output("kubectl", ["promote", "status", name], options)).toMatch(/ready +True/);
    expect(await output("kubectl", ["promote", "--help"], options)).toContain(
      "Usage: kubectl promote",
    );
  },
);

test.each(SOURCES)(
  "the %s install has the chart, CRD and inventory, and no Pi, test or fixture",
  (source) => {
    const files = readdirSync(installed(source, "lib/node_modules"), { recursive: true });
    const wanted = [
      "charts/promote/Chart.yaml",
      "crds/promotedbundles.yaml",
      "images/sandbox.inventory.json",
    ];
    expect(files).toEqual(expect.arrayContaining(wanted.map((path) => `promote/${path}`)));
    expect(
      files.filter((path) =>
        /node_modules|pi-coding-agent|^promote\/(test|fixtures|bench)\b/.test(path),
      ),
    ).toEqual([]);
  },
);

test("another project imports and type-checks the harness library and the workflow types", async () => {
  const compilerOptions = {
    strict: true,
    module: "nodenext",
    target: "es2023",
    types: ["node"],
    skipLibCheck: true,
    noEmit: true,
  };
  const cwd = writeTree(tempDir(), {
    "package.json": '{ "type": "module" }',
    "tsconfig.json": JSON.stringify({ compilerOptions }),
    "main.ts": `
      import { envelopeSchema, type LeafEnvelope, runLeaf } from "promote/harness-lib";
      import type { Workflow } from "promote/workflow";

      const envelope: LeafEnvelope = { sessionId: "one", kind: "prompt", prompt: "Hello" };
      // @ts-expect-error: the types are real, not any
      export const wrong: LeafEnvelope = { ...envelope, sessionId: 1 };
      export const script: Workflow = async ({ agent }) => {
        // @ts-expect-error: a prompt is text
        await agent(1);
      };
      console.log(envelopeSchema.parse(envelope).sessionId, typeof runLeaf);`,
  });
  cpSync(installed("tarball", "lib/node_modules"), join(cwd, "node_modules"), { recursive: true });
  for (const name of [...Object.keys(manifest.peerDependencies), "@types/node"]) {
    mkdirSync(dirname(join(cwd, "node_modules", name)), { recursive: true });
    symlinkSync(join(ROOT, "node_modules", name), join(cwd, "node_modules", name));
  }
  await output(join(ROOT, "node_modules/.bin/tsc"), [], { cwd });
  expect(await output(process.execPath, ["main.ts"], { cwd })).toBe("one function");
});
