import * as fc from "fast-check";
import { expect, test } from "vitest";
import { chooseChallenge } from "../../../core/oci/challenge.ts";
import { RegistryClient } from "../../../core/oci/client.ts";
import { loginIn } from "../../../core/oci/login.ts";
import { isWithin, parseRepository } from "../../../core/oci/name.ts";

test.each([
  ["registry.example.com/team/billing", "registry.example.com/team/billing"],
  [" oci://Registry.Example.com:5000/a__b.c/ ", "registry.example.com:5000/a__b.c"],
  ["localhost/a", "localhost/a"],
  ["[::1]:5000/a", "[::1]:5000/a"],
  ["index.docker.io/team/a", "docker.io/team/a"],
  ["docker.io/a", "docker.io/library/a"],
])("%s is %s", (text, name) => {
  expect(parseRepository(text).name).toBe(name);
});

test.each([
  ["team/billing", "does not start with a registry's host"],
  ["", "does not start with a registry's host"],
  ["example.com", "no path"],
  ["example.com/a:v1", "a tag or a digest"],
  [`example.com/a@sha256:${"0".repeat(64)}`, "a tag or a digest"],
  ["example.com/Team", "lower-case"],
  ["example.com/a/../b", "lower-case"],
  ["example.com:99999/a", "lower-case"],
  [`example.com/${"a".repeat(255)}`, "longer than 255"],
  ["https://me:hunter2@example.com/a", '"…@example.com/a" is not a repository: a login belongs'],
])("%s is refused", (text, cause) => {
  expect(() => parseRepository(text)).toThrow(cause);
});

test("whatever is taken for a repository leads to that host and path, and is read the same again", () => {
  const piece = fc.constantFrom(..."a.b/:@?#%\\-_1", "..", "a.b/", "/a", "%2e");
  let taken = 0;
  const property = fc.property(fc.array(piece, { maxLength: 5 }), (pieces) => {
    let parsed: ReturnType<typeof parseRepository>;
    try {
      parsed = parseRepository(`a.b${pieces.join("")}/a`);
    } catch (error) {
      return void expect(error.code).toBe("usage");
    }
    taken += 1;
    const url = new RegistryClient(parsed, { checkOtherHost() {} }).url("tags");
    expect(url.href).toBe(`https://${parsed.host}/v2/${parsed.path}/tags`);
    expect(parseRepository(parsed.name)).toEqual(parsed);
  });
  void fc.assert(property, { numRuns: 1000 });
  expect(taken).toBeGreaterThan(50);
});

test("Docker Hub's API has a host of its own", () => {
  const client = new RegistryClient(parseRepository("docker.io/team/a"), { checkOtherHost() {} });
  expect(client.url("tags").href).toBe("https://registry-1.docker.io/v2/team/a/tags");
});

test.each([
  ["example.com", "example.com/team/a", true],
  ["example.com/team/", "example.com/team/a", true],
  ["example.com/team/a", "example.com/team/a", true],
  ["example.com/team", "example.com/team-b/a", false],
  ["example.com", "example.com:5000/a", false],
  ["example.com", "example.com.example.org/a", false],
  ["example.com", "exampleXcom.org/a", false],
  ["*.example.com", "eu.example.com/a", true],
  ["*.example.com", "a.b.example.com/a", false],
  ["*.example.com", "example.com/a", false],
  ["https://index.docker.io/v1/", "docker.io/team/a", true],
  ["", "example.com/a", false],
])("%s covers %s: %s", (scope, repository, expected) => {
  expect(isWithin(parseRepository(repository), scope)).toBe(expected);
});

test("a login is for its own host, and the narrowest key that has one wins", () => {
  const auths = {
    "https://example.com/v2/": { auth: btoa("wide:pass:word\n") },
    "example.com/team": { username: "narrow", password: "p" },
    "example.com/team/a": {},
  };
  const loginFor = (name: string) => loginIn({ auths }, parseRepository(name));
  expect(loginFor("example.com/other")).toEqual({ username: "wide", password: "pass:word" });
  expect(loginFor("example.com/team/a")).toEqual({ username: "narrow", password: "p" });
  expect(loginFor("ample.com/team/a")).toBeUndefined();
});

test("a challenge is read from among others, with commas and escapes in its values", () => {
  const header =
    'Basic realm="a, Bearer", BEARER Realm="r\\"s",service=plain, scope="a:b:pull,push"';
  const { scheme, parameters } = chooseChallenge(header);
  expect([scheme, Object.fromEntries(parameters)]).toEqual([
    "bearer",
    { realm: 'r"s', service: "plain", scope: "a:b:pull,push" },
  ]);
});
