import { createHash, generateKeyPairSync } from "node:crypto";
import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { zipSync } from "fflate";
import { describe, expect, test } from "vitest";
import { readInventory } from "../../cli/preflight/inventory.ts";
import { holdsSecret } from "../../cli/preflight/secrets.ts";
import { programsIn } from "../../cli/preflight/shell.ts";
import { encodeEntries } from "../../core/bundle/tar.ts";
import { SANDBOX_IMAGE } from "../../core/versions.ts";
import inventory from "../../images/sandbox.inventory.json" with { type: "json" };
import { build, untidyLaptop } from "../support/build.ts";
import { skill } from "../support/laptop.ts";

const A = "~/.claude/skills/a";
const withBody = (body: string, more = {}, options = {}) =>
  build({ [`${A}/SKILL.md`]: skill("A", body), ...more }, options);
const fenced = (language: string, code: string) => `\`\`\`${language}\n${code}\n\`\`\``;

/** Made here, so that this file holds nothing that looks like a credential. */
const random = (length: number) =>
  createHash("shake256", { outputLength: 400 })
    .update(String(length))
    .digest("base64")
    .replace(/\W/g, "")
    .slice(0, length);
const pem = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({
  type: "pkcs8",
  format: "pem",
}) as string;

describe("the secret scan", () => {
  const TOKEN = `ghp_${random(36)}`;
  const ALPHABET = "abcdefghijklmnopqrstuvwxyz";
  const DIGITS = "1234567890";

  test.each([
    ["AWS", `AKIA${random(16).toUpperCase()}`],
    ["GitHub", TOKEN],
    ["fine-grained GitHub", `github_pat_${random(22)}_${random(59)}`],
    ["GitLab", `glpat-${random(20)}`],
    ["OpenAI", `sk-${random(48)}`],
    ["OpenAI project", `sk-proj-${random(100)}`],
    ["Anthropic", `sk-ant-api03-${random(93)}AA`],
    ["Slack", `xoxb-${2e11 + 48151623421}-${3e11 + 31415926535}-${random(24)}`],
    ["npm", `npm_${random(36)}`],
    ["Stripe", `sk_live_${random(24)}`],
    ["restricted Stripe", `rk_live_${random(99)}`],
    ["Hugging Face", `hf_${random(34)}`],
    ["PEM", pem],
    ["PEM in JSON", JSON.stringify({ key: pem })],
    ["quoted PEM with CRLF", pem.replaceAll("\n", "\r\n> ")],
    ["PGP", `-----BEGIN PGP ${"PRIVATE"} KEY BLOCK-----\nVersion: GnuPG v2\n\n${random(64)}`],
    [
      "encrypted PEM",
      `-----BEGIN RSA ${"PRIVATE"} KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00FF\n\n${random(64)}`,
    ],
    ["a database URL", `postgres://app:${random(11)}7q@db.internal:5432/app`],
    ["a URL of a host that starts with my", `mysql://app:${random(9)}7q@mysql.prod.acme.io`],
    ["a URL with no user", `redis://:7${random(24)}@localhost`],
    ["a URL whose password has signs", `amqp://me@corp.io:Xk2$v@9#${random(6)}@10.0.0.7/`],
    ["a token in a URL, once", `https://bot:${TOKEN}@github.com/a/b`],
    ["escaped", `"x\\n${TOKEN}"`],
    ["a token in an image's URL", `![a](https://acme.io/a.svg?token=${TOKEN})`],
    ["a key that only ends with the alphabet", `sk-proj-${random(20)}${ALPHABET.repeat(5)}`],
    ["a key that only starts by counting", `AKIA12345678${random(8).toUpperCase()}`],
  ])("%s blocks with its place, and is not echoed", (_, secret) => {
    const attempt = () => build({ "CLAUDE.md": "@AGENTS.md", "AGENTS.md": `One\nkey=${secret}` });
    expect(attempt).toThrow(
      /^Nothing was written or sent:\n {2}AGENTS\.md:2 holds [\w -]{5,25} \(fingerprint \w{12}\)$/,
    );
  });

  test.each([
    ["UTF-16 text", Buffer.from(`\ufeffkey ${TOKEN}`, "utf16le")],
    ["a binary file", Buffer.from(`\0\x01${TOKEN}\0`)],
  ])("a token is found in %s", (_, data) => {
    expect(() => withBody("", { [`${A}/file`]: data })).toThrow("skills/a/file:1");
  });

  const wrappers = {
    gzip: (data) => gzipSync(data),
    zip: (data) => Buffer.from(zipSync({ first: Buffer.from("x"), "word/document.xml": data })),
    tar: (data) =>
      encodeEntries(
        [Buffer.from("x"), data].map((data) => ({
          path: "n".repeat(200),
          data,
          executable: false,
        })),
      ),
  };

  test("a token is found once in any nesting of archives, and a clean one passes", async () => {
    const nesting = fc.array(fc.constantFrom(...Object.keys(wrappers)), { maxLength: 5 });
    await fc.assert(
      fc.property(nesting, (names) => {
        const buildWith = (text) => {
          const data = names.reduce((inner, name) => wrappers[name](inner), Buffer.from(text));
          return withBody("", { [`${A}/file`]: data });
        };
        expect(() => buildWith(`key=${TOKEN}\n`.padEnd(500))).toThrow(
          /sent:\n {2}\S+skills\/a\/file(:\d+)? holds a GitHub token[^\n]*$/,
        );
        expect(buildWith("nothing").warnings).toEqual([]);
      }),
      { numRuns: 30 },
    );
  });

  const encrypted = wrappers.zip(Buffer.from("x")).fill(1, 6, 7);
  test.each([
    ["cut short", gzipSync(random(300)).subarray(0, 100)],
    ["encrypted", encrypted],
    ["in another format", wrappers.tar(Buffer.from("\xfd7zXZ\0 and so on", "latin1"))],
    ["far larger than it looks", gzipSync(Buffer.alloc(8 << 20))],
    ["a zip that is far larger than it looks", wrappers.zip(Buffer.alloc(8 << 20))],
    ["nested without end", Array(9).fill(0).reduce(wrappers.gzip, Buffer.from("x"))],
  ])("an archive that is %s warns until it is accepted", (_, data) => {
    const { warnings } = withBody("", { [`${A}/file`]: data });
    expect(warnings).toMatchObject([{ code: "possible_secret", subject: `${A}/file` }]);
    const acceptSecret = [warnings[0].detail.slice(-12)];
    expect(withBody("", { [`${A}/file`]: data }, { acceptSecret }).warnings).toEqual([]);
  });

  test.each([
    "xoxb-your-bot-token",
    `-----BEGIN RSA ${"PRIVATE"} KEY-----\n...\n-----END RSA PRIVATE KEY-----`,
    `AKIA${"IOSFODNN7EXAMPLE"}`,
    `ghp_${"x".repeat(36)}`,
    `npm_${"X".repeat(36)}`,
    `sk_live_${"0".repeat(24)}`,
    `hf_${"x".repeat(34)}`,
    `ghp_${DIGITS}${ALPHABET}`,
    `ghp_${"abc123def456ghi789jkl012mno345pqr678"}`,
    `ghp_${"A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8"}`,
    `AKIA${DIGITS}ABCDEF ASIA${"ZYXWVUTSRQPONMLK"}`,
    `OPENAI_API_KEY=sk-${`${DIGITS}abcdef`.repeat(3)}`,
    `sk-ant-api03-${ALPHABET}${DIGITS}${ALPHABET.toUpperCase()}AA`,
    `xoxb-${DIGITS}12-${DIGITS}123-${ALPHABET}`,
    `github_pat_11${ALPHABET}_${ALPHABET}${DIGITS} glpat-${ALPHABET} sk_live_${ALPHABET}`,
    `-----BEGIN ${"PRIVATE"} KEY-----\n${ALPHABET}${DIGITS}${ALPHABET}`,
    "password='adminpass123' API_KEY=sk_live_789xyz",
    `[![cover](https://acme.io/gh/a/badge.svg?token=${random(13)}7)](https://acme.io)`,
    `![cover](https://acme.io/badge?branch=main&token=${random(13)}7)`,
    `<img alt="cover" src="https://acme.io/badge?token=${random(13)}7">`,
    `sk_test_${random(24)}`,
    "npm_config_registry and hf_hub_download",
    `task-${random(40)}`,
    "sk-ant-api03-your-key-goes-here-and-nowhere-else-at-all",
    "api_key = os.environ.get('KEY2')",
    "password: your-password-here-1",
    "Authorization: Bearer $TOKEN_FOR_V2",
    "postgres://postgres:test@localhost/test mysql://root:hunter22@db:3306",
    "postgres://user:pass@host https://user:token@github.com amqp://guest:guest@mq.acme.io",
    "https://ci:$CI_JOB@gitlab.com https://u:{{db.pw2}}@acme.io https://u:<your-pat-1>@acme.io",
    "mongodb://me:D1fficultP%40ssw0rd@db.acme.io redis://:mysupersecretpassword@r.acme.io",
    "postgres://u:********@acme.io postgres://u:[YOUR-PW]@acme.io https://u:GH_PAT_2@github.com",
    "docker://alpine:3.20-r1b2c3@sha256:0a1b https://acme.io:8443?to=a1b2c3@acme.io",
    "\0\x91://\x07k\xe2:Zq8\x13r4Lw\x1bP2x9@b7.k",
    "ssh://git@github.com:22/a https://acme.io/a:b1c2d3e4f5@2x.png",
  ])("%j neither blocks nor warns", (text) => {
    expect(withBody(text).warnings).toEqual([]);
  });

  test.each([
    `DB_PASSWORD="${random(17)}9"`,
    `Authorization: Bearer ${random(40)}`,
    `The token is ${random(30)}`,
    `curl https://acme.io/api?token=${random(30)}`,
    "postgres://app:correcthorse@db.acme.io",
    "postgres://app:k3Vq9zLp2w@db",
    "https://oauth2:$gitlab_pat2@gitlab.com",
    "postgres://app:Xy7#keyQ9!zR2_pL@db.acme.io",
  ])("prose-shaped match %# warns, and is not echoed", (text) => {
    const { warnings } = withBody(text);
    expect(warnings).toMatchObject([{ code: "possible_secret", line: 4 }]);
    expect(JSON.stringify(warnings)).not.toContain(text.slice(-12, -2));
  });

  test("no random key is taken for one that counts", () => {
    const body = (seed: number, alphabet: string, length: number) =>
      Array.from(
        createHash("shake256", { outputLength: length }).update(String(seed)).digest(),
        (byte) => alphabet[byte % alphabet.length],
      ).join("");
    const excused = Array.from({ length: 20_000 }, (_, seed) => [
      `AKIA${body(seed, `${ALPHABET.toUpperCase()}234567`, 16)}`,
      `sk-${body(seed, `${DIGITS}abcdef`, 32)}`,
    ])
      .flat()
      .filter((key) => !holdsSecret(key));
    expect(excused).toEqual([]);
  });

  test("a fingerprint accepts one value in one file", async () => {
    const user = untidyLaptop({ "CLAUDE.md": TOKEN });
    const [, fingerprint] = /fingerprint (\w{12})/.exec((await user.promote("build")).stderr);
    await user.json("build", "--accept-secret", fingerprint);
    expect(user.build().paths).toHaveLength(1);
    user.write({ "CLAUDE.md": `${TOKEN}\nghp_${random(37)}`, "memory/x.md": TOKEN });
    expect(() => user.build()).toThrow(/x.md:1.*\n {2}CLAUDE.md:2[^\n]*$/);
  });
});

