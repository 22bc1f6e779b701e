import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { project } from "../support/workflows.ts";

/** A repository with the branches main and topic, whose agents run their prompt as a script. */
function repository(body: string) {
  const p = project(body, ({ prompt, args, require }) => {
    const cwd = /checked out at (\S+)\./.exec(args.join(" "))?.[1] ?? ".";
    const script = `git() { command git -c user.name=a -c user.email=a@example.com "$@"; }; ${prompt}`;
    return require("node:child_process").execSync(script, { cwd, encoding: "utf8" });
  });
  p.git("add", ".");
  p.git("commit", "-m", "start");
  p.git("checkout", "-b", "topic");
  for (const message of ["one", "two"]) p.git("commit", "--allow-empty", "-m", message);
  return p;
}

test("a local clone has the history and the branches that a leaf's has", async () => {
  const p = repository(
    `return agent("git log --format=%s origin/main..HEAD", {repoUrl: ".", ref: "topic"})`,
  );
  expect((await p.run()).result).toBe("two\none\n");
});

test("a clone at the default branch, by name, has origin/HEAD", async () => {
  const look = "git symbolic-ref refs/remotes/origin/HEAD";
  const p = repository(`return agent("${look}", {repoUrl: ".", ref: "topic"})`);
  expect((await p.run()).result).toBe("refs/remotes/origin/topic\n");
});

test.each([`repoUrl: "."`, `isolation: "worktree"`])(
  "with %s, other work reaches the script, the report and a resume",
  async (place) => {
    const script = `git checkout -qb fix; echo fixed >fix; git add fix; git commit -qm Fix
      git checkout -q -; git init -q app; echo new >app/x`;
    const p = repository(`return agent(${JSON.stringify(script)}, {${place}, details: true})`);
    const { result, code, warnings, runId } = await p.run();
    expect(result).toMatchObject({
      patch: expect.stringContaining("+++ b/app/x"),
      otherWork: [{ name: "fix", patch: expect.stringContaining("+fixed") }],
    });
    expect([code, warnings]).toEqual([
      0,
      [expect.stringContaining("Not in its patch: branch fix")],
    ]);
    expect((await p.promote("workflow", "show", runId, "1")).stdout).toContain("+fixed");
    expect((await p.run("--resume-from", runId)).result).toEqual(result);
    expect(p.calls()).toHaveLength(1);
  },
);

test("work that cannot come back fails the run, also beside a success, and stays on disk", async () => {
  const p = repository(
    `return parallel(["echo ok", "echo >kept; echo broken >.git/index"].map(
       (script) => () => agent(script, {repoUrl: "."})))`,
  );
  const { code, result, error } = await p.run();
  expect([code, result, error.code]).toEqual([1, ["ok\n", null], "checkout_failed"]);
  expect(existsSync(`${/is kept in (.*)/.exec(error.message)[1]}/kept`)).toBe(true);
});

test.each([
  ["on another ref", `for (const ref of ["topic", "main"]) await attempt(ref);`],
  ["at the same time", `await Promise.all(["topic", "topic"].map(attempt));`],
])("a success with the same prompt %s does not make up for lost work", async (_, body) => {
  const script = "case $PWD in */agent-1) echo broken >.git/index;; esac; echo ok";
  const p = repository(
    `const attempt = (ref) => agent("${script}", {repoUrl: ".", ref}).catch(() => {}); ${body}`,
  );
  expect(await p.run()).toMatchObject({ code: 1, error: { code: "checkout_failed" } });
});
