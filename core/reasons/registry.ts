import { EXIT, type ReasonTable } from "./define.ts";

/** Those in CamelCase also appear in conditions. */
export const registryReasons = {
  Fetching: {
    kind: "fetching",
    meaning: "The operator is reading the bundle from its registry.",
    remedy: "Wait. Leaves that name it wait too.",
  },
  RegistryUnreachable: {
    kind: "unreachable",
    meaning: "The registry refuses the connection, breaks it, or answers with a server error.",
    remedy:
      "Check its name, the network and HTTPS_PROXY. A registry without TLS needs --plain-http, and the chart value oci.insecureRegistries.",
  },
  RegistryTimeout: {
    kind: "unreachable",
    meaning: "The registry does not answer in time, or sends too slowly.",
    remedy: "Check the registry, and any firewall or NetworkPolicy on the way to it.",
  },
  RegistryThrottled: {
    kind: "unreachable",
    meaning: "The registry limits the rate of requests, and waiting briefly did not help.",
    remedy: "Try again later, or log in: most registries allow more then.",
  },
  RegistryUntrusted: {
    kind: "machine",
    meaning: "The registry's certificate is not valid for its name, or its authority is unknown.",
    remedy:
      "For a private authority, set NODE_EXTRA_CA_CERTS to its PEM file, and the chart value oci.ca.",
  },
  RegistryDenied: {
    kind: "access",
    meaning: "The registry refuses the login, or the login may not use the repository.",
    remedy:
      "Run `docker login`, or `oras login`. The operator needs a Secret in the chart value oci.pullSecrets.",
  },
  RegistryRedirected: {
    kind: "access",
    meaning: "The registry points to a host that may not be asked, to plain HTTP, or in a circle.",
    remedy:
      "If the host is the registry's own token server or storage, add it to the chart value oci.otherHosts.",
  },
  RegistryRefused: {
    kind: "service",
    meaning: "The registry refuses a request, or does not answer as a registry does.",
    remedy: "Check that the repository exists, takes OCI artifacts and is within its quota.",
  },
  RegistryNotAllowed: {
    kind: "stalled",
    meaning: "The installation does not let its operator read this repository.",
    remedy: "Use another, or have it added to the chart value oci.allowedRegistries.",
  },
  PullSecretUnusable: {
    kind: "access",
    meaning: "The pull Secret is not one of the installation's, is absent, or cannot be read.",
    remedy:
      "Make it with `kubectl create secret docker-registry`, and name it in the chart value oci.pullSecrets.",
  },
  ArtifactMissing: {
    kind: "blob_lost",
    meaning: "The repository does not hold the bundle, or a part of it.",
    remedy: "Run `promote push --oci REPOSITORY`. A copy must keep the tag, bundle-HEX.",
  },
  ArtifactCorrupt: {
    kind: "failed",
    meaning: "What the registry sends does not match its hash. None of it is used.",
    remedy: "Delete the blob from the registry and push again, or check any cache in between.",
  },
  ArtifactTooLarge: {
    kind: "failed",
    meaning: "The registry sends more than the manifest says, or than a bundle may hold.",
    remedy: "Delete the artifact from the registry, and push again.",
  },
  ArtifactInvalid: {
    kind: "failed",
    meaning: "The bundle's tag names something else: an image, or another bundle.",
    remedy: "Run `promote push --oci REPOSITORY`, which sets the tag again.",
  },
  credential_helper_failed: {
    kind: "machine",
    meaning: "The credential helper that Docker's config.json names is absent, or failed.",
    remedy: "Install or unlock it, or set DOCKER_CONFIG to a folder with another config.json.",
  },
  registry_unconfirmed: {
    kind: "refused",
    meaning: "Only the lockfile names the repository, and a lockfile may be a stranger's.",
    remedy: "Log in to the registry, or pass --oci REPOSITORY once. --forget oci drops it.",
    exit: EXIT.usage,
  },
  registry_not_named: {
    kind: "refused",
    meaning: "The resource keeps its revisions in a registry, and this push names none.",
    remedy: "Pass --oci REPOSITORY, or --forget oci to keep new revisions in Redis alone.",
    exit: EXIT.usage,
  },
} satisfies ReasonTable;