describe("missing_binary", () => {
  test.each([
    ["A=1 B='x y' one --flag | two && three; four &", "one two three four"],
    ["if one; then two; else ! three; fi", "one two three"],
    ["x=$(one `two` arg) && cd dir", "one two"],
    ['echo "at $(one | two) or; not"', "one two"],
    ["one \\\n  django \\\n  flask # two", "one"],
    ["one <<'END'\nimport django\nEND\ntwo", "one two"],
    ["one -c '\nimport django\n'\ntwo", "one two"],
    ["for item in a b; do one; done", "one"],
    ['case "$x" in\n start|stop) one ;;\n other) two ;;\nesac\nthree', "one two three"],
    ["list=(\n a\n b\n)\n[[ a && b ]] && (( c )) && one 2>&1", "one"],
    ["./local.sh; $TOOL x; <tool> y; key: value\nname = 1\ndjango==4.2", ""],
    ["timeout -s KILL 5 one; env -u X two; sudo -u root three", "timeout one env two sudo three"],
    ["cat <<END\n$(one) django\nEND\n[[ -n $(two) ]]", "cat one two"],
    ["one \\\r\n  django\r\nif two; then three; fi\r\nfour", "one two three four"],
    ["case $1 in\n  best)\n    one ;;\n  # or\n  worst) two\nesac", "one two"],
    ["one <<END\r\ndjango\r\nEND\r\ntwo\r\n", "one two"],
    ["timeout 5 one; xargs -0 two; env A=1 three", "timeout one xargs two env three"],
  ])("%j runs: %s", (script, names) => {
    expect(
      programsIn(script)
        .uses.map(({ name }) => name)
        .join(" "),
    ).toBe(names);
  });

  test.each(["$(", '"$(', "f() ", "sudo ", "cat <<E "])("%j without end is read", (piece) => {
    expect(programsIn(`one\n${piece.repeat(8000)}`).uses.length).toBeLessThan(200);
  });

  test("any text can be read as shell", async () => {
    const piece = fc.constantFrom(..."ab \n'\"`$(){};|&<#\\=", "case ", "<<E", "esac", "\r\n");
    await fc.assert(
      fc.property(fc.array(piece, { maxLength: 60 }), (pieces) => {
        const script = pieces.join("");
        for (const { name, offset } of programsIn(script).uses)
          expect(script.startsWith(name, offset)).toBe(true);
      }),
    );
  });

  test("programs come from shebangs, shell blocks and inline commands, and not from prose", () => {
    const body = [
      "Use `django` and run flask.",
      fenced("bash", "helper() { git status; }\nhelper\nkubectl get pods"),
      fenced("console", "$ helm list\nname namespace"),
      fenced("python", "import django"),
      "Now: !`terraform version`",
    ].join("\n");
    const built = withBody(body.replaceAll("\n", "\r\n"), {
      [`${A}/run`]: "#!/usr/bin/env -S ruby -w\nputs 1",
    });
    expect(built.warned("missing_binary").sort()).toEqual(["helm", "kubectl", "ruby", "terraform"]);
    expect(built.lockfile.binaries).toContain("git");
  });

  test("--inventory describes a custom image", () => {
    const user = untidyLaptop({
      [`${A}/SKILL.md`]: fenced("sh", "kubectl x; git y"),
      "image.txt": "# ours\r\n/usr/bin/kubectl\r\n",
    });
    expect(user.build({ inventory: user.path("image.txt") }).warned("missing_binary")).toEqual([
      "git",
    ]);
  });

  test("the shipped inventory is this release's", () => {
    expect([inventory.image, readInventory().has("git")]).toEqual([SANDBOX_IMAGE, true]);
  });
});

