// Settings are options that have been checked and have every default filled in. Times are milliseconds, and Infinity
// stands for none.
import * as Result from "effect/Result"
import type * as Backoff from "../../../schedules/Backoff.ts"
import type { BudgetTerms } from "../../../schedules/internal/Ledger.ts"
import type { Outcome } from "../../Outcome.ts"
import { conflicts } from "./conflicts.ts"
import { withDefaults } from "./defaults.ts"
import type { Written } from "./merge.ts"
import { decodeOptions, type Problem } from "./problems.ts"
import { type AnySchedule, type Inspector, Options } from "./schema.ts"

export interface BackoffSettings {
  readonly initial: number
  readonly factor: number
  readonly max: number
  readonly jitter: Backoff.Jitter
  readonly spread: number
}

/** A series of waits. `backoff` describes it, unless it is a user's own Schedule. */
export interface Waits {
  readonly schedule: AnySchedule
  readonly backoff: BackoffSettings | undefined
}

export interface RetrySettings extends Waits {
  readonly maxAttempts: number
  readonly when: Inspector<boolean> | undefined
  readonly maxRetryAfter: number
}

export interface WindowSettings {
  readonly calls?: number
  readonly time?: number
  readonly consecutive?: number
}

export interface BreakerSettings {
  readonly window: WindowSettings
  readonly minimumCalls: number
  readonly failureRate: number
  readonly slowCall: { readonly after: number; readonly rate: number } | undefined
  readonly probes: number
  readonly openFor: Waits
  readonly probeTimeout: number
  /** Whether `probeTimeout` is the default, which gives way to a longer timeout of a policy that shares the breaker. */
  readonly probeFollowsTimeout: boolean
  readonly initialState: "Closed" | "ForcedOpen" | "Disabled" | "MetricsOnly"
}

export interface AdaptiveSettings {
  readonly minLimit: number
  readonly initialLimit: number
  readonly maxLimit: number
  /** The bulkhead's `maxWait`. */
  readonly patience: number
}

export interface BulkheadSettings {
  /** For an adaptive limit, the most that it can reach. */
  readonly maxConcurrent: number
  readonly adaptive: AdaptiveSettings | undefined
  readonly maxWait: number
  readonly maxQueue: number
  readonly queue: "fifo" | "adaptive"
  readonly maxPerTenant: number
  readonly tenants: ReadonlyMap<string, { readonly weight?: number; readonly maxConcurrent?: number }>
}

export interface HedgeSettings {
  /** Undefined for the observed p95. */
  readonly after: number | undefined
  readonly maxHedges: number
}

export interface ThrottleSettings {
  readonly factor: number
  readonly window: number
}

export interface LimitSettings {
  readonly name: string
  readonly limit: number
  readonly per: number
  readonly burst: number | undefined
  readonly acrossKeys: boolean
}

export interface RateLimitSettings {
  /** The main limit comes first. */
  readonly limits: ReadonlyArray<LimitSettings>
  readonly maxWait: number
  readonly maxQueue: number
}

export interface Settings {
  readonly idempotent: boolean
  readonly timeout: number
  readonly deadline: number
  readonly retry: RetrySettings | undefined
  readonly hedge: HedgeSettings | undefined
  readonly throttle: ThrottleSettings | undefined
  readonly budget: BudgetTerms | undefined
  readonly circuitBreaker: BreakerSettings | undefined
  readonly bulkhead: BulkheadSettings | undefined
  readonly rateLimit: RateLimitSettings | undefined
  readonly expected: ReadonlyArray<string> | ((error: unknown) => boolean)
  readonly classify: Inspector<Outcome> | undefined
  readonly order: "retry-inside" | "retry-outside"
  readonly maxKeys: number
}

/** Checks options that `merge` has put together, and fills in the defaults. */
export const resolve = (options: Written): Result.Result<Settings, ReadonlyArray<Problem>> => {
  const decoded = decodeOptions(Options, options)
  const problems = [...(Result.isFailure(decoded) ? decoded.failure : []), ...conflicts(options)]
  return problems.length > 0 ? Result.fail(problems) : Result.map(decoded, withDefaults)
}
