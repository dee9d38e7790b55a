import { describe, expect } from "@effect/vitest"
import { Context, Effect, Exit, Layer, Scope, Stream } from "effect"
import { Bulkhead, CircuitBreaker, Policy, RateLimiter, Retry, Timeout } from "effect-resilience"
import * as H from "../support/harness.ts"

const { advance, boom, delayed, dependency, ok, resultOf, resultsOf, start, startMany, test } = H

const tripsAtOnce = { window: { consecutive: 1 } } as const

describe("services", () => {
  class Risk extends Policy.Service<Risk>()("risk", { circuitBreaker: tripsAtOnce }) {}

  test("the Layer holds the state, and errors name the policy", function* () {
    const program = Effect.all([resultOf(Risk.protect(boom)), Effect.flip(Risk.protect(ok))])
    for (const _ of H.range(2)) {
      expect(yield* Effect.provide(program, Risk.layer)).toMatchObject([
        "Boom",
        { _tag: "CircuitOpen", policy: "risk" }
      ])
    }
  })

  test("`protect` ignores the arguments that Effect.fn passes it", function* () {
    const score = Effect.fn(function* (_: { key: string }) {
      return yield* boom
    }, Risk.protect)
    const program = Effect.forEach(["a", "b"], (key) => resultOf(score({ key })))
    expect(yield* Effect.provide(program, Risk.layer)).toEqual(["Boom", "CircuitOpen"])
  })

  test("two services of one name stay apart", function* () {
    class Reads extends Policy.Service<Reads>()("db", { idempotent: true, retry: {} }) {}
    class Writes extends Policy.Service<Writes>()("db", { idempotent: false, retry: {} }) {}
    const peer = dependency(boom)
    yield* H.finish(Effect.provide(Writes.protect(peer.call), Layer.mergeAll(Writes.layer, Reads.layer)))
    expect(peer.starts).toHaveLength(1)
  })

  test("each pattern has one", function* () {
    class Breaker extends CircuitBreaker.Service<Breaker>()("breaker", tripsAtOnce) {}
    class Pool extends Bulkhead.Service<Pool>()("pool") {}
    class Quota extends RateLimiter.Service<Quota>()("quota", { limit: 2, per: "1 hour" }) {}
    class Again extends Retry.Service<Again>()("again", { idempotent: true, backoff: H.fixed(10) }) {}
    class Limit extends Timeout.Service<Limit>()("limit", { timeout: 100 }) {}
    const call = Effect.never.pipe(Limit.protect, Quota.protect, Pool.protect, Again.protect, Breaker.protect)
    const layers = Layer.mergeAll(Breaker.layer, Pool.layer, Quota.layer, Again.layer, Limit.layer)
    const { ended } = yield* H.finish(Effect.provide(resultsOf(2, call), layers))
    expect(ended).toEqual([["TimedOut", "CircuitOpen"], 220])
  })

  test("options may be an Effect, so that services share an instance", function* () {
    class Database extends CircuitBreaker.Service<Database>()("database", tripsAtOnce) {}
    const options = Database.use((circuitBreaker) => Effect.succeed({ circuitBreaker }))
    class Reads extends Policy.Service<Reads>()("reads", options) {}
    class Writes extends Policy.Service<Writes>()("writes", options) {}
    const layer = Layer.provide(Layer.mergeAll(Reads.layer, Writes.layer), Database.layer)
    const program = Effect.all([resultOf(Reads.protect(boom)), resultOf(Writes.protect(ok))])
    expect(yield* Effect.provide(program, layer)).toEqual(["Boom", "CircuitOpen"])
  })

  test("the work sees its caller's services", function* () {
    const Tenant = Context.Service<string>("test/Tenant")
    const program = Risk.protect(Tenant.use(Effect.succeed)).pipe(Effect.provideService(Tenant, "acme"))
    expect(yield* Effect.provide(program, Risk.layer)).toBe("acme")
  })
})