describe("missing_sibling", () => {
  test.each([
    ["See [the guide](guide.md#top).", "guide.md"],
    ["Read `references/api.md` first.", "references/api.md"],
    ["Read `rules/style.md` from this skill's directory.", "rules/style.md"],
    ["See [references/api.md](api.md).", "api.md"],
    [fenced("bash", "python scripts/fill.py in.pdf"), "scripts/fill.py"],
    ["Run $" + "{CLAUDE_SKILL_DIR}/bin/x.sh", "bin/x.sh"],
    ["Follow [b](../b/SKILL.md).", "../b/SKILL.md"],
    ["To create the report, run `scripts/report.py`.", "scripts/report.py"],
  ])("%j is reported", (body, path) => {
    expect(withBody(body, { [`${A}/scripts/other.py`]: "" }).warned("missing_sibling")).toEqual([
      path,
    ]);
  });

  test.each([
    "See [it](my%20notes.md) and `./my notes.md`.",
    "Edit `src/index.ts` and package.json.",
    "Create `scripts/check.sh`. Then run `scripts/check.sh`.",
    "Save the result to references/out.md.",
    "See https://example.com/references/api.md and [x](https://example.com/a.md).",
    "See [references/api.md](https://example.com/api.md) or [`scripts/x.py`](https://example.com).",
    "Write links as `[text](file.md)`.",
    "Read summary.md, and run `./build.sh`.",
    "Run `scripts/tasks.sh` in the project.",
    "- **Examples**: see `references/finance.md`. A `references/schema.md` would help.",
    "[Related](./path.md) and [ours](.tool/guide.md)",
    "Helpers live apart, such as `scripts/rotate.py`.",
    "Open `references/<topic>.md` or `references/*.md`.",
    fenced("markdown", "[x](missing.md)"),
  ])("%j is not", (body) => {
    expect(withBody(body, { [`${A}/my notes.md`]: "" }).warned("missing_sibling")).toEqual([]);
  });

  test("nor is a script of the project, or a link in a template", () => {
    const more = {
      "scripts/lint.sh": "",
      [`${A}/scripts/a.py`]: "",
      [`${A}/assets/README.md`]: "[API](./API.md)",
    };
    expect(withBody("Run `scripts/lint.sh`.", more).warnings).toEqual([]);
  });
});

