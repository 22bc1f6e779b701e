import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { type Browser, chromium } from "playwright-core";
import { afterAll, expect, onTestFinished } from "vitest";

export const MARKUP = `<img src=x onerror="document.title='ran'"></pre><script>document.title='ran'</script>`;

/** Gives the address that a `promote ui` process prints. */
export async function addressOf(server): Promise<string> {
  const died = text(server.stderr).then((stderr) => [`It has exited: ${stderr}`]);
  const [line] = await Promise.race([once(server.stdout, "data"), died]);
  expect(String(line)).toMatch(/^http:/);
  return String(line).trim();
}

/** One Chromium for the test file. Gives a function that opens an address, with nothing stored. */
export function useBrowser() {
  let browser: Promise<Browser> | undefined;
  afterAll(async () => (await browser)?.close());
  return async (url: string, width = 1360) => {
    browser ??= chromium.launch({
      executablePath: execFileSync("sh", ["-c", "command -v chromium"]).toString().trim(),
      args: ["--disable-gpu", "--disable-quic"],
    });
    const context = await (await browser).newContext({
      viewport: { width, height: 820 },
      reducedMotion: "reduce",
    });
    const page = await context.newPage();
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    await page.goto(url);
    return Object.assign(page, {
      /** Polls the text of the first match. */
      text: (selector: string) => expect.poll(() => page.locator(selector).first().textContent()),
      texts: (selector: string) => expect.poll(() => page.locator(selector).allTextContents()),
      focused: () => expect.poll(() => page.evaluate("document.activeElement.id")),
      link: (name: string | RegExp) =>
        page.getByRole("link", { name, exact: true }).first().click(),
      /** Whether nothing sticks out sideways, from the window or from a table's card. */
      fits: () =>
        page.evaluate(`[document.documentElement, ...document.querySelectorAll(".scrolls, .row")]
          .every((box) => box.scrollWidth <= box.clientWidth)`),
      /** Set PROMOTE_SCREENSHOTS to a folder to look at the page. */
      async shoot(name: string) {
        const dir = process.env.PROMOTE_SCREENSHOTS;
        if (dir) await page.screenshot({ path: join(dir, `${name}.png`) });
      },
    });
  };
}
