import { chmodSync, cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { ROOT, tempDir, writeTree } from "./support/files.ts";
import { run } from "./support/run.ts";

const REGISTRY = "localhost:5000/team";

/** A checkout whose programs are built, with stand-ins that record their calls in place of the tools. */
function checkout({ nodes = "amd64 amd64", failing = "nothing" } = {}) {
  const recorder = `#!/bin/sh
call="$(basename "$0") $*"
echo "$call" >>"$HOME/calls"
! echo "$call" | grep -Eq '${failing}'\n`;
  const programs = {
    "bin/docker": recorder,
    "bin/podman": recorder,
    "bin/buildah": recorder,
    "bin/kubectl": `#!/bin/sh\nprintf '${nodes}'\n`,
    "scripts/with-tools": "#!/bin/sh\n",
  };
  const built = { "dist/operator/a": "", "dist/harness/a": "", "dist/cli/a": "" };
  const dir = writeTree(join(tempDir(), "my checkout"), { ...programs, ...built, calls: "" });
  for (const path of Object.keys(programs)) chmodSync(join(dir, path), 0o755);
  const scripts = ["images", "image-contents.sh", "packages.sh"].map((name) => `scripts/${name}`);
  for (const path of [...scripts, "images", "charts/promote/Chart.yaml"]) {
    cpSync(join(ROOT, path), join(dir, path), { recursive: true });
  }
  const env = { HOME: dir, PATH: `${join(dir, "bin")}:${process.env.PATH}` };
  const read = (path: string) => readFileSync(join(dir, path), "utf8");
  return {
    dir,
    images: (...args: string[]) => run(join(dir, "scripts/images"), args, { cwd: dir, env }),
    calls: () => read("calls").trim().split("\n"),
    values: () => parse(read("images.yaml")),
  };
}

test.each([
  ["docker", "nothing"],
  ["podman", "docker info"],
  ["buildah", "(docker|podman) info"],
])("%s pushes each image that the values name, for the nodes' platform", async (tool, failing) => {
  const { images, calls, values } = checkout({ nodes: "arm64 arm64", failing });
  expect(await images(`${REGISTRY}/`)).toMatchObject({ code: 0 });
  const names = { operator: "operator", harness: "harness", sandbox: "sandbox", runs: "cli" };
  for (const [key, name] of Object.entries(names)) {
    const { image } = values()[key];
    expect(image).toMatch(new RegExp(`^${REGISTRY}/promote-${name}:[0-9.]+-[0-9a-f]{12}$`));
    expect(calls().filter((call) => call.includes(image))).toEqual([
      expect.stringContaining(`${tool} build --platform linux/arm64 --file images/${name}.Docker`),
      expect.stringContaining(`${tool} push`),
    ]);
  }
});

test("a release builds for several platforms, and only the sandbox has a target", async () => {
  const { images, calls } = checkout({ nodes: "arm64 amd64 arm64" });
  await images(REGISTRY, "--tag=1.2.3", "--pi-only");
  const build = (name: string, target = "") =>
    `docker buildx build --platform linux/amd64,linux/arm64 --file images/${name}.Dockerfile ${target}--tag ${REGISTRY}/promote-${name}:1.2.3 --push .`;
  expect(calls().slice(1)).toEqual([
    build("operator"),
    build("harness"),
    build("sandbox", "--target pi-only "),
    build("cli"),
  ]);
});

test("a tag changes with what is in its image, and only then", async () => {
  const { dir, images, values } = checkout();
  await images(REGISTRY);
  const before = values();
  writeFileSync(join(dir, "dist/harness/a"), "changed");
  await images(REGISTRY, "--pi-only");
  const changed = Object.keys(before).filter((key) => values()[key].image !== before[key].image);
  expect(changed).toEqual(["harness", "sandbox"]);
});

test.each([
  [[], {}, "Name a registry"],
  [["team"], {}, "HOST[:PORT][/PATH]"],
  [["https://localhost:5000"], {}, "no scheme"],
  [["localhost:5000/Team"], {}, "lower-case"],
  [[REGISTRY, "localhost"], {}, "Give one registry"],
  [[REGISTRY, "--platform", "amd64"], {}, "linux/ARCHITECTURE"],
  [[REGISTRY, "--tag"], {}, "needs a value"],
  [[REGISTRY, "--values", "charts/promote/Chart.yaml"], {}, "would be lost"],
  [[REGISTRY], { nodes: "" }, "--platform linux/amd64"],
  [[REGISTRY], { failing: " info" }, "docker with its engine running, podman or buildah"],
  [[REGISTRY], { failing: "push .*promote-cli" }, "docker login localhost:5000"],
  [[REGISTRY], { failing: "build .*promote-harness" }, "was not pushed"],
])("%j with %j writes no values, and says: %s", async (args, world, message) => {
  const { dir, images } = checkout(world);
  const { code, stderr } = await images(...args);
  expect(stderr).toContain(message);
  expect([code === 0, existsSync(join(dir, "images.yaml"))]).toEqual([false, false]);
});

test("nothing is pushed if the hash for a tag cannot be made", async () => {
  const { dir, images, calls } = checkout();
  writeFileSync(join(dir, "bin/git"), "#!/bin/sh\nexit 1\n", { mode: 0o755 });
  const { code, stderr } = await images(REGISTRY);
  expect([code, stderr]).toEqual([1, expect.stringContaining("--tag")]);
  expect(calls()).toEqual(["docker info"]);
});