test("memory links dangle when their target does not travel", () => {
  const built = build(
    {
      "memory/MEMORY.md":
        "[a](a.md) [é](caf%C3%A9.md) [b](b.md) [w](https://example.com/x.md) [[a]] [[Known Name|x]] [[gone#top]] `[[code]]`",
      "memory/a.md": "---\nname: known-name\n---\n",
      "memory/café.md": "",
      "memory/b.md": "Denied",
    },
    { deny: ["b.md"] },
  );
  expect(built.warned("dangling_memory_link")).toEqual(["b.md", "gone"]);
});

test.each([
  ["Run ~/.claude/skills/a/bin/run, which is in $HOME/.claude/skills/a/", 0],
  ["Run ~/.claude/skills/denied/run", 1],
  ["Skills live in ~/.claude/skills, and settings in ~/.claude/settings.json", 0],
  ["Never read ~/.ssh/id_rsa", 0],
  ["It prints /Users/ada/notes/x.txt", 0],
  ["Read ~/notes/here.md", 1],
  ["Cache in ~/.cache/tool, /home/user/x or https://example.com/home/ada/x", 0],
])("%j has %i laptop-only paths", (body, found) => {
  const here = [
    "notes/here.md",
    ".ssh/id_rsa",
    ".claude/skills/a/bin/run",
    ".claude/skills/denied/run",
  ];
  const tree = {
    ...Object.fromEntries(here.map((path) => [`~/${path}`, ""])),
    "~/.claude/settings.json": {},
  };
  expect(withBody(body, tree, { deny: ["denied"] }).warned("laptop_path")).toHaveLength(found);
});

