import { posix } from "node:path";
import type { ModelRequest, Reply } from "./index.ts";

/**
 * Stands in for a model that works on a ticket of fixtures/demo. It knows the steps and nothing
 * else: every path comes from the request, and every figure from a tool's result.
 */
export function triage({ system, prompt, results }: ModelRequest): Reply {
  const failed = results.find(({ isError }) => isError);
  if (failed) throw new Error(failed.text);
  const [, plan, days] = /(\w+) plan\D+(\d+) days/.exec(prompt) ?? [];
  if (!plan)
    return 'This model is scripted, and only knows tickets like "Team plan, cancelled after 9 days".';

  const skillPath = capture(system, /<location>(.*refund-policy.*)<\/location>/);
  const memoryIndex = capture(system, /path="(.*MEMORY\.md)"/);
  const beside = (path: string, name: string) => posix.join(posix.dirname(path), name);
  const [skill, cases = "", prices = "", cents, finding] = results.map(({ text }) => text);
  if (!skill) return { tools: [read(skillPath)] };
  if (!cases) {
    const sibling = beside(skillPath, capture(skill, /\]\((.*\.md)\)/));
    const memory = beside(memoryIndex, capture(system, /\[Plan prices\]\((.*)\)/));
    return { tools: [read(sibling), read(memory)] };
  }
  const price = capture(prices, new RegExp(`\\| ${plan} \\| (\\d+)`, "i"));
  const command = `${capture(skill, /(\S+\.sh) PRICE/)} ${price} ${days} 30`;
  if (!cents) return { tools: [{ name: "bash", input: { command } }] };
  const row = Number(days) <= 14 ? "Cancelled within" : "Cancelled later";
  const approval = capture(cases, new RegExp(`${row}.*\\| (.+) \\|`));
  const input = {
    title: "Prices have no currency",
    body: "plan-prices.md gives cents of no named currency.",
  };
  if (!finding) return { tools: [{ name: "report_finding", input }] };
  return `Recommend a refund of ${cents.trim()} of ${price} cents. Approval: ${approval}.`;
}

function read(path: string) {
  return { name: "read", input: { path } };
}

function capture(text: string, pattern: RegExp): string {
  const [, found] = pattern.exec(text) ?? [];
  if (!found) throw new Error(`Nothing matches ${pattern}.`);
  return found;
}
