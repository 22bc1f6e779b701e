import * as z from "zod";
import type { RuleList } from "../claude/tool-rule.ts";
import type { BundleFile } from "./tar.ts";

const RULE_FILE = /^prompt\/(deny|ask)-\d+\.json$/;

/** The permissions.deny or permissions.ask of one settings file, as it travels. Numbers start at 1. */
export function ruleFile({ kind, rules }: RuleList, number: number): BundleFile {
  const data = Buffer.from(`${JSON.stringify(rules, null, 2)}\n`);
  return { path: `prompt/${kind}-${number}.json`, data, executable: false };
}

export function isRuleFile({ path }: { path: string }): boolean {
  return RULE_FILE.test(path);
}

/** `askRules` is the manifest's. Format 1 has no such list for its deny rules, which go by name. */
export function ruleListsIn(files: BundleFile[] = [], askRules: string[] = []): RuleList[] {
  const rulesIn = ({ data }: BundleFile) => z.array(z.string()).parse(JSON.parse(data.toString()));
  const deny = files.filter(({ path }) => RULE_FILE.exec(path)?.[1] === "deny");
  const ask = askRules.map((listed) => {
    const file = files.find(({ path }) => path === listed);
    if (!file) throw new Error(`The bundle's ask rules, ${listed}, are not in a private part.`);
    return file;
  });
  return [
    ...deny.map((file): RuleList => ({ kind: "deny", rules: rulesIn(file) })),
    ...ask.map((file): RuleList => ({ kind: "ask", rules: rulesIn(file) })),
  ];
}
