import { randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { KubeApi } from "../core/kube/api.ts";
import { loadKubeConfig } from "../core/kube/config.ts";
import { podsOf } from "../core/kube/pods.ts";
import { readySandbox } from "../core/sandbox/pod.ts";
import type { Input } from "./input.ts";
import { run, until } from "./measure.ts";

/** The Node that runs the CLI. Builds differ a good deal in how fast they start. */
export const NODE = process.env.BENCH_NODE ?? process.execPath;
export const PROMOTE = resolve("bin/promote.js");

/** A namespace with the chart installed, and a scratch folder. */
export class Rig {
  readonly namespace = `bench-${randomBytes(3).toString("hex")}`;
  readonly api = new KubeApi(loadKubeConfig(), this.namespace);
  readonly dir = mkdtempSync(join(tmpdir(), "promote-bench-"));

  async install(values: object): Promise<void> {
    const file = join(this.dir, "values.json");
    writeFileSync(file, JSON.stringify({ crds: { install: false }, ...values }));
    await this.kubectl("apply", "--server-side", "--force-conflicts", "-f", "crds");
    await this.kubectl("create", "namespace", this.namespace);
    await this.kubectl("create", "secret", "generic", "model", "--from-literal=apiKey=scripted");
    const release = ["promote", "charts/promote", "-n", this.namespace];
    await run("helm", [
      "upgrade",
      "--install",
      ...release,
      "--wait",
      "--timeout=10m",
      "-f",
      ".cluster/values.yaml",
      "-f",
      file,
    ]);
  }

  async remove(): Promise<void> {
    rmSync(this.dir, { recursive: true, force: true });
    await this.kubectl("delete", "namespace", this.namespace, "--wait=false");
  }

  kubectl(...args: string[]): Promise<string> {
    return run("kubectl", ["-n", this.namespace, ...args]);
  }

  /** How to start a process as the user of an input. */
  userOf(input: Input) {
    const { PATH, KUBECONFIG } = process.env;
    return {
      cwd: input.project,
      env: {
        PATH,
        KUBECONFIG,
        HOME: this.dir,
        PROMOTE_MANAGED_DIR: `${this.dir}/managed`,
        CLAUDE_CONFIG_DIR: input.config,
      },
    };
  }

  promote(input: Input, ...args: string[]): Promise<string> {
    return run(NODE, [PROMOTE, ...args], this.userOf(input));
  }

  /** The most memory that one run of a command takes. */
  async peakMiBOf(input: Input, ...args: string[]): Promise<number> {
    const probe = join(this.dir, "probe.cjs");
    writeFileSync(probe, "process.on('exit',()=>console.log('',process.resourceUsage().maxRSS))");
    const output = await run(NODE, ["--require", probe, PROMOTE, ...args], this.userOf(input));
    return Math.round(Number(output.split(" ").at(-1)) / 1024);
  }

  push(input: Input, name: string, pool = "default"): Promise<string> {
    return this.promote(input, "push", "-n", this.namespace, "--name", name, "--pool", pool);
  }

  async pods(pool = "default"): Promise<string[]> {
    const items = await podsOf(this.api, `promote.dev/pool=${pool}`);
    return items.flatMap((pod) => readySandbox(pod, "promote.dev/pool")?.name ?? []);
  }

  async addBusyBoxPool(pool: string, replicas: number): Promise<void> {
    const labels = { "promote.dev/pool": pool };
    const image = readFileSync(".cluster/busybox-image", "utf8").trim();
    // The same kind of volume as the chart's pods have.
    const container = {
      name: "main",
      image,
      command: ["sleep", "86400"],
      volumeMounts: ["workspace", "tmp"].map((name) => ({ name, mountPath: `/${name}` })),
    };
    const pod = {
      terminationGracePeriodSeconds: 0,
      containers: [container],
      volumes: ["workspace", "tmp"].map((name) => ({ name, emptyDir: {} })),
    };
    const spec = {
      replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: pod },
    };
    const body = { apiVersion: "apps/v1", kind: "Deployment", metadata: { name: pool }, spec };
    await this.api.request(this.api.path("apps/v1", "deployments"), { method: "POST", body });
    await until(async () => (await this.pods(pool)).length === replicas);
  }

  /** The resident memory and open sockets of the operator, which must run as one replica. */
  async operatorUsage(): Promise<{ residentMiB: number; peakMiB: number; sockets: number }> {
    const script = "grep -E 'VmRSS|VmHWM' /proc/1/status; ls -l /proc/1/fd | grep -c socket:";
    const text = await this.kubectl(
      "exec",
      "deployment/promote-operator",
      "--",
      "sh",
      "-c",
      script,
    );
    const [peak = 0, resident = 0, sockets = 0] = (text.match(/\d+/g) ?? []).map(Number);
    return { residentMiB: Math.round(resident / 1024), peakMiB: Math.round(peak / 1024), sockets };
  }
}
