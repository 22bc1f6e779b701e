import { EXIT, type ReasonTable } from "./define.ts";

export const evalReasons = {
  invalid_eval_case: {
    kind: "refused",
    meaning: "A case in .claude/evals cannot be read, has no grader, or uses what promote lacks.",
    remedy: "Correct it as docs/evals.md shows, or leave it behind with `--deny evals/NAME`.",
    exit: EXIT.usage,
  },
  unknown_eval_case: {
    kind: "refused",
    meaning: "The revision has no case of that name, or no cases at all.",
    remedy: "The lockfile's `evals` lists the cases. docs/evals.md shows how to write one.",
    exit: EXIT.usage,
  },
  scaffold_failed: {
    kind: "failed",
    meaning: "A case's scaffold_script failed, or ran for over two minutes. The run scores 0.",
    remedy: "Correct the script, and check that the pool's image has the programs that it runs.",
  },
  cases_failed: {
    kind: "failed",
    meaning: "A case scored below the threshold.",
    remedy: "Read the transcript of its worst run, then correct the configuration or the case.",
  },
} satisfies ReasonTable;
