// Compiled in a user's folder with `declaration`, and never run. Every type that is inferred here must have a name
// that the package exports, or a library could not export its policies.
import { Effect, Layer } from "effect"
import {
  Bulkhead,
  CircuitBreaker,
  Fallback,
  LastKnown,
  Policy,
  RateLimiter,
  Retry,
  Timeout,
  WorkQueue
} from "effect-resilience"
import { Observability } from "effect-resilience/layers/observability"
import { Backoff, RetryBudget } from "effect-resilience/schedules"

const limit = { limit: 1, per: "1 second" } as const

export class Risk extends Policy.Service<Risk>()("risk", { idempotent: true, retry: {}, circuitBreaker: {} }) {}
export class Breaker extends CircuitBreaker.Service<Breaker>()("breaker") {}
export class Pool extends Bulkhead.Service<Pool>()("pool") {}
export class Quota extends RateLimiter.Service<Quota>()("quota", limit) {}
export class Again extends Retry.Service<Again>()("again", { idempotent: true }) {}
export class Brief extends Timeout.Service<Brief>()("brief") {}
export class Reads extends Policy.Service<Reads>()(
  "reads",
  Effect.map(Breaker, (circuitBreaker) => ({ circuitBreaker }))
) {}

export const made = {
  policy: Policy.make({ name: "policy", idempotent: true, retry: {}, bulkhead: {}, rateLimit: limit }),
  breaker: CircuitBreaker.make(),
  bulkhead: Bulkhead.make(),
  limiter: RateLimiter.make(limit),
  retry: Retry.make({ idempotent: true }),
  timeout: Timeout.make(),
  lastKnown: LastKnown.make<number>,
  queue: WorkQueue.make,
  budget: RetryBudget.make(),
  backoff: Backoff.exponential(),
  fallback: Fallback.value(0),
  adaptive: Policy.adaptive
}

export const protect = [Risk.protect, Breaker.protect, Risk.protectWith({ key: "eu" })] as const
export const protectWith = [Risk.protectWith, Quota.protectWith] as const
export const score = Effect.succeed(1).pipe(Risk.protectWith({ fallback: Fallback.value(0) }))
export const snapshot = Risk.use((risk) => risk.snapshot)
export const controls = Risk.useSync((risk) => risk.circuitBreaker)
export const layer = Layer.mergeAll(Risk.layer, Quota.layer, Observability.layer())
