import { expect, test } from "vitest";
import { addsPersonalData } from "../../cli/personal-files.ts";
import { untidyLaptop } from "../support/build.ts";

test("a personal file is told of when an option comes to name it, and only then", () => {
  const user = untidyLaptop({
    "memory/MEMORY.md": "Mine.",
    "~/diary/today.md": "Private.",
    "prompt.md": "Shared.",
  });
  const before = user.build().lockfile;
  const today = user.path("~/diary/today.md");
  for (const options of [
    { memoryDir: user.path("~/diary") },
    { systemPrompt: today },
    { appendSystemPrompt: [today] },
  ]) {
    const built = user.build(options);
    expect(addsPersonalData(built, before)).toBe(true);
    expect(addsPersonalData(built, built.lockfile)).toBe(false);
  }
  expect(addsPersonalData(user.build({ systemPrompt: user.path("prompt.md") }), before)).toBe(
    false,
  );
});
