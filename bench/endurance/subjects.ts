// What the endurance run calls through, and the settings that its reloads move between.
import { Effect, Random, Stream } from "effect"
import { Bulkhead, CircuitBreaker, Fallback, Policy, RateLimiter, Retry } from "effect-resilience"
import type { Engine } from "../../src/engine/Engine.ts"
import { engineOf } from "../../src/engine/handle.ts"
import type { Written } from "../../src/internal/options/merge.ts"

export type Work = Effect.Effect<unknown, unknown>

export interface Subject {
  readonly engine: Engine
  readonly protectWith: (options: Policy.CallOptions) => (work: Work) => Work
  readonly reloads: ReadonlyArray<Written>
}

const maxKeys = 500
const backoff = { initial: 5, max: 20 }
const breaker = { openFor: 100, probeTimeout: 40 }
const rate = { limit: 30, per: 100, maxWait: 20 }

const breakers = [{ window: { consecutive: 5 } }, { window: { time: 500 }, probes: 1 }, { slowCall: { after: 20 } }]
const bulkheads = [
  { maxConcurrent: 2 },
  { maxConcurrent: 6, maxWait: 0, maxPerTenant: 2 },
  { maxConcurrent: "adaptive", initialLimit: 4 },
  { maxConcurrent: "adaptive", maxWait: 0, maxLimit: 8 }
]
const rates = [{ limit: 10 }, { burst: 5 }, { also: { all: { limit: 200, per: 100, acrossKeys: true } } }]
const everything = [
  ...breakers.map((circuitBreaker) => ({ circuitBreaker })),
  ...bulkheads.map((bulkhead) => ({ bulkhead, hedge: { after: 4 } })),
  ...rates.map((rateLimit) => ({ rateLimit, order: "retry-outside" })),
  { hedge: false, throttle: false }
]

const subject = (
  made: { readonly protect: unknown; readonly protectWith: Subject["protectWith"] },
  reloads: ReadonlyArray<Written>,
  protectWith = made.protectWith
): Subject => ({ engine: engineOf(made), protectWith, reloads })

export const makeSubjects = Effect.gen(function* () {
  const circuitBreaker = yield* CircuitBreaker.make({ ...breaker, maxKeys, perKey: true })
  const bulkhead = yield* Bulkhead.make({ maxConcurrent: 8, maxWait: 30, maxKeys })
  const rateLimit = yield* RateLimiter.make({ ...rate, maxKeys, perKey: true })
  const retry = yield* Retry.make({ idempotent: true, backoff })
  const common = { idempotent: true, timeout: 50, deadline: 120, maxKeys, retry: { backoff } }
  const sharing = yield* Policy.make({ ...common, name: "sharing", circuitBreaker, bulkhead, rateLimit })
  const adaptive = yield* Policy.make({ ...Policy.adaptive, ...common, name: "adaptive" })
  const whole = yield* Policy.make({
    ...common,
    name: "whole",
    circuitBreaker: breaker,
    hedge: {},
    throttle: { window: 200 },
    bulkhead: { maxConcurrent: 6, maxWait: 30, maxQueue: 10 },
    rateLimit: rate
  })
  // A reader that never keeps up.
  yield* Effect.forkScoped(Stream.runForEach(whole.events, () => Effect.sleep(100)))

  const each = (section: string, choices: ReadonlyArray<Written>) => choices.map((choice) => ({ [section]: choice }))
  return [
    subject(circuitBreaker, each("circuitBreaker", breakers)),
    subject(bulkhead, each("bulkhead", bulkheads)),
    subject(rateLimit, each("rateLimit", rates)),
    subject(retry, each("retry", [{ maxAttempts: 2 }, { maxAttempts: 4 }])),
    subject(sharing, [{ timeout: 20 }, { timeout: 60 }], (options) =>
      sharing.protectWith({ ...options, fallback: Fallback.value("fell back") })
    ),
    subject(adaptive, [{}, ...each("bulkhead", bulkheads)]),
    subject(whole, everything)
  ]
})

export const reloadAll = Effect.fnUntraced(function* (subjects: ReadonlyArray<Subject>) {
  for (const { engine, reloads } of subjects) {
    const overrides = reloads[Math.floor((yield* Random.next) * reloads.length)] ?? {}
    yield* Effect.flatten(Effect.fromResult(engine.prepare(overrides)))
  }
})
