import * as z from "zod";
import { isVariableName, isVariableValue } from "../bundle/env.ts";
import { nameSchema } from "../lockfile.ts";

const text = z.string().max(4096).refine(isVariableValue, "must not hold a NUL byte");

/** What a bundle needs of its pool, or the part of that which the pool lacks. */
export const poolNeedsSchema = z.object({
  programs: z.array(text).max(1000),
  variables: z.array(text.refine(isVariableName, "must be the name of a variable")).max(1000),
});

/** `path` is the settings' PATH, which a leaf has in front of the pod's. */
export const probeSchema = poolNeedsSchema.extend({ pool: nameSchema, path: text.default("") });

export type PoolNeeds = z.infer<typeof poolNeedsSchema>;
export type Probe = z.infer<typeof probeSchema>;
