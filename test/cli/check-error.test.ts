import { expect, test } from "vitest";
import { checkError } from "../../cli/cluster/check-progress.ts";

test("a refused first push does not end in its command, which the reason's code would spoil", () => {
  const digest = `sha256:${"a".repeat(64)}`;
  const cases = [{ name: "a", score: 0, passed: false, cause: "No.", sessionId: "check/b/1/a/1" }];
  const status = { checks: { digest, evals: { cases } } };
  const bundle = { metadata: { name: "billing" }, spec: { digest }, status };
  const { message } = checkError(bundle, { reason: "EvalsFailed", message: "It failed." });
  expect(message).toMatch(/logs check\/b\/1\/a\/1\n +billing has no current revision yet\.$/);
});

test("a refused move to another pool names the pool that still serves", () => {
  const digest = `sha256:${"a".repeat(64)}`;
  const status = { digest, revisions: [{ digest, pool: "default" }] };
  const bundle = { metadata: { name: "billing" }, spec: { digest, pool: "gpu" }, status };
  const { message } = checkError(bundle, { reason: "StartFailed", message: "It failed." });
  expect(message).toContain('still serves aaaaaaaaaaaa in the pool "default".');
});
