/** Where a push comes from, as far as that is known. It goes into annotations, never the digest. */
export interface Origin {
  commit?: string;
  pushedBy?: string;
  personalFilesOf?: string;
  /** For a rollback: the digest that was pushed last. */
  rolledBackFrom?: string;
}
