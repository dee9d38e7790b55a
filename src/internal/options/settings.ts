// Options with every default filled in. Times are milliseconds, and Infinity stands for none.
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Backoff from "../../../schedules/Backoff.ts"
import { defaultMaxRetryAfter } from "../../../schedules/internal/failures.ts"
import { type BudgetTerms, defaultTerms } from "../../../schedules/internal/Ledger.ts"
import type { Outcome } from "../../Outcome.ts"
import { conflicts, mainLimit } from "./conflicts.ts"
import { isSection, type Written } from "./merge.ts"
import { decodeOptions, type Problem } from "./problems.ts"
import { type AnySchedule, type Decoded, type Inspector, Options } from "./schema.ts"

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

type Section<Name extends keyof Decoded> = NonNullable<Decoded[Name]>

export const defaultOpenFor: BackoffSettings = {
  initial: 5_000,
  factor: 2,
  max: 30_000,
  jitter: "proportional",
  spread: 0.2
}

const backoffWaits = (given: Partial<BackoffSettings>, defaults: BackoffSettings): Waits => {
  const initial = given.initial ?? Math.min(defaults.initial, given.max ?? Infinity)
  const backoff = { ...defaults, max: Math.max(defaults.max, initial), ...given, initial }
  return { backoff, schedule: Backoff.exponential(backoff) }
}

const openForWaits = (openFor: Section<"circuitBreaker">["openFor"] = {}): Waits => {
  if (openFor === Infinity) return openForWaits(Number.MAX_SAFE_INTEGER)
  if (Predicate.isNumber(openFor)) {
    return backoffWaits({ initial: openFor, max: openFor, factor: 1, jitter: "none" }, defaultOpenFor)
  }
  return isSection(openFor)
    ? backoffWaits(openFor, defaultOpenFor)
    : { schedule: openFor as AnySchedule, backoff: undefined }
}

const retrySettings = (retry: Section<"retry">): RetrySettings => ({
  maxAttempts: retry.maxAttempts ?? 3,
  when: retry.when,
  maxRetryAfter: retry.maxRetryAfter ?? defaultMaxRetryAfter,
  ...(retry.schedule
    ? { schedule: retry.schedule, backoff: undefined }
    : backoffWaits(retry.backoff ?? {}, Backoff.defaults))
})

const breakerSettings = (breaker: Section<"circuitBreaker">, timeout: number): BreakerSettings => ({
  window: breaker.window && Object.keys(breaker.window).length > 0 ? breaker.window : { calls: 100, time: 30_000 },
  minimumCalls: breaker.minimumCalls ?? 10,
  failureRate: breaker.failureRate ?? 0.5,
  slowCall: breaker.slowCall ? { after: Infinity, rate: 0.5, ...breaker.slowCall } : undefined,
  probes: breaker.probes ?? 3,
  openFor: openForWaits(breaker.openFor),
  probeTimeout: breaker.probeTimeout ?? Math.max(30_000, Number.isFinite(timeout) ? timeout : 0),
  probeFollowsTimeout: breaker.probeTimeout === undefined,
  initialState: breaker.initialState ?? "Closed"
})

const adaptiveSettings = (
  { minLimit = 1, initialLimit, maxLimit }: Section<"bulkhead">,
  patience: number
): AdaptiveSettings => {
  const max = maxLimit ?? Math.max(10_000, minLimit, initialLimit ?? 0)
  return { patience, minLimit, maxLimit: max, initialLimit: initialLimit ?? Math.min(max, Math.max(minLimit, 1_000)) }
}

const bulkheadSettings = (bulkhead: Section<"bulkhead">, timeout: number): BulkheadSettings => {
  const { maxConcurrent = 25 } = bulkhead
  // An adaptive limit is sometimes too low for a moment. The queue keeps that from refusing healthy traffic.
  const maxWait = bulkhead.maxWait ?? (maxConcurrent === "adaptive" ? Math.min(timeout, 5_000) : 0)
  const adaptive = maxConcurrent === "adaptive" ? adaptiveSettings(bulkhead, maxWait) : undefined
  return {
    maxConcurrent: adaptive?.maxLimit ?? (maxConcurrent as number),
    adaptive,
    maxWait,
    maxQueue: bulkhead.maxQueue ?? (adaptive ? 10_000 : 100),
    queue: bulkhead.queue ?? (adaptive ? "adaptive" : "fifo"),
    maxPerTenant: bulkhead.maxPerTenant ?? Infinity,
    tenants: new Map(Object.entries(bulkhead.tenants ?? {}))
  }
}

const rateLimitSettings = ({ also = {}, maxWait, maxQueue, ...main }: Section<"rateLimit">): RateLimitSettings => ({
  limits: [[mainLimit, { ...main, acrossKeys: false }] as const, ...Object.entries(also)].map(([name, rate]) => ({
    name,
    // `conflicts` has made sure of both.
    limit: rate.limit as number,
    per: rate.per as number,
    burst: rate.burst,
    acrossKeys: rate.acrossKeys ?? false
  })),
  maxWait: maxWait ?? 0,
  maxQueue: maxQueue ?? 10_000
})

const withDefaults = (options: Decoded): Settings => {
  const timeout = options.timeout === false ? Infinity : (options.timeout ?? 10_000)
  return {
    idempotent: options.idempotent ?? false,
    timeout,
    deadline: options.deadline ?? Infinity,
    retry: options.retry && retrySettings(options.retry),
    hedge: options.hedge ? { after: undefined, maxHedges: 2, ...options.hedge } : undefined,
    throttle: options.throttle ? { factor: 2, window: 3_000, ...options.throttle } : undefined,
    budget:
      (options.retry || options.hedge) && options.budget !== false ? { ...defaultTerms, ...options.budget } : undefined,
    circuitBreaker: options.circuitBreaker && breakerSettings(options.circuitBreaker, timeout),
    bulkhead: options.bulkhead && bulkheadSettings(options.bulkhead, timeout),
    rateLimit: options.rateLimit && rateLimitSettings(options.rateLimit),
    expected: options.expected ?? [],
    classify: options.classify,
    order: options.order ?? "retry-inside",
    maxKeys: options.maxKeys ?? 10_000
  }
}

/** Checks options that `merge` has put together, and fills in the defaults. */
export const resolve = (options: Written): Result.Result<Settings, ReadonlyArray<Problem>> => {
  const decoded = decodeOptions(Options, options)
  const problems = [...(Result.isFailure(decoded) ? decoded.failure : []), ...conflicts(options)]
  return problems.length > 0 ? Result.fail(problems) : Result.map(decoded, withDefaults)
}
