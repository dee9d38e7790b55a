// The value of every option that was left out.
import * as Predicate from "effect/Predicate"
import * as Backoff from "../../../schedules/Backoff.ts"
import { defaultMaxRetryAfter } from "../../../schedules/internal/failures.ts"
import { defaultTerms } from "../../../schedules/internal/Ledger.ts"
import { mainLimit } from "./conflicts.ts"
import { isSection } from "./merge.ts"
import type { AnySchedule, Decoded } from "./schema.ts"
import type {
  AdaptiveSettings,
  BackoffSettings,
  BreakerSettings,
  BulkheadSettings,
  RateLimitSettings,
  RetrySettings,
  Settings,
  Waits
} from "./settings.ts"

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

export const withDefaults = (options: Decoded): Settings => {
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
