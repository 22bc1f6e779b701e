// Sorts support tickets, and then drafts a summary of the urgent ones.
//
//   promote workflow run triage.mjs --args '{"tickets": ["I was charged twice", "Nice app"]}'
//   promote workflow run triage.mjs --args @tickets.json --harness leaf --bundle billing

const verdict = {
  type: "object",
  properties: { urgent: { type: "boolean" }, reason: { type: "string" } },
  required: ["urgent", "reason"],
  additionalProperties: false,
};

/** @type {import("promote/workflow").Workflow<{tickets?: string[]}>} */
export default async ({ agent, parallel, stage, log, args }) => {
  const { tickets = ["I was charged twice.", "Where do I find my invoices?"] } = args;

  const verdicts = await stage("sort", () =>
    parallel(
      tickets.map((ticket, index) => () => {
        const prompt = `Does this support ticket need an answer today?\n\nTicket: ${ticket}`;
        return agent(prompt, { schema: verdict, label: `ticket ${index + 1}` });
      }),
    ),
  );

  // A failed agent gives null, and its ticket must not pass as harmless.
  const unsorted = tickets.filter((_, index) => verdicts[index] === null);
  const urgent = tickets.filter((_, index) => verdicts[index]?.urgent);
  log(`${urgent.length} of ${tickets.length} tickets are urgent`);
  if (urgent.length === 0) return { urgent, unsorted };

  const summary = await stage("summarize", () =>
    agent(`Summarize these urgent tickets in one paragraph:\n\n${urgent.join("\n")}`),
  );
  return { urgent, unsorted, summary };
};
