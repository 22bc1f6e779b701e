import * as z from "zod";

/** How every runtime offers `RunningLeaf.report` to its model. */
export const FINDING_TOOL = {
  name: "report_finding",
  description:
    "Reports something you learned that later runs should know, such as a fact that memory lacks or has wrong. It is returned beside your result, for a person to review.",
  input: z.object({ title: z.string().min(1).max(200), body: z.string().max(10_000) }),
};