test("a script's paths into this home are reported, but not those in its comments", () => {
  const user = untidyLaptop({
    [`${A}/SKILL.md`]: skill("A"),
    "~/.config/a/url": "",
    "~/old/a": "",
  });
  const script = `# Once in ~/old/a\ncat "$HOME/.config/a/url" > ${user.home}/out/new.txt`;
  user.write({ [`${A}/run.sh`]: script });
  expect(user.build().warned("laptop_path")).toEqual([
    "$HOME/.config/a/url",
    `${user.home}/out/new.txt`,
  ]);
});

test("a skill with CR line ends is checked like any other", () => {
  const text = `Title\r\rRead references/api.md\r${fenced("sh", "helm").replaceAll("\n", "\r")}`;
  expect(build({ [`${A}/SKILL.md`]: text }).warnings).toMatchObject([
    { subject: "references/api.md", line: 3 },
    { subject: "helm", line: 5 },
  ]);
});

test("a label in a shell script is no program", () => {
  const script = `case $1 in\n  (fast) ;;\n  good|best)\n    echo ;;&\n  best) ;;\nesac\nmodes=(\n  best\n)\necho "$(echo "a; best")"`;
  expect(withBody("", { [`${A}/run.sh`]: script }).warnings).toEqual([]);
});

test("one cause gives one warning, which has its other places", () => {
  const secret = `password: ${random(17)}9`;
  const body = `Run scripts/a.py. Run scripts/b.py. [c](../c/SKILL.md) ~/notes/here.md\n${fenced("sh", "helm")}`;
  const { warnings } = withBody(
    `${body}\n${secret}\n${secret}`,
    {
      "~/.claude/skills/b/SKILL.md": skill(
        "B",
        `[c](../c/SKILL.md) ~/notes/here.md\n${fenced("sh", "helm")}`,
      ),
      [`${A}/scripts/a.py`]: "",
      [`${A}/scripts/b.py`]: "",
      [`${A}/one`]: "#!/bin/sh\r\n",
      [`${A}/two`]: "#!/bin/sh\r\n",
      "~/notes/here.md": "",
      "memory/MEMORY.md": "[Gone](gone.md)",
      "memory/a.md": "[[gone]] and [[gone]]",
    },
    { deny: ["skills/a/scripts/"] },
  );
  expect(warnings.map(({ code, also }) => `${code} +${also?.length}`)).toEqual([
    "possible_secret +1",
    "missing_sibling +1",
    "missing_sibling +1",
    "dangling_memory_link +1",
    "laptop_path +1",
    "bad_encoding +1",
    "missing_binary +1",
  ]);
});

