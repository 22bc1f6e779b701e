import { type Script, startScriptedModel } from "./index.ts";
import { refund } from "./refund.ts";
import { triage } from "./triage.ts";

const script: Script = (request) =>
  request.prompt.includes("Look up ticket") ? refund(request) : triage(request);

await startScriptedModel(script, { host: "0.0.0.0", port: 8080 });
