/** Resilience for `effect/http`, in both directions. */
export * as Correlation from "./Correlation.ts"
export * as Idempotency from "./idempotency/Idempotency.ts"
export * as IdempotencyStore from "./idempotency/IdempotencyStore.ts"
export * as Problem from "./Problem.ts"
export * as WireHeaders from "./WireHeaders.ts"
