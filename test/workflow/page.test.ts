import { once } from "node:events";
import { utimesSync } from "node:fs";
import { get } from "node:http";
import { expect, test } from "vitest";
import { addressOf, MARKUP, useBrowser } from "../support/browser.ts";
import { journalOf } from "../support/journals.ts";
import { project } from "../support/workflows.ts";

const open = useBrowser();
const RUN = "20270102-154500-9f3a1c";

const BODY = `
  const schema = {type: "object", required: ["bugs"]};
  const files = ["refund.ts", "tax.ts", args.markup];
  const reviews = await stage("review", () =>
    parallel(files.map((file) => () => agent("Review " + file, {schema, label: file}))));
  await stage("lint", () => { throw new Error("No linter."); }).catch(() => {});
  log(args.markup);
  return stage("report", () => agent("Write the report", {label: "report"}));`;

const reply = async ({ prompt, until }) => {
  if (prompt.includes("report")) return until("go").then(() => "Two bugs need a fix.");
  if (prompt.includes("tax.ts")) return { text: "API Error: overloaded", error: true };
  if (prompt.includes("refund.ts") && !prompt.includes("rejected")) return "It looks fine.";
  return { text: JSON.stringify({ bugs: [prompt.split("\n")[0]] }), cost: 0.12 };
};

/** Serves a project whose runs are written by `save`, and opens the run RUN. */
async function openRun(journal, { width = 1360, silentSince = Date.now() } = {}) {
  const p = project("");
  const save = (runId, { lines }, at = Date.now()) => {
    p.write({ [`.promote/workflows/${runId}/journal.jsonl`]: `${lines().join("\n")}\n` });
    utimesSync(p.journalFile(runId), at / 1000, at / 1000);
  };
  save(RUN, journal, silentSince);
  const server = p.start("workflow", "ui");
  const url = await addressOf(server);
  return { page: await open(url.replace("?", `/${RUN}?`), width), save, server };
}

function largeRun() {
  const journal = journalOf(RUN, Date.now() - 1_010_000, { args: { queue: "billing" } });
  journal.stage("classify");
  for (let n = 1; n <= 2000; n++) {
    const from = (n - 1) / 2;
    journal.agent(`ticket ${n}`, {
      prompt: `Classify ticket ${n} by urgency, and name the team that should take it.`,
      stage: "classify",
      from: n <= 1990 ? from : undefined,
      to: n <= 1980 ? from + 4 + ((n * 7) % 13) : undefined,
      costUsd: n === 777 ? 3 : 0.01 + (n % 7) / 200,
      error: n % 400 === 0 ? "The model is overloaded." : undefined,
      retried: n % 310 === 4,
      result: n <= 2 ? "A long answer.\n".repeat(200) : { urgency: "low", team: "billing" },
    });
  }
  for (let n = 1; n <= 2500; n++)
    journal.add(n / 3, "log", { level: "info", message: `line ${n} ${"of the log ".repeat(5)}` });
  return journal;
}

test("the page follows a run to its end, hides none of its troubles, and agent text stays text", async () => {
  const p = project(BODY, reply);
  const { done } = p.launch("flow.mjs", "--args", JSON.stringify({ markup: MARKUP }));
  const page = await open(await addressOf(p.start("workflow", "ui")));
  expect(page.url()).not.toContain("token");

  await page.link("flow");
  await page.texts(".row .badge").toEqual(["succeeded", "failed", "succeeded", "running"]);
  await page.text(".stage").toMatch(/review.*\$0\.26/);
  await page.text("#agent-1 .flag").toBe("retried");
  await page.locator("#agent-1").click();
  await page.text("aside").toMatch(/Review refund.ts.*It looks fine.*"bugs"/s);
  await page.locator("#agent-3").click();
  await page.text("aside pre").toBe(`Review ${MARKUP}`);

  p.write({ go: "" });
  await page.text("header .badge").toBe("succeeded with failures");
  await page.text(".notice").toMatch(/stage lint threw: No linter.*1 of 4 agents failed/s);
  await page.link("Close");
  await page.text("aside").toContain("Two bugs need a fix.");
  expect(await page.locator("main img, main script").count()).toBe(0);
  expect(page.url()).toContain(`/workflows/${(await done).runId}`);
  await page.shoot("ended");

  // The address no longer has the token.
  await page.reload();
  await expect.poll(() => page.title()).toBe("flow · promote");
  await page.link("Runs");
  await page.text("tbody .badge").toBe("succeeded with failures");
});

