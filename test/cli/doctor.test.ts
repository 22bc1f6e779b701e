import { expect, test } from "vitest";
import { checkHistory } from "../../cli/doctor/budgets.ts";
import { checkPermissions } from "../../cli/doctor/checks.ts";

test("a role that may only get pods/portforward fails, since Kubernetes 1.35 also asks for create", async () => {
  const request = async (_path, { body }) => {
    const { verb, subresource } = body.spec.resourceAttributes;
    return { status: { allowed: subresource !== "portforward" || verb === "get" } };
  };
  const redis = { pusher: { secret: "promote-push" }, tunnel: { pod: "promote-redis-0" } };
  await expect(checkPermissions({ request }, { redis })).rejects.toThrow(
    "You may not create pods/portforward.",
  );
});

test("many revisions past the limit are a fault only if they stay", () => {
  const aged = (minutes: number) => {
    const readyAt = new Date(Date.now() - minutes * 60_000).toISOString();
    const status = { revisions: Array(151).fill({ readyAt }) };
    return [{ metadata: { name: "billing" }, spec: { revisionHistoryLimit: 3 }, status }];
  };
  expect(checkHistory(aged(1))).toBe("147 revisions past the limit");
  expect(() => checkHistory(aged(30))).toThrow("billing keeps 147 old revisions");
});
