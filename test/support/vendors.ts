import { globSync } from "node:fs";
import { dirname, join } from "node:path";
import { tempDir } from "./files.ts";

function native(pattern: string) {
  const root = process.env.PROMOTE_VENDORS;
  const [path] = root ? globSync(join(root, "node_modules", pattern)).sort() : [];
  if (!path) throw new Error(`Found no ${pattern}. Run these tests with: npm run test:vendors`);
  return path;
}

/** The native binaries that scripts/test-vendors installed, and never the ones on PATH. */
export const CLAUDE = native("@anthropic-ai/claude-code-*/claude");
export const CODEX = native("@openai/codex-*/vendor/*/*/codex");

/** A scratch HOME and the system's own tools, and nothing else of this process's environment. */
export function vendorEnv(extra: NodeJS.ProcessEnv = {}) {
  return {
    HOME: tempDir(),
    TMPDIR: tempDir(),
    PATH: [dirname(CLAUDE), dirname(CODEX), "/usr/bin", "/bin"].join(":"),
    ...extra,
  };
}

/** The same, with Claude Code pointed at a scripted endpoint. */
export function claudeEnv(baseUrl: string, extra: NodeJS.ProcessEnv = {}) {
  return vendorEnv({
    ANTHROPIC_BASE_URL: baseUrl,
    ANTHROPIC_API_KEY: "scripted",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_MAX_RETRIES: "0",
    ...extra,
  });
}
