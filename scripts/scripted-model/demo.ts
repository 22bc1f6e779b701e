import { type Script, startScriptedModel } from "./index.ts";
import { refund, TICKET_TOOL } from "./refund.ts";
import { triage } from "./triage.ts";

const script: Script = (request) =>
  request.tools.includes(TICKET_TOOL) ? refund(request) : triage(request);

await startScriptedModel(script, { host: "0.0.0.0", port: 8080 });
