const PERSON = "(?:the |your )?(?:user|human(?: partner)?)";
const QUESTION = new RegExp(
  [
    "AskUserQuestion",
    `\\bask ${PERSON}\\b`,
    `\\b(?:confirm|check) with ${PERSON}\\b`,
    `\\bwait for (?:${PERSON}(?:'s)?|their|explicit) (?:approval|confirmation|response|answer|input|reply|to )`,
    `\\bget ${PERSON}(?:'s)? (?:approval|confirmation)`,
    "\\bask (?:clarifying )?questions one at a time",
  ].join("|"),
  "gi",
);

/** Finds where a prompt tells its reader to ask a person, if it does. */
export function findQuestion(data: Buffer): { offset: number } | undefined {
  const text = data.toString("latin1");
  for (const { index } of text.matchAll(QUESTION)) {
    const before = text.slice(Math.max(0, index - 24), index);
    if (!/(\bnot|n't|\bnever|\bwithout|\bno need to)[ *`]*(use |using |call )?`?$/i.test(before)) {
      return { offset: index };
    }
  }
  return undefined;
}