test("2,000 agents can be filtered, sorted and jumped to, by keyboard too", async () => {
  const { page } = await openRun(largeRun());
  expect(await page.locator("a.row").count()).toBe(50);
  await page.locator("#agent-4").click();
  await page.text("aside").toContain("Attempt 1");
  await page.shoot("large");
  await page.link("failed 4");
  await page.texts(".row .index").toEqual(["400", "800", "1200", "1600"]);
  await page.link("all");
  await page.text(".row .index").toBe("1");
  await page.getByLabel("sort").selectOption("cost");
  await page.text(".row .index").toBe("777");
  await page.getByLabel("sort").selectOption("");
  await page.text(".row .index").toBe("1");

  await page.locator("#agent-1").click();
  await page.text("aside h2").toContain("#1 ");
  const scrolled = (to?: number) =>
    page.locator("aside .card").evaluate((card, to) => (card.scrollTop = to ?? card.scrollTop), to);
  await scrolled(500);
  expect(await scrolled()).toBe(500);
  await page.keyboard.press("j");
  await page.text("aside h2").toContain("#2 ");
  expect(await scrolled()).toBe(0);
  await page.keyboard.press("Escape");
  await page.text("aside h2").toBe("Run");
  await page.focused().toBe("agent-2");
  await page.keyboard.press("]");
  await page.focused().toBe("agent-51");
  await page.keyboard.press("ArrowUp");
  await page.focused().toBe("agent-50");

  await page.keyboard.press("/");
  await page.keyboard.type("#1234");
  await page.texts(".row .label").toEqual(["ticket 1234"]);
  await page.focused().toBe("search");
  await page.keyboard.press("Backspace");
  await page.keyboard.press("Enter");
  await page.focused().toBe("agent-123");

  await page.link("Log 2,500");
  await page.text(".card > .log li").toContain("line 2500 ");
  await page.link("The last page");
  await page.text(".card > .log li:last-child").toContain("line 1 ");
  await page.goto(page.url().replace(/\?.*/, "?agent=1600"));
  await page.text('.row[aria-current="true"]').toContain("ticket 1600");
});

test("in a narrow window the panel covers nothing, and time, cost and a denial are in view", async () => {
  const journal = journalOf(RUN, Date.now() - 60_000);
  const long = `src/${"deeply/nested/".repeat(12)}invoice.ts`;
  journal.agent(long, { from: 1, to: 20, denied: ["Bash(rm -rf build)"] });
  journal.agent("refund.ts", { from: 2, to: 30, costUsd: 12.5 });
  journal.end(31);
  const { page } = await openRun(journal, { width: 1100 });
  await page.text("header .badge").toBe("succeeded with denials");
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await page.text("aside").toContain("Bash(rm -rf build)");
  for (const width of [1100, 390]) {
    await page.setViewportSize({ width, height: 820 });
    const selectors = ["#agent-1", "aside", "#agent-2", ".flag", "#agent-1 .badge"];
    const [row, panel, next, flag, badge] = await Promise.all(
      selectors.map((selector) => page.locator(selector).boundingBox()),
    );
    expect(panel.y).toBeGreaterThanOrEqual(row.y + row.height - 1);
    expect(next.y).toBeGreaterThanOrEqual(panel.y + panel.height - 1);
    expect(flag.x + flag.width).toBeLessThanOrEqual(badge.x);
    expect(await page.fits()).toBe(true);
    await page.shoot(`narrow-${width}`);
  }
});

test("a silent run says how long it lived and how to resume it, and comes back if it was only paused", async () => {
  const startedAt = Date.now() - 200_000;
  const journal = journalOf(RUN, startedAt);
  journal.agent("first", { from: 0.5 });
  journal.agent("second");
  const { page, save } = await openRun(journal, { silentSince: startedAt + 20_000 });
  await page.texts(".badge").toEqual(["crashed", "crashed", "unstarted"]);
  await page.text(".tiles").toContain("20.0s");
  await page.text("header").toContain("/home/ann/triage.mjs");
  await page.text(".command code").toBe(`promote workflow run --resume-from ${RUN}`);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.shoot("crashed");
  journal.end(199);
  save(RUN, journal);
  await page.text("header .badge").toBe("succeeded");
});

test("the focus stays on its run when another appears, and a stopped server is announced", async () => {
  const journal = journalOf(RUN, Date.now() - 5000);
  journal.agent("first", { from: 1 });
  const { page, save, server } = await openRun(journal);
  await page.link("Runs");
  await page.text("h1").toBe("Runs");
  await page.keyboard.press("j");

  const newer = journalOf("20270102-160000-aaaaaa", Date.now(), { name: "newer" });
  newer.agent("only", { from: 0, to: 1, error: "No." });
  newer.end(1);
  save("20270102-160000-aaaaaa", newer);
  await page.texts("tbody .badge").toEqual(["all agents failed", "running"]);
  await page.keyboard.press("Enter");
  await page.text("h1").toBe("triage");

  server.kill();
  await page.texts(".badge").toEqual(["unknown", "unknown"]);
  await page.text("#offline").toContain("The server has stopped");
  expect(await page.locator("#offline").boundingBox()).toMatchObject({ y: 0 });
  await page.shoot("offline");
});

test("the server only reads, and only under its own name and with its token", async () => {
  const url = await addressOf(project("").start("workflow", "ui"));
  const admitted = await fetch(url);
  expect(await admitted.text()).toContain("No runs yet");
  expect(admitted.headers.has("set-cookie")).toBe(false);
  expect((await fetch(url, { method: "POST" })).status).toBe(405);
  for (const path of ["/workflows/none", "/workflows/%2e%2e%2f", "/leaves"])
    expect((await fetch(url.replace("/workflows", path))).status).toBe(404);
  for (const query of ["", `?token=${"0".repeat(32)}`, `?token=${"é".repeat(32)}`])
    expect((await fetch(url.replace(/\?.*/, query))).status).toBe(403);
  const [response] = await once(get(url, { headers: { host: "example.com" } }), "response");
  expect(response.resume().statusCode).toBe(403);
});
