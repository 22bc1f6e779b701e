import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { dockerLogin } from "../../cli/registry/docker-login.ts";
import { openRepository } from "../../cli/registry/open.ts";
import { readArtifact, tagOf } from "../../core/oci/artifact.ts";
import { parseRepository } from "../../core/oci/name.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { laptop, skill } from "../support/laptop.ts";
import { dockerEnv, LOGIN, type Registry, startRegistry } from "../support/registry.ts";
import { answer, startFront } from "../support/registry-front.ts";

let registry: Registry;
beforeAll(async () => {
  registry = await startRegistry({ password: true });
});

const PROJECT = { ".claude/skills/review/SKILL.md": skill("Reviews") };
const PUSH = ["push", "--no-apply", "--plain-http"];
const oci = (path: string) => ["--oci", `${registry.host}/${path}`];

test("CI pushes with no kubeconfig, later pushes follow, and the manifest names the source", async () => {
  const ci = laptop(PROJECT, registry.env);
  const first = await ci.json(...PUSH, ...oci("ci"), "--pull-secret", "pull");
  const repository = `${registry.host}/ci`;
  expect(first).toMatchObject({
    ready: false,
    oci: { reference: `${repository}:${tagOf(first.digest)}` },
  });
  const sourceOf = async (...args: string[]) =>
    parse((await ci.promote("manifest", ...args)).stdout).spec.source;
  expect(await sourceOf()).toEqual({ oci: { repository, pullSecret: "pull" } });
  expect(await sourceOf(...oci("other"))).toEqual({
    oci: { repository: `${registry.host}/other` },
  });

  const elsewhere = await laptop(PROJECT, registry.env).json(...PUSH, ...oci("two"), "--name", "b");
  expect(elsewhere.oci.digest).toBe(first.oci.digest);

  ci.write({ ".claude/skills/triage/SKILL.md": skill("Triages") });
  const second = await ci.json(...PUSH);
  expect(second.oci.parts).toEqual(["manifest.json", "skills/triage"]);
  await readArtifact(registry.open("ci"), second.digest);
  await ci.json("build", "--forget", "oci");
  expect(await sourceOf()).toBeUndefined();
});

test.each([[["push", "--plain-http"]], [[...PUSH, "-n", "agents"]]])(
  "%j needs the cluster, and sends nothing without one",
  async (args) => {
    const front = await startFront(registry);
    const ci = laptop(PROJECT, dockerEnv([front.host]));
    const { code, stderr } = await ci.promote(...args, "--oci", `${front.host}/a`);
    expect([code, front.seen]).toEqual([2, []]);
    expect(stderr).toContain("pass --no-apply");
  },
);

test("a refused login fails the push, writes no lockfile and shows no password", async () => {
  const auths = { [registry.host]: { username: "pusher", password: "not-the-password" } };
  const ci = laptop(
    { ...PROJECT, "~/.docker/config.json": JSON.stringify({ auths }) },
    { PROMOTE_DEBUG: "1" },
  );
  const { code, stdout, stderr } = await ci.promote(...PUSH, ...oci("denied"));
  expect([code, existsSync(ci.path(".claude/promoted.lock.json"))]).toEqual([1, false]);
  expect(stderr).toContain("[RegistryDenied]");
  expect(stdout + stderr).not.toContain("not-the-password");
});

test("personal files go to a repository only with consent, which a lockfile cannot give", async () => {
  const [open, front] = await Promise.all([startRegistry(), startFront(registry)]);
  const mine = laptop({ ...PROJECT, "memory/MEMORY.md": "Mine." }, dockerEnv([front.host]));
  await mine.json("build", "--oci", `${front.host}/personal`);
  const refused = await mine.promote(...PUSH);
  expect(refused.code).toBe(1);
  expect(refused.stderr).toMatch(
    /MEMORY\.md\nAnyone who may pull from \S+\/personal can read.*--yes/s,
  );
  expect(front.seen.filter(({ method }) => method !== "HEAD")).toEqual([]);

  expect((await mine.promote(...PUSH, "--yes")).stderr).toContain("Anyone who may pull");
  mine.write({ "memory/MEMORY.md": "Edited." });
  expect(await mine.promote(...PUSH)).toMatchObject({
    code: 0,
    stderr: expect.not.stringContaining("personal file"),
  });
  const moved = await mine.promote(...PUSH, "--oci", `${open.host}/personal`);
  expect([moved.code, moved.stderr]).toEqual([1, expect.stringContaining("asks for no login")]);
});

test("a yes for personal files does not cover a file that the project names later", async () => {
  const files = { "memory/MEMORY.md": "Mine.", "~/diary/today.md": "Private." };
  const mine = laptop({ ...PROJECT, ...files }, registry.env);
  await mine.json(...PUSH, ...oci("later"), "--yes");
  mine.write({ "memory/new.md": "More.", "~/.claude/skills/own/SKILL.md": skill("Own") });
  await mine.json(...PUSH);

  mine.write({ ".claude/settings.json": JSON.stringify({ autoMemoryDirectory: "~/diary" }) });
  const { code, stderr } = await mine.promote(...PUSH);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/today\.md.*--yes/s)]);
});

