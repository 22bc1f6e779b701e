import { type Command, Option } from "commander";
import { retryChecksOption, skipChecksOption } from "./checks.ts";
import { examples, runs, withClusterOptions, withTimeout } from "./define.ts";

export function defineCopyCommand(program: Command): void {
  const copy = program
    .command("copy")
    .description("Carry one digest, with its lockfile, to another namespace, cluster or registry")
    .argument("<bundle>", "a PromotedBundle's name, for what it serves, or a digest")
    .optionsGroup("From:");
  withClusterOptions(copy)
    .option("--revision <number|digest>", "another revision of that name than the current one")
    .addOption(
      new Option("--from-oci <repository>", "a registry, in place of a cluster").conflicts([
        "kubeconfig",
        "context",
        "namespace",
        "revision",
      ]),
    )
    .option("--from-plain-http", "reach the bundle's registry without TLS")
    .optionsGroup("To:")
    .option("--to-kubeconfig <file>", "the target's kubeconfig (default: the source's)")
    .option("--to-context <name>", "the target's context (default: the source's)")
    .option("--to-namespace <name>", "the target's namespace (default: -n, or its context's)")
    .option(
      "--to-oci <repository>",
      "a registry, which a target namespace then names as its source",
    )
    .option("--to-plain-http", "reach that registry without TLS")
    .option("--name <name>", "the name of the PromotedBundle there (default: the same)")
    .option("--pool <name>", "the pool to warm (default: the target's, or else the source's)")
    .option("--pull-secret <name>", "the Secret with which the target reads the registry")
    .addOption(
      new Option("--no-source", "have the target name no registry").conflicts("pullSecret"),
    )
    .option("--no-signatures", "leave the signatures behind")
    .optionsGroup("Options:")
    .option("--plain-http", "reach both registries without TLS")
    .option("-y, --yes", "do not ask before personal files reach more readers")
    .option("--out <file>", "also write the target's lockfile, for `promote manifest`")
    .option("--no-apply", "only upload the blob, for a resource that GitOps applies")
    .option("--take-over", "replace a resource that GitOps manages, or that holds another's files")
    .addOption(
      new Option(
        "--candidate",
        "warm it and check its start, but do not make it current",
      ).conflicts("apply"),
    )
    .addOption(retryChecksOption().conflicts("apply"))
    .addOption(skipChecksOption().conflicts(["apply", "candidate"]))
    .option("--no-wait", "do not wait for Ready");
  withTimeout(copy).addHelpText(
    "after",
    examples(
      "promote copy billing -n staging --to-namespace production",
      "promote copy billing --revision 7 --to-context prod --to-oci registry.example.com/prod/billing",
      "promote copy sha256:4f2a… --from-oci registry.example.com/team/billing --to-namespace agents",
    ),
  );
  runs(copy, async () => (await import("../commands/copy.ts")).copy);
}
