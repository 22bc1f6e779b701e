import * as z from "zod";
import { childEnvironment } from "./environment.ts";
import { flags, recordsIn } from "./output.ts";
import { describeExit, type Exit, runPlainAgent, runProcess } from "./process.ts";
import type { Credentials, LocalSettings, Reply, Spawner } from "./spawner.ts";

export function cursorSpawner({ subscriptionOnly, fullAccess }: LocalSettings): Spawner {
  const env = childEnvironment(subscriptionOnly);
  return {
    unsupported: ["maxTurns", "agentType", "entry", "effort", "subagents", "outputs"],
    reportsCost: false,
    local: true,
    probe: (signal) => probe(env, signal),
    async spawn(request) {
      const { options, withoutTools } = request;
      const args = [
        ...["-p", "--trust", ...(fullAccess && !withoutTools ? ["--force"] : [])],
        ...flags({
          "output-format": "json",
          model: options.model,
          mode: withoutTools ? "ask" : undefined,
        }),
      ];
      return replyOf(await runPlainAgent("cursor-agent", args, env, request));
    },
  };
}

const resultSchema = z.object({
  result: z.string(),
  is_error: z.boolean().optional(),
  session_id: z.string().optional(),
});

function replyOf(exit: Exit): Reply {
  const result = recordsIn(exit.stdout, resultSchema).at(-1);
  const reply = { text: result?.result ?? "", childId: result?.session_id };
  if (result && !result.is_error && exit.code === 0) return reply;
  const message = reply.text || describeExit("cursor-agent", exit);
  return { ...reply, error: { code: "agent_failed", message } };
}

async function probe(env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<Credentials> {
  const keyless = { env: childEnvironment(true), signal };
  const { stdout, stderr } = await runProcess("cursor-agent", ["status"], keyless);
  const status = stdout + stderr;
  const key = env.CURSOR_API_KEY ? "CURSOR_API_KEY" : undefined;
  if (/not (logged in|authenticated)/i.test(status)) return { login: false, key };
  return { login: /logged in/i.test(status) || undefined, key };
}
