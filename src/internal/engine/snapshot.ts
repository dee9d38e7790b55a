import { type BreakerSnapshot, breakerSnapshot } from "../breaker/snapshot.ts"
import { type BulkheadSnapshot, bulkheadSnapshot } from "../bulkhead/controls.ts"
import type { HedgeCounts } from "../hedge/Hedger.ts"
import { type RateLimitSnapshot, rateLimitSnapshot } from "../rateLimit/controls.ts"
import type { RetryCounts } from "../retry/Retrier.ts"
import type { ThrottleSnapshot } from "../throttle/Throttle.ts"
import type { AttemptCounts } from "./Attempts.ts"
import type { Engine } from "./Engine.ts"

/** A policy's counters since it was built and its present state, as plain data. A pattern that it lacks is undefined. */
export interface Snapshot {
  readonly name: string
  readonly attempts: Readonly<AttemptCounts>
  readonly fallbacks: number
  readonly circuitBreaker: BreakerSnapshot | undefined
  readonly retry: Readonly<RetryCounts> | undefined
  readonly hedge: Readonly<HedgeCounts> | undefined
  readonly throttle: ThrottleSnapshot | undefined
  /** How many retries the budget could pay for now, for the key that has least. */
  readonly budget: number | undefined
  readonly bulkhead: BulkheadSnapshot | undefined
  readonly rateLimit: RateLimitSnapshot | undefined
}

export const snapshotOf = ({ name, attempts, fallbacks, patterns }: Engine, now: number): Snapshot => ({
  name,
  attempts: { ...attempts.counts },
  fallbacks,
  circuitBreaker: patterns.circuitBreaker && breakerSnapshot(patterns.circuitBreaker, now),
  retry: patterns.retry && { ...patterns.retry.counts },
  hedge: patterns.hedge && { ...patterns.hedge.counts },
  throttle: patterns.throttle?.snapshot(now),
  budget: patterns.budget?.remaining(now),
  bulkhead: patterns.bulkhead && bulkheadSnapshot(patterns.bulkhead),
  rateLimit: patterns.rateLimit && rateLimitSnapshot(patterns.rateLimit, now)
})