test("files that a pod or a model cannot read are reported", () => {
  const built = withBody("", {
    [`${A}/run`]: "#!/bin/sh\r\n",
    [`${A}/x.md`]: Buffer.from("\ufeffText", "utf16le"),
  });
  expect(built.warned("bad_encoding")).toEqual(["skills/a/run", "skills/a/x.md"]);
});

test("a skill that asks a person warns when unattended, and can be dropped", () => {
  const more = { ".claude/skills/b/SKILL.md": skill("B", "Do not ask the user.") };
  const asking = (options) => withBody("Ask the user which one.", more, options);
  expect(asking({}).warned("interaction_dependent")).toEqual(["a"]);
  expect(asking({ mode: "attended" }).warnings).toEqual([]);
  expect(asking({ dropInteractive: true })).toMatchObject({
    dropped: ["a interaction_dependent"],
    paths: ["skills/b/SKILL.md"],
  });
});

test.each([
  ["reveiw", "Did you mean --entry review?"],
  ["pdf", "rename its folder"],
])("the unknown entry %s blocks with a way on", (entry, hint) => {
  const tree = { ".claude/commands/review.md": "R", ".claude/skills/pdf/SKILL.md": "P" };
  expect(() => withBody("", tree, { entry })).toThrow(
    expect.objectContaining({ code: "unknown_entry", hint: expect.stringContaining(hint) }),
  );
});

// A pattern that is quadratic would need hours for any of these, and meet the test's time limit.
test.each([
  "a",
  " ",
  "sk-",
  "a.md ",
  "[[",
  "`",
  "@a",
  "<!--",
  "../",
  "token=",
  '"$(',
  "-----BEGIN PRIVATE KEY----- ",
])("a 5 MB line of %j is scanned to its end", (unit) => {
  const line = unit.repeat(5e6 / unit.length);
  const tree = {
    [`${A}/SKILL.md`]: `${line}\n${fenced("sh", line)}\n${fenced("sh", "last")}`,
    "CLAUDE.md": line,
  };
  expect(build(tree).warned("missing_binary")).toContain("last");
});
