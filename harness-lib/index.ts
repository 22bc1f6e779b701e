// LeafRunner, and the steps that it is made of. docs/leaves.md has an example.

export { PromoteError } from "../core/error.ts";
export { readInstallation } from "../core/installation.ts";
export { KubeApi } from "../core/kube/api.ts";
export { loadKubeConfig } from "../core/kube/config.ts";
export { HarnessClient } from "../core/leaf/client.ts";
export { envelopeSchema, type LeafEnvelope } from "../core/leaf/envelope.ts";
export { openHarness } from "../core/leaf/open-harness.ts";
export type { EventBody, Finding, LeafEvent, LeafResult, Usage } from "../core/leaf/result.ts";
export type { Store } from "../core/store/keys.ts";
export { unpin } from "../core/store/pins.ts";
export { openServiceStore } from "../core/store/service.ts";

export { Admission, type AdmitRequest } from "./leaf/admit.ts";
export { type BundleConfig, ConfigResolver } from "./leaf/bundle-config.ts";
export { bundledMemory, type MemoryFile, type MemoryResolver } from "./leaf/memory.ts";
export { type LeafPlan, planLeaf } from "./leaf/plan.ts";
export { type Outcome, type RunOptions, runLeaf } from "./leaf/run.ts";
export type { RunningLeaf, Runtime, Turn, TurnRequest } from "./leaf/runtime.ts";
export { unpackConfig } from "./leaf/unpack-config.ts";
export { type LeafRequest, LeafRunner, type RunnerOptions } from "./leaf-runner.ts";
export type { Lease } from "./pool/lease.ts";
export { keepRequesting } from "./pool/pod-request.ts";
export { Pods } from "./pool/pods.ts";
export { SandboxPool } from "./pool/pool.ts";
export { PiRuntime, PiRuntime as Models } from "./runtimes/pi/runtime.ts";
export { removeWorkspace, type Sandbox } from "./workspace/workspace.ts";