test("a repository that only the lockfile names gets nothing, unless there is a login for it", async () => {
  const front = await startFront(await startRegistry());
  const named = ["--oci", `${front.host}/strange`];
  const author = laptop(PROJECT);
  await author.json("build", ...named);
  const checkout = { ...PROJECT, ".claude/promoted.lock.json": author.lockfileText() };

  const visitor = laptop(checkout);
  const { code, stderr } = await visitor.promote(...PUSH, "--yes");
  expect([code, front.seen]).toEqual([2, []]);
  expect(stderr).toContain(named.join(" "));
  await visitor.json(...PUSH, ...named);
  await visitor.json(...PUSH);
  await laptop(checkout, dockerEnv([front.host])).json(...PUSH, "--locked");
});

test("the login goes to a token server on another host only if that is named", async () => {
  const tokens = await startFront(registry, { script: (_, response) => answer(response, 403) });
  const challenge = { "www-authenticate": `Bearer realm="http://${tokens.host}/token"` };
  const front = await startFront(registry, {
    script: (_, response) => answer(response, 401, challenge),
  });
  const ask = (env = {}) => {
    const repository = openRepository(
      `${front.host}/a`,
      { plainHttp: true },
      { ...dockerEnv([front.host]), ...env },
    );
    return repository.resolve("tag").finally(() => repository.close());
  };
  await expect(ask()).rejects.toMatchObject({
    hint: expect.stringContaining(`PROMOTE_TOKEN_HOSTS=${tokens.host}`),
  });
  expect(tokens.seen).toEqual([]);
  await expect(ask({ PROMOTE_TOKEN_HOSTS: tokens.host })).rejects.toMatchObject({
    code: "RegistryDenied",
  });
  expect(tokens.seen[0].authorization).toMatch(/^Basic /);
});

describe("Docker's configuration", () => {
  const HELPERS = {
    echo: 'read -r server; [ "$1" = get ] && echo "{\\"Username\\":\\"$server\\",\\"Secret\\":\\"s\\"}"',
    token: `echo '{"Username":"<token>","Secret":"refresh"}'`,
    empty: "echo credentials not found in native keychain; exit 1",
    locked: `echo ${LOGIN.password}; exit 1`,
    garbled: `echo '{"Secret": ${LOGIN.password}'`,
  };
  const PATH = tempDir();
  for (const [name, script] of Object.entries(HELPERS)) {
    writeTree(PATH, { [`docker-credential-${name}`]: `#!/bin/sh\n${script}\n` });
    chmodSync(join(PATH, `docker-credential-${name}`), 0o755);
  }
  const host = "localhost:5000";
  const auths = { [host]: { auth: btoa("file:p") } };
  function loginWith(config: object | string, name = `${host}/a`) {
    const text = typeof config === "string" ? config : JSON.stringify(config);
    const DOCKER_CONFIG = writeTree(tempDir(), { "config.json": text });
    return dockerLogin(parseRepository(name), { PATH, DOCKER_CONFIG, HOME: DOCKER_CONFIG });
  }

  test.each([
    [{ auths }, { username: "file", password: "p" }],
    [
      `\uFEFF${JSON.stringify({ auths }, null, 1).replaceAll("\n", "\r\n")}`,
      { username: "file", password: "p" },
    ],
    [
      { auths: { [host]: { auth: btoa("0:"), identitytoken: "i" } } },
      { username: "0", identityToken: "i" },
    ],
    [
      { auths, credsStore: "echo" },
      { username: host, password: "s" },
    ],
    [{ credsStore: "echo", credHelpers: { [host]: "token" } }, { identityToken: "refresh" }],
    [
      { auths, credsStore: "empty" },
      { username: "file", password: "p" },
    ],
    [{ auths: null, credHelpers: { localhost: "locked" } }, undefined],
    ["", undefined],
  ])("%j", async (config, login) => {
    expect(await loginWith(config)).toEqual(login);
  });

  test("a helper is asked for Docker Hub under the name that Docker gives it", async () => {
    const { username } = await loginWith({ credsStore: "echo" }, "docker.io/team/a");
    expect(username).toBe("https://index.docker.io/v1/");
  });

  test.each(["absent", "locked", "garbled", "../echo"])(
    "the helper %s is an error",
    async (credsStore) => {
      const error = await loginWith({ auths, credsStore }).catch((thrown) => thrown);
      expect([error.code, error.message.includes(LOGIN.password)]).toEqual([
        "credential_helper_failed",
        false,
      ]);
    },
  );
});
