import { startScriptedModel } from "./index.ts";
import { triage } from "./triage.ts";

await startScriptedModel(triage, { host: "0.0.0.0", port: 8080 });
