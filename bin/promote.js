#!/usr/bin/env node
import module from "node:module";

// Node 22.1 and later can keep compiled code between runs.
module.enableCompileCache?.();
await import("../dist/cli/main.js");
