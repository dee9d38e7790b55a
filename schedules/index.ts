export * as Backoff from "./Backoff.ts"
export * as RetryAfter from "./RetryAfter.ts"
export * as RetryBudget from "./RetryBudget.ts"
