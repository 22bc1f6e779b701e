/** Claude Code's levels. Pi's thinking levels have the same names. */
export const EFFORTS = ["low", "medium", "high", "xhigh", "max"] as const;
