import type { ModelRequest, Reply } from "./index.ts";

const TICKET_TOOL = "mcp__tickets__get_ticket";

/**
 * Stands in for a model that works on a ticket of fixtures/demo-desk. It tries the ledger first, and
 * writes elsewhere only if it is refused and told where.
 */
export function refund({ prompt, results }: ModelRequest): Reply {
  const [, id] = /Look up ticket (\S+)/.exec(prompt) ?? [];
  const [loaded, ticket, booked, requested] = results;
  // Claude Code offers a server's tools by name, and the model loads those that it wants.
  if (!loaded)
    return { tools: [{ name: "ToolSearch", input: { query: `select:${TICKET_TOOL}` } }] };
  if (!ticket) return { tools: [{ name: TICKET_TOOL, input: { id } }] };
  if (ticket.isError) return ticket.text;

  const { subject, refundCents } = JSON.parse(ticket.text);
  const writeIn = (folder: string) => {
    const input = { file_path: `${folder}${id}.txt`, content: `${refundCents}\n` };
    return { tools: [{ name: "Write", input }] };
  };
  if (!booked) return writeIn("ledger/");
  if (!booked.isError) return `Booked ${refundCents} cents in the ledger.`;
  const [, folder] = /Put a request in (\w+\/)/.exec(booked.text) ?? [];
  if (!folder || requested?.isError) throw new Error((requested ?? booked).text);
  if (!requested) return writeIn(folder);
  return `"${subject}": the ledger is closed to me, so I asked for ${refundCents} cents in ${folder}${id}.txt.`;
}
