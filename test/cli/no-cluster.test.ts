import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { laptop, skill } from "../support/laptop.ts";

async function serve(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { server, url: `http://127.0.0.1:${server.address().port}` };
}

function kubeconfig(server: string) {
  return JSON.stringify({
    clusters: [{ name: "c", cluster: { server, "insecure-skip-tls-verify": true } }],
    users: [{ name: "u", user: { token: "hunter2" } }],
    contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
    "current-context": "x",
  });
}

async function expectRefusal(
  config: string | undefined,
  code: number,
  reason: string,
  ...args: string[]
) {
  const user = laptop({
    ".claude/skills/a/SKILL.md": skill("A"),
    ...(config && { "~/.kube/config": config }),
  });
  const result = await user.promote("push", ...args);
  expect(result).toMatchObject({ code, stdout: "" });
  expect(result.stderr).toMatch(new RegExp(`^error: .*\\[${reason}\\]\\nhint: .*\\n$`));
  expect(result.stderr).not.toContain("hunter2");
  expect(existsSync(user.path(".claude/promoted.lock.json"))).toBe(false);
}

test("no kubeconfig", () => expectRefusal(undefined, 2, "no_kubeconfig"));

test("a kubeconfig that is not YAML", () =>
  expectRefusal("users:\n- token: hunter2\n  a: [", 2, "no_kubeconfig"));

test("an unknown context", () =>
  expectRefusal(kubeconfig("http://127.0.0.1:1"), 2, "no_kubeconfig", "--context", "y"));

test("a cluster that is gone", async () => {
  const { server, url } = await serve(() => {});
  server.close();
  await expectRefusal(kubeconfig(url), 1, "cluster_unreachable");
});

test("a cluster that never answers", async () => {
  await expectRefusal(kubeconfig((await serve(() => {})).url), 1, "cluster_unreachable");
});

test.each([
  [404, "404 page not found", "crd_missing"],
  [401, '{"message":"Unauthorized"}', "unauthorized"],
  [502, "<html>\nBad gateway</html>", "api_error"],
])("a cluster that answers %i", async (status, body, reason) => {
  const { url } = await serve((_, response) => response.writeHead(status).end(body));
  await expectRefusal(kubeconfig(url), 1, reason);
});
