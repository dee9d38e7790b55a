/** Resilience for `effect/http`, in both directions. */
export * as Correlation from "./Correlation.ts"
export * as Problem from "./Problem.ts"
export * as WireHeaders from "./WireHeaders.ts"
