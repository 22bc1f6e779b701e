/** A `case.yaml`, as JSON. */
export function caseFile(name: string, prompt: string, graders: object[], more = {}) {
  const { execution, ...rest } = more;
  return JSON.stringify({
    schema_version: "1.1",
    name,
    runs: 1,
    execution: { prompt, ...execution },
    graders: graders.map((grader, index) => ({ name: `g${index}`, ...grader })),
    ...rest,
  });
}

export const contains = (pattern: string, more = {}) => ({ type: "regex", pattern, ...more });

/** A rubric that makes `act` give these answers, one for each vote, and then the last again. */
export const rubric = (...answers: string[]) => `ANSWER ${JSON.stringify(answers)} END`;

/** A prompt that makes `act` call Claude Code's tools, one a turn, and then give `answer`. */
export function play(calls: [string, object][], answer = "Done.") {
  return `PLAY ${Buffer.from(JSON.stringify({ calls, answer })).toString("hex")}`;
}

const IN_PI = {
  Bash: (input) => ["bash", input],
  Read: ({ file_path }) => ["read", { path: file_path }],
  Write: ({ file_path, content }) => ["write", { path: file_path, content }],
  Edit: ({ file_path, old_string, new_string }) => [
    "edit",
    { path: file_path, edits: [{ oldText: old_string, newText: new_string }] },
  ],
  Glob: (input) => ["find", input],
  Grep: (input) => ["grep", input],
  Skill: (input) => ["skill", input],
  Agent: ({ run_in_background: _, ...input }) => ["task", input],
};

export const subagent = (prompt: string): [string, object] => [
  "Agent",
  { description: "A part", prompt, subagent_type: "general-purpose", run_in_background: false },
];

/** Gives a model that is both the agent, on either runtime, and the judge. */
export function act() {
  const votes = new Map<string, number>();
  return ({ prompt, tools, results }) => {
    if (tools.length === 0) return vote(prompt, votes);
    const [, hex] = /PLAY (\w+)/.exec(prompt) ?? [];
    if (!hex) return prompt;
    const { calls, answer } = JSON.parse(Buffer.from(hex, "hex").toString());
    const [tool, given] = calls[results.length] ?? [];
    if (!tool) return answer;
    const [name, input] = tools.includes("read") ? IN_PI[tool](given) : [tool, given];
    return { text: `Step ${results.length + 1}.`, tools: [{ name, input }] };
  };
}

function vote(prompt: string, votes: Map<string, number>) {
  const [, wanted] = /LOOK FOR <(.*?)>/.exec(prompt) ?? [];
  if (wanted) return prompt.split(wanted).length > 2 ? "PASS" : "FAIL";
  const answers = JSON.parse(/ANSWER (.*) END/.exec(prompt)[1]);
  const cast = votes.get(prompt) ?? 0;
  votes.set(prompt, cast + 1);
  return answers[cast] ?? answers.at(-1);
}

/** A rubric that passes if the judge is shown this text anywhere else. */
export const lookFor = (text: string) => `LOOK FOR <${text}>`;
