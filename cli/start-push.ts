import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { join } from "node:path";
import { Script } from "node:vm";
import { readBuildId } from "./build-id.ts";
import { cacheDir, readCacheFile, writeCacheFile } from "./cache-file.ts";

// Runs the built CLI, for `promote push`, with the bytecode that an earlier push compiled. Node's own
// compile cache is made before a file runs, so it lacks every function that V8 compiles on its first
// call. This one is made at exit, and saves about a seventh of a push's CPU time.

const folder = import.meta.dirname;
const requireFromNode = createRequire(import.meta.filename);
const cachePath = join(cacheDir({ home: homedir() }, process.env), "push-bytecode");
const version = [readBuildId(), process.version, process.arch, process.execPath].join(" ");

/** By the name of a file of the built CLI. */
const bytecode = decode(readCacheFile(cachePath, version));
const modules = new Map<string, { exports: unknown }>();
const compiledAfresh = new Map<string, Script>();

process.on("exit", (code) => {
  // A push that fails has run too little to be worth keeping.
  if (code !== 0 || compiledAfresh.size === 0) return;
  for (const [name, script] of compiledAfresh) bytecode.set(name, script.createCachedData());
  writeCacheFile(cachePath, version, encode(bytecode));
});
load("./main.cjs");

/**
 * The `require` of the built CLI, whose files are all in one folder. Code that is loaded this way has
 * no `import()`, which the bundler leaves only for Node's own modules and for a user's scripts.
 */
function load(name: string): unknown {
  if (!name.startsWith("./")) return requireFromNode(name);
  const known = modules.get(name);
  if (known) return known.exports;
  const module = { exports: {} };
  modules.set(name, module);
  const filename = join(folder, name);
  const source = `(function (exports, require, module, __filename, __dirname) {${readFileSync(filename, "utf8")}\n})`;
  const cachedData = bytecode.get(name);
  const script = new Script(source, { filename, cachedData });
  if (!cachedData || script.cachedDataRejected) compiledAfresh.set(name, script);
  script.runInThisContext()(module.exports, load, module, filename, folder);
  return module.exports;
}

/** A line of JSON with each name and length, and then the bytes. */
function encode(files: Map<string, Buffer>): Buffer {
  const index = [...files].map(([name, { length }]) => [name, length]);
  return Buffer.concat([Buffer.from(`${JSON.stringify(index)}\n`), ...files.values()]);
}

function decode(bytes: Buffer | undefined): Map<string, Buffer> {
  const files = new Map<string, Buffer>();
  if (!bytes) return files;
  let offset = bytes.indexOf("\n") + 1;
  const index: [string, number][] = JSON.parse(bytes.toString("utf8", 0, offset));
  for (const [name, length] of index) {
    files.set(name, bytes.subarray(offset, offset + length));
    offset += length;
  }
  return files;
}