describe("keys and sharing", () => {
  test("a key picks a copy of every pattern's state", function* () {
    const policy = yield* Policy.make({
      name: "p",
      circuitBreaker: tripsAtOnce,
      bulkhead: { maxConcurrent: 1 },
      rateLimit: { limit: 1, per: 9_000 }
    })
    const to = (key: string) => policy.protectWith({ key })
    yield* Effect.all([resultOf(to("broken")(boom)), start(to("full")(Effect.never)), to("spent")(ok)])
    const results = yield* Effect.forEach(["broken", "full", "spent", "", "__proto__"], (key) => resultOf(to(key)(ok)))
    expect([...results, yield* policy.protect(ok)]).toEqual([
      "CircuitOpen",
      "BulkheadFull",
      "RateLimited",
      "ok",
      "ok",
      "ok"
    ])
  })

  test("a shared instance is one state whatever the key, unless it is perKey", function* () {
    for (const perKey of [undefined, true]) {
      const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, perKey })
      const rateLimit = yield* RateLimiter.make({ limit: 1, per: 9_000, perKey })
      for (const shared of [{ bulkhead }, { rateLimit }]) {
        const [one, other] = [
          yield* Policy.make({ name: "a", ...shared }),
          yield* Policy.make({ name: "b", ...shared })
        ]
        yield* start(one.protectWith({ key: "x" })(Effect.never))
        const passes = (key: string) => Effect.isSuccess(other.protectWith({ key })(ok))
        expect([yield* passes("x"), yield* passes("y")]).toEqual([false, perKey === true])
      }
    }
  })

  test("a shared breaker keeps its own `expected` for the policies that use it", function* () {
    const circuitBreaker = yield* CircuitBreaker.make({ ...tripsAtOnce, expected: ["NotFound"] })
    const policy = yield* Policy.make({ name: "p", circuitBreaker })
    expect(yield* resultsOf(2, policy.protect(H.notFound))).toEqual(["NotFound", "NotFound"])
  })
})

describe("closing the scope", () => {
  const closable = Effect.fnUntraced(function* <A, E>(make: Effect.Effect<A, E, Scope.Scope>) {
    const scope = yield* Scope.make()
    return [yield* Scope.provide(make, scope), Effect.andThen(Scope.close(scope, Exit.void), H.settle)] as const
  })

  const queues = [
    { bulkhead: { maxConcurrent: 1, maxWait: 9_000 } },
    { rateLimit: { limit: 1, per: 2_000, maxWait: 9_000 } }
  ]
  for (const queue of queues) {
    test(`running calls keep their limits; calls that are new or wait for the ${Object.keys(queue)} are interrupted`, function* () {
      const [policy, close] = yield* closable(Policy.make({ name: "p", timeout: 1_000, ...queue }))
      const calls = yield* startMany(2, policy.protect(Effect.never))
      const reader = yield* start(Stream.runDrain(policy.events))
      yield* Effect.andThen(advance(100), close)
      calls.push(yield* H.finish(policy.protect(Effect.never)))
      expect(calls.flatMap(({ ended }) => ended)).toEqual(["TimedOut", 1_000, "interrupted", 100, "interrupted", 100])
      expect([reader.ended?.[1], yield* H.pendingSleeps]).toEqual([100, 0])
    })
  }

  test("a call in its backoff makes no further attempt", function* () {
    const [policy, close] = yield* closable(
      Policy.make({ name: "p", idempotent: true, retry: { backoff: H.fixed(100) } })
    )
    const peer = dependency(boom)
    const call = yield* start(policy.protect(peer.call))
    yield* H.finish(close)
    expect([call.result, peer.starts]).toEqual(["Boom", [0]])
  })

  test("one policy's closing leaves a shared bulkhead, and the others' waiters, alone", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: 9_000 })
    const [leaving, close] = yield* closable(Policy.make({ name: "leaving", bulkhead }))
    const staying = yield* Policy.make({ name: "staying", bulkhead })
    const calls = [...(yield* startMany(2, leaving.protect(delayed(100, ok)))), yield* start(staying.protect(ok))]
    yield* H.finish(close)
    expect(calls.flatMap(({ ended }) => ended)).toEqual(["ok", 100, "interrupted", 0, "ok", 100])
  })

  test("whoever waits for a forced-open breaker is interrupted", function* () {
    const [breaker, close] = yield* closable(CircuitBreaker.make({ initialState: "ForcedOpen" }))
    const waiter = yield* start(breaker.awaitAllowed)
    yield* close
    expect(waiter.result).toBe("interrupted")
  })
})
