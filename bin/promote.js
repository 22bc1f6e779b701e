#!/usr/bin/env node
if (process.argv[2] === "push" && !process.env.NODE_DISABLE_COMPILE_CACHE) {
  require("../dist/cli/start-push.cjs");
} else {
  // Node 22.1 and later can keep compiled code between runs.
  require("node:module").enableCompileCache?.();
  require("../dist/cli/main.cjs");
}
