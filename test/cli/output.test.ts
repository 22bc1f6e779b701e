import { expect, onTestFinished, test } from "vitest";
import { forStdout } from "../../cli/output/style.ts";

test.each([
  [false, "-old\r\n+new \x1b[0m\r\n"],
  [true, "-old\n+new \ufffd[0m\n"],
])("a patch changes only for a terminal (terminal: %s)", (isTTY, expected) => {
  const before = process.stdout.isTTY;
  onTestFinished(() => void Object.assign(process.stdout, { isTTY: before }));
  process.stdout.isTTY = isTTY;
  expect(forStdout("-old\r\n+new \x1b[0m\r\n")).toBe(expected);
});
