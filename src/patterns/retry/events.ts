import type * as Duration from "effect/Duration"
import type { AnyExit, Event } from "../../extend/Pattern.ts"
import type { RetryStopReason } from "../../internal/retryReport.ts"

export interface Retrying extends Event<"Retrying"> {
  /** The attempt that has just ended, from 1. */
  readonly attempt: number
  readonly exit: AnyExit
  readonly delay: Duration.Duration
}

export interface RetryStopped extends Event<"RetryStopped"> {
  readonly reason: RetryStopReason
  readonly attempts: number
  readonly exit: AnyExit
  /** What the last outcome was read from, such as `"status 503"`. */
  readonly source: string | undefined
}

/** Whole calls, by Resilience4j's four kinds, and then single retries. */
export interface RetryCounts {
  successfulWithoutRetry: number
  successfulWithRetry: number
  failedWithoutRetry: number
  failedWithRetry: number
  retries: number
  /** Retries that the budget could not pay for. */
  budgetSpent: number
}
