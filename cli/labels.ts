import { PromoteError } from "../core/error.ts";
import { type Labels, labelKeySchema, labelsSchema } from "../core/leaf/labels.ts";

/** Reads the values of `--label`. With none it gives nothing, which leaves an envelope as it was. */
export function parseLabels(given: string[] = []): Labels | undefined {
  const labels = new Map<string, string>();
  for (const label of given) {
    const [, name, value] = /^([^=]*)=(.*)$/s.exec(label) ?? [];
    if (name === undefined || value === undefined) throw refusal(`"${label}" has no value`);
    const badName = labelKeySchema.safeParse(name).error?.issues[0];
    if (badName) throw refusal(`"${name}": ${badName.message}`);
    if ((labels.get(name) ?? value) !== value) throw refusal(`"${name}" has two values`);
    labels.set(name, value);
  }
  if (labels.size === 0) return undefined;
  const { data, error } = labelsSchema.safeParse(Object.fromEntries(labels));
  if (data) return data;
  const [issue] = error.issues;
  throw refusal([...(issue?.path ?? []), issue?.message].join(": "));
}

function refusal(problem: string): PromoteError {
  return new PromoteError("usage", `--label ${problem}.`, {
    hint: "Give each label once, as in --label team=billing --label ticket=4711.",
  });
}
