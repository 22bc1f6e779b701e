import * as fs from "node:fs";
import { dirname } from "node:path";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import * as fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { buildBundle } from "../../cli/build-bundle.ts";
import { archiveOf } from "../../core/bundle/compress.ts";
import { digestOf } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { indexKey } from "../../core/store/keys.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { installed, untidyLaptop } from "../support/build.ts";
import { laptop, skill } from "../support/laptop.ts";
import { useRedis } from "../support/redis.ts";
import "../support/seed.ts";

const code = vi.hoisted(() => ({ id: "one" as string | undefined }));
vi.mock("../../cli/build-id.ts", () => ({ readBuildId: () => code.id }));
vi.mock("node:fs", async (original) => {
  const real = await original<typeof fs>();
  return { ...real, openSync: vi.fn(real.openSync) };
});
afterEach(() => vi.useRealTimers());
const store = useRedis();

const TOKEN = `ghp_${digestOf("token").slice(-36)}`;
const PATHS = [
  ".claude/skills/a/SKILL.md",
  ".claude/skills/a/run.sh",
  ".claude/skills/a/notes.md",
  ".claude/skills/b/SKILL.md",
  ".claude/skills/b/notes.md",
  ".claude/skills/shared/notes.md",
  ".claude/scripts/tool.sh",
  ".claude/commands/c.md",
  "~/.claude/skills/a/SKILL.md",
  "~/.claude/plugins/cache/market/p/1.1.0/notes.md",
  "memory/MEMORY.md",
  "CLAUDE.md",
];
/** Each changes something else that a build finds. They are of one size, so no size shows an edit. */
const TEXTS = [
  skill("One"),
  skill("Two", "Ask the user."),
  skill("One", "```sh\nhelm list\n```\n[x](notes.md) [[y]]"),
  skill("[", "See ../shared/notes.md and ~/.claude/plugins/cache/market"),
  "#!/bin/sh\nyarn\n.claude/scripts/tool.sh",
  "#!/bin/sh\r\nyarn() { helm; }",
  `The token is ${digestOf("doubtful").slice(-30)}`,
  "\0\x01",
].map((text) => text.padEnd(120));

const path = fc.constantFrom(...PATHS);
const edit = fc.oneof(
  { weight: 5, arbitrary: fc.tuple(fc.constant("write"), path, fc.constantFrom(...TEXTS)) },
  fc.tuple(fc.constantFrom("rename", "symlink", "hardlink", "swap"), path, path),
  fc.tuple(fc.constantFrom("remove", "chmod", "leak"), path),
  fc.tuple(fc.constantFrom("swap skills", "damage cache", "upgrade")),
);
const step = fc.record({
  edits: fc.array(edit, { maxLength: 3 }),
  isLater: fc.oneof({ weight: 3, arbitrary: fc.constant(true) }, fc.constant(false)),
  options: fc.constantFrom(
    {},
    {},
    { runtime: "claude" },
    { scope: "project" },
    { deny: ["skills/a/notes.md"], mode: "attended" },
    { dropInteractive: true },
  ),
});

function apply(user, [kind, first, second]) {
  const target = first && user.path(first);
  const swap = (a: string, b: string) => {
    if (!fs.existsSync(a) || !fs.existsSync(b) || a === b) return;
    fs.renameSync(a, `${a}~`);
    fs.renameSync(b, a);
    fs.renameSync(`${a}~`, b);
  };
  const write = (text: string) => {
    if (!fs.existsSync(target)) fs.rmSync(target, { force: true });
    fs.writeFileSync(target, text);
    fs.utimesSync(target, 1, 1);
  };
  const replaceWith = (make) => {
    if (first === second || !fs.existsSync(user.path(second))) return;
    fs.rmSync(target, { force: true });
    make(user.path(second), target);
  };
  if (target) fs.mkdirSync(dirname(target), { recursive: true });
  const results = user.path("~/.cache/promote/results");
  ({
    write: () => write(second),
    leak: () => write(TOKEN.padEnd(120)),
    remove: () => fs.rmSync(target, { force: true }),
    chmod: () => fs.existsSync(target) && fs.chmodSync(target, fs.statSync(target).mode ^ 0o100),
    rename: () => replaceWith(fs.renameSync),
    symlink: () => replaceWith((from, to) => fs.symlinkSync(from, to)),
    hardlink: () => replaceWith((from, to) => fs.existsSync(from) && fs.linkSync(from, to)),
    swap: () => swap(target, user.path(second)),
    "swap skills": () => swap(user.path(".claude/skills/a"), user.path(".claude/skills/b")),
    "damage cache": () => {
      for (const name of fs.existsSync(results) ? fs.readdirSync(results) : [])
        fs.truncateSync(`${results}/${name}`, 200);
    },
    upgrade: () => {
      code.id += "+";
    },
  })[kind]();
}

