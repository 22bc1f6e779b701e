import type { WorkflowContext } from "../api.ts";
import type { Run } from "../engine/run.ts";

/** A loaded script, of either dialect. */
export interface Script {
  name: string;
  path: string;
  /** Whether its agents take the project for their working directory, with no way to name another. */
  expectsProject?: boolean;
  /** `nested` is for a script that another one calls. */
  run(context: WorkflowContext<unknown>, run: Run, nested?: boolean): Promise<unknown>;
}

/** A folder of scripts, or one script. A plugin's are named PLUGIN:NAME. */
export interface ScriptDir {
  path: string;
  plugin?: string;
}
