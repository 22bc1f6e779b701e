import { randomUUID } from "node:crypto";
import pMap from "p-map";
import { openHarness } from "../../core/leaf/open-harness.ts";
import type { ScriptedModel } from "../../scripts/scripted-model/index.ts";
import type { Input } from "../input.ts";
import { type Case, timed, until } from "../measure.ts";
import type { Rig } from "../rig.ts";

const LINE = { short: 200, long: 20_000, timed: 100 };

/** Each run leaves 20,000 records, so with the chart's Redis there is room for about five. */
export async function* lineCases(
  rig: Rig,
  input: Input,
  model: ScriptedModel,
): AsyncGenerator<Case> {
  await rig.push(input, "line");
  const configRef = await rig.kubectl("get", "pb", "line", "-o", "jsonpath={.status.digest}");
  const pods = (await rig.pods()).length;
  const harness = await openHarness(rig.api);

  /** Times leaves from submission to result, while so many of a lower priority wait. */
  async function aheadOf(waiting: number) {
    const run = randomUUID();
    const submit = (prompt: string, priority: number) =>
      harness.submit({ sessionId: randomUUID(), kind: "prompt", configRef, prompt, run, priority });
    const podsAreFree = Promise.withResolvers<void>();
    model.script = ({ prompt }) => {
      model.requests.length = 0;
      return prompt === "Wait." ? podsAreFree.promise.then(() => "Done.") : "Done.";
    };
    await pMap(Array(pods + waiting).keys(), () => submit("Wait.", -1), { concurrency: 100 });
    await until(async () => (await harness.list({ status: "running" })).length === pods);
    const running = await harness.list({ status: "running" });
    const ms = await timed(async () => {
      const ahead = await pMap(Array(LINE.timed).keys(), () => submit("Go.", 0));
      await pMap(running, ({ sessionId }) => harness.cancel(sessionId));
      const results = await pMap(ahead, ({ sessionId }) => harness.wait(sessionId));
      if (results.some(({ status }) => status !== "responded")) throw new Error("A leaf failed.");
    });
    await harness.cancelAll({ run });
    podsAreFree.resolve();
    await until(async () => (await harness.queue()).length === 0);
    return ms;
  }

  try {
    yield {
      name: `${LINE.timed} leaves through a line of ${LINE.long}`,
      target: 0.9,
      baseline: { name: `a line of ${LINE.short}`, run: () => aheadOf(LINE.short) },
      ours: () => aheadOf(LINE.long),
    };
  } finally {
    harness.close();
  }
}