/**
 * Sets the clock so that every file has settled. That is true only once the file system's own clock
 * has moved on from the last edit.
 */
function settle(user): void {
  const touched = () => {
    fs.writeFileSync(user.path("../tick"), "x");
    return fs.statSync(user.path("../tick")).ctimeMs;
  };
  for (const start = touched(); touched() === start; );
  vi.setSystemTime(Date.now() + 60_000);
}

/** All that a build tells or sends, or its refusal. */
async function outcomeOf(user, options, earlier?) {
  try {
    const built = buildBundle({ project: user.project, ...options }, user.env, earlier);
    const { bundle, lockfile, warnings, programs } = built;
    const sent = digestOf(gunzipSync(await buffer(archiveOf(bundle))));
    return { built, seen: { sent, manifest: bundle.manifest, lockfile, warnings, programs } };
  } catch (error) {
    if (!(error instanceof PromoteError) || error.code === "file_changed") throw error;
    return { seen: { refusal: error.message } };
  }
}

test("after any edits, a cached build and a rebuild equal a build with no cache", async () => {
  const property = fc.asyncProperty(
    fc.array(step, { minLength: 4, maxLength: 8 }),
    async (steps) => {
      const user = untidyLaptop({
        ...installed({ p: { "commands/go.md": "Go" } }),
        ...Object.fromEntries(PATHS.slice(0, 8).map((name, index) => [name, TEXTS[index % 5]])),
      });
      let watched: unknown;
      for (const { edits, isLater, options } of steps) {
        vi.useRealTimers();
        for (const each of edits) apply(user, each);
        if (isLater) settle(user);
        const cached = await outcomeOf(user, options);
        const rebuilt = await outcomeOf(user, options, watched);
        watched = rebuilt.built ?? watched;
        const { id } = code;
        code.id = undefined;
        const cold = await outcomeOf(user, options);
        code.id = id;
        expect(cached.seen).toEqual(cold.seen);
        expect(rebuilt.seen).toEqual(cold.seen);
        expect(cold.seen.sent).toBe(cold.built?.bundle.digest);
      }
    },
  );
  await fc.assert(property, { numRuns: 25 });
});

function withAssets() {
  const assets = Array.from({ length: 20 }, (_, n) => [`.claude/skills/a/${n}.bin`, `Asset ${n}`]);
  const user = laptop({ ".claude/skills/a/SKILL.md": skill("A"), ...Object.fromEntries(assets) });
  const build = () => {
    const built = buildBundle({ project: user.project }, user.env);
    expect(built.warnings).toEqual([]);
    return built.bundle;
  };
  // A ctime has no fraction by chance one time in a few thousand, and such a file is always read.
  for (const [name, text] of assets) {
    while (Number.isInteger(fs.statSync(user.path(name)).ctimeMs)) user.write({ [name]: text });
  }
  settle(user);
  build();
  return { user, build };
}

test("a build of what has not changed does not read the files", () => {
  const { build } = withAssets();
  vi.mocked(fs.openSync).mockClear();
  build();
  const opened = vi.mocked(fs.openSync).mock.calls.filter(([name]) => /\.bin$/.test(String(name)));
  expect(opened).toEqual([]);
});

test("a file that changes between the build and the upload is not sent", async () => {
  const { user, build } = withAssets();
  const bundle = build();
  for (let n = 0; n < 20; n++) user.write({ [`.claude/skills/a/${n}.bin`]: TOKEN });
  await expect(uploadBundle(store, bundle)).rejects.toMatchObject({ code: "file_changed" });
  const skillsHash = bundle.manifest.parts[0].hash.slice(-64);
  expect(await store.redis.keys(`*${skillsHash}*`)).toEqual([]);
  expect(await store.redis.exists(indexKey(store, bundle.digest))).toBe(0);
});
