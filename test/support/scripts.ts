export const call = (name: string, input: object) => ({ name, input });
export const bash = (command: string, more = {}) => call("bash", { command, ...more });

/** A prompt that makes `obey` call these tools, one a turn. */
export const orders = (...calls: object[]) => `ORDERS ${JSON.stringify(calls)}`;

/** A model that makes the calls in its prompt, and answers with their results as JSON. */
export function obey({ prompt, results }) {
  const [, given] = /ORDERS (.*)/.exec(prompt) ?? [];
  if (!given) return prompt;
  const next = JSON.parse(given)[results.length];
  if (next) return { tools: [next] };
  return JSON.stringify(results.map(({ text, isError }) => (isError ? `ERROR ${text}` : text)));
}

/** What the tools told `obey`. */
export function outputsOf(result): string[] {
  if (result.status !== "responded") throw new Error(`${result.reason}: ${result.message}`);
  return JSON.parse(result.text);
}

/** The effort that a request asks for. A change in mid-conversation is on a message. */
export function effortOf({ body }): string | undefined {
  return [body, ...body.messages].findLast((each) => each.output_config)?.output_config.effort;
}

/** A model that runs the command after the latest `RUN`, and answers with its output. */
export function runLastCommand(tool: "bash" | "Bash") {
  return ({ prompt, results }) => {
    const commands = [...prompt.matchAll(/RUN (.*)/g)];
    if (results.length >= commands.length) return results.at(-1).text;
    return { tools: [call(tool, { command: commands.at(-1)[1] })] };
  };
}
