// Has Claude review each file, and Codex try to refute each finding as soon as it exists.
//
//   promote workflow run review.mjs --args '{"files": ["src/a.ts", "src/b.ts"]}'

const bugList = { type: "array", items: { type: "string" }, maxItems: 3 };

/** @type {import("promote/workflow").Workflow<{files: string[]}>} */
export default async ({ agent, parallel, pipeline, stage, args }) => {
  const review = (file) =>
    stage("review", () =>
      agent(`List the worst bugs in ${file}. Change nothing.`, { schema: bugList, label: file }),
    );

  const check = (bug, file) => async () => {
    const prompt = `A review says this of ${file}:\n\n${bug}\n\nRead the file. Is it true?`;
    const confirmed = await agent(prompt, { harness: "codex", schema: { type: "boolean" } });
    return { bug, confirmed };
  };

  const results = await pipeline(args.files, review, (bugs, file) =>
    stage("check", () => parallel(bugs.map((bug) => check(bug, file)))),
  );
  return Object.fromEntries(args.files.map((file, index) => [file, results[index]]));
};
