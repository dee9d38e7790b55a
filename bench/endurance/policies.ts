// The parts that call policies directly, and the settings that their reloads move between.
import { Effect, Layer, Stream } from "effect"
import { Balancer, Bulkhead, CircuitBreaker, Fallback, Policy, RateLimiter, Retry } from "effect-resilience"
import type { Options } from "effect-resilience/extend"
import { RedisConnection, RedisSharing } from "effect-resilience/layers/redis"
import { engineOf } from "../../src/engine/handle.ts"
import { startRedis } from "../../test/support/redis.ts"
import { makeDice, type Part } from "./Part.ts"
import { makeTraffic, type Subject } from "./traffic.ts"

type Written = Options.Written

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
  made: { readonly name: string; readonly protect: unknown; readonly protectWith: Subject["protectWith"] },
  reloads: ReadonlyArray<Written>,
  protectWith = made.protectWith
): Subject => ({ engine: engineOf(made), protectWith, reloads })

const each = (section: string, choices: ReadonlyArray<Written>) => choices.map((choice) => ({ [section]: choice }))

const common = { idempotent: true, timeout: 50, deadline: 120, maxKeys, retry: { backoff } }

const makeSubjects = Effect.gen(function* () {
  const circuitBreaker = yield* CircuitBreaker.make({ ...breaker, maxKeys, perKey: true })
  const bulkhead = yield* Bulkhead.make({ maxConcurrent: 8, maxWait: 30, maxKeys })
  const rateLimit = yield* RateLimiter.make({ ...rate, maxKeys, perKey: true })
  const retry = yield* Retry.make({ idempotent: true, backoff })
  const sharing = yield* Policy.make({ ...common, name: "sharing", circuitBreaker, bulkhead, rateLimit })
  const adaptive = yield* Policy.make({ ...Policy.adaptive, ...common, name: "adaptive" })
  const batch = yield* Policy.make({ ...Policy.batch, ...common, name: "batch" })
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

  return [
    subject(circuitBreaker, each("circuitBreaker", breakers)),
    subject(bulkhead, each("bulkhead", bulkheads)),
    subject(rateLimit, each("rateLimit", rates)),
    subject(retry, each("retry", [{ maxAttempts: 2 }, { maxAttempts: 4 }])),
    subject(sharing, [{ timeout: 20 }, { timeout: 60 }], (options) =>
      sharing.protectWith({ ...options, fallback: Fallback.value("fell back") })
    ),
    subject(adaptive, [{}, ...each("bulkhead", bulkheads)]),
    subject(batch, [{}, { pacing: false }, { pacing: { maxQueue: 5 } }]),
    subject(whole, everything)
  ]
})

export const core: Part = {
  calls: 10_000_000,
  callers: 400,
  time: "virtual",
  rest: 1_000,
  start: Effect.flatMap(makeSubjects, makeTraffic)
}

/** Targets come and go all the time, and sometimes there are none. */
export const balancer: Part = {
  ...core,
  calls: 2_000_000,
  start: Effect.gen(function* () {
    const { pick } = yield* makeDice
    let newest = 0
    const nextList = (): Array<string> => {
      newest += pick([0, 1, 1, 8])
      return Array.from({ length: pick([0, 1, 4, 8, 8, 8]) }, (_, age) => `http://replica-${newest - age}`)
    }
    const targets = Stream.map(Stream.tick(100), nextList)
    const ejection = { ejectFor: 50, slowStart: 100 }
    const adaptive = yield* Balancer.make({ ...Policy.adaptive, ...common, name: "adaptive", targets })
    const fixed = yield* Balancer.make({
      ...common,
      name: "fixed",
      targets,
      standby: ["http://far-away"],
      balancer: ejection,
      hedge: {},
      circuitBreaker: breaker,
      bulkhead: { maxConcurrent: 20, maxWait: 30 },
      rateLimit: { ...rate, limit: 500 }
    })
    return yield* makeTraffic([subject(adaptive, [{}, ...each("bulkhead", bulkheads)]), subject(fixed, everything)])
  })
}

/** The same policies, shared through a Redis that hangs, drops its connections and restarts. */
export const redis: Part = {
  calls: 500_000,
  callers: 200,
  time: "real",
  rest: 1_000,
  start: Effect.gen(function* () {
    const { pick } = yield* makeDice
    const server = yield* Effect.acquireRelease(
      Effect.promise(() => startRedis()),
      ({ stop }) => Effect.promise(stop)
    )
    const client = RedisConnection.layer({ url: server.url, timeout: 300 })
    const shared = yield* Layer.build(RedisSharing.layer({ client, expectedReplicas: 2, quorum: 1, timeout: 100 }))
    const traffic = yield* Effect.flatMap(makeSubjects, makeTraffic)
    const faults = [
      Effect.void,
      Effect.acquireUseRelease(
        Effect.sync(server.pause),
        () => Effect.sleep(400),
        () => Effect.sync(server.resume)
      ),
      Effect.promise(() => server.command("CLIENT", "KILL", "TYPE", "normal")),
      Effect.promise(() => server.command("SCRIPT", "FLUSH")),
      Effect.promise(server.restart)
    ]
    const fault = Effect.delay(Effect.uninterruptible(Effect.suspend(() => pick(faults))), 300)
    const sharesAgain = Effect.provide(RedisSharing.status, shared).pipe(
      Effect.delay(20),
      Effect.repeat({ until: ({ sharing }) => sharing, times: 1_000 }),
      Effect.map(({ sharing }) => (sharing ? [] : ["Redis is back, but nothing is shared"]))
    )
    return {
      call: traffic.call,
      disturb: Effect.andThen(fault, traffic.disturb),
      leftovers: Effect.zipWith(traffic.leftovers, sharesAgain, (a, b) => [...a, ...b])
    }
  })
}
