import { shortDigest } from "../../core/digest.ts";
import type { HistoryEntry } from "../../core/resource/history.ts";
import {
  listedRevisions,
  type PromotedBundle,
  type Revision,
  type Signer,
  type Status,
} from "../../core/resource/schema.ts";
import type { Problem, Verdict } from "../revisions/verifier.ts";
import { type Finding, Lookups } from "./lookups.ts";
import type { SignaturePolicy } from "./policy.ts";

/**
 * Lets one resource's revisions through only if a trusted key has signed them.
 *
 * A signer that the history or the status records is believed for as long as its key is trusted, so
 * a restart or a rollback needs no registry. Only the operator may write either. Of what a pusher
 * writes, the source says where to look, and nothing is believed.
 */
export class SignatureGate {
  readonly #policy: SignaturePolicy;
  readonly #lookups: Lookups;
  /** By digest, as of the last `narrow`. */
  #findings = new Map<string, Finding>();

  constructor(policy: SignaturePolicy, requeue: () => void) {
    this.#policy = policy;
    this.#lookups = new Lookups(policy.findSigner, requeue);
  }

  /** When a registry is next to be asked. */
  get dueAt(): number {
    return this.#lookups.dueAt;
  }

  retryNow(): void {
    this.#lookups.forgetRefusals();
  }

  /** Gives the verdicts on blobs with a problem in place of each that no trusted key covers. */
  async narrow(
    verdicts: Map<string, Verdict>,
    { spec, status }: PromotedBundle,
    history: HistoryEntry[],
  ): Promise<Map<string, Verdict>> {
    const records = [...history, ...listedRevisions(status)];
    const lookedUp = new Set<string>();
    const findings = new Map<string, Finding>();
    const judge = async ([digest, verdict]: [string, Verdict]): Promise<[string, Verdict]> => {
      const isIt = (each: { digest: string }) => each.digest === digest;
      const manifestDigest = (verdict.verified ?? records.find(isIt))?.manifestDigest;
      // Either way the verdict is a problem already, and status lists no such revision.
      if (!manifestDigest || verdict.problem?.reason === "Revoked") return [digest, verdict];
      const source = [spec, ...history].filter(isIt).find((each) => each.source)?.source?.oci;
      const lookUp = () => {
        if (!source) return noSource(digest);
        lookedUp.add(digest);
        return this.#lookups.get(source, { digest, manifestDigest });
      };
      const finding = this.#withoutRegistry(digest, records.filter(isIt)) ?? (await lookUp());
      findings.set(digest, finding);
      return [digest, finding.problem ? { problem: finding.problem } : verdict];
    };
    const narrowed = new Map(await Promise.all([...verdicts].map(judge)));
    this.#findings = findings;
    this.#lookups.keepOnly(lookedUp);
    return narrowed;
  }

  signerOf(digest: string): Signer | undefined {
    return this.#findings.get(digest)?.signer;
  }

  /**
   * Names each revision's signer, and takes out any that has none. The harness runs what status
   * lists, and a status may carry lists over from before the keys changed, as a suspended one does.
   */
  describe(status: Status): Status {
    const signed = (revision: Revision): Revision[] => {
      const signer = this.signerOf(revision.digest) ?? this.#trusted(revision.signer);
      return signer ? [{ ...revision, signer }] : [];
    };
    const candidates = status.candidates?.flatMap(signed);
    const withheld = [...this.#findings]
      .flatMap(([digest, { problem }]) => (problem ? [{ digest, ...shortened(problem) }] : []))
      .sort((a, b) => (a.digest < b.digest ? -1 : 1));
    return {
      ...status,
      revisions: status.revisions?.flatMap(signed),
      pending: status.pending && signed(status.pending)[0],
      candidates: candidates?.length ? candidates : undefined,
      withheld: withheld.length > 0 ? withheld : undefined,
    };
  }

  #withoutRegistry(digest: string, records: Revision[]): Finding | undefined {
    const { keys, faults } = this.#policy.keyring;
    if (keys.length === 0) {
      const message = `No key can be used to verify ${shortDigest(digest)}. ${faults.join(" ")}`;
      return { problem: { reason: "PublicKeyInvalid", message } };
    }
    const signer = records.map((record) => this.#trusted(record.signer)).find(Boolean);
    return signer && { signer };
  }

  /** Under the name that the key has now. */
  #trusted(recorded: Signer | undefined): Signer | undefined {
    return this.#policy.keyring.keys.find(({ signer }) => signer.key === recorded?.key)?.signer;
  }
}

function noSource(digest: string): Finding {
  const message = `This namespace demands a signature, and ${shortDigest(digest)} names no registry that could hold one.`;
  return { problem: { reason: "NoSource", message } };
}

function shortened({ reason, message }: Problem): Problem {
  return { reason, message: message.slice(0, 1024).toWellFormed() };
}
