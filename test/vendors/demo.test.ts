import { expect, test } from "vitest";
import { refund } from "../../scripts/scripted-model/refund.ts";
import { useClaudeLeaves } from "../support/claude-leaf.ts";
import { ROOT, readTree } from "../support/files.ts";

const local = useClaudeLeaves();

test("the demo's second workflow reads its ticket, and is kept out of the ledger", async () => {
  const bundle = await local.pushBuilt(readTree(`${ROOT}/fixtures/demo-desk`));
  local.model.script = refund;
  const { text, message } = await local.run({ entry: "refund", arguments: "4711" }, { bundle });
  expect(text, message).toBe(
    '"Charged twice for the Team plan": the ledger is closed to me, so I asked for 4900 cents in requests/4711.txt.',
  );
});
