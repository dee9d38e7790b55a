import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Exit, Fiber, Layer, Logger, Stream } from "effect"
import { HttpClient, HttpClientResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { Bulkhead, Policy, ResilientStream } from "effect-resilience"
import { Chaos } from "effect-resilience/layers/chaos"
import { ResilientClient } from "effect-resilience/layers/http"
import { Script } from "effect-resilience/testing"

class Plain extends Policy.Service<Plain>()("plain", { timeout: "1 second" }) {}

class Risk extends Policy.Service<Risk>()("risk", {
  idempotent: true,
  timeout: "1 second",
  retry: { maxAttempts: 2, backoff: { initial: 100, jitter: "none" } },
  circuitBreaker: { window: { consecutive: 1 } },
  bulkhead: { maxConcurrent: 1 }
}) {}

const withChaos = (...faults: ReadonlyArray<Chaos.Fault>) =>
  Effect.provide(Layer.mergeAll(Plain.layer, Risk.layer, Chaos.layer({ faults })))

/** How the effect ended, and when. */
const settle = Effect.fnUntraced(function* <A, E, R>(effect: Effect.Effect<A, E, R>) {
  const fiber = yield* Effect.forkChild(Effect.all([Effect.exit(effect), Clock.currentTimeMillis]))
  yield* TestClock.adjust("4 seconds")
  return yield* Fiber.join(fiber)
})

const real = Effect.succeed("real")

describe("each kind of fault", () => {
  it.effect.each<[Chaos.Fault, unknown, number, number]>([
    [{ latency: 300 }, Exit.succeed("real"), 300, 1],
    [{ error: "down" }, Exit.fail("down"), 0, 0],
    [{ defect: "bug" }, Exit.die("bug"), 0, 0],
    [{ result: "fake", latency: 50 }, Exit.succeed("fake"), 50, 0],
    [{ result: undefined }, Exit.succeed(undefined), 0, 0],
    [{ error: "lost", afterCall: true }, Exit.fail("lost"), 0, 1],
    [{ error: "down", rate: 0 }, Exit.succeed("real"), 0, 1]
  ])("%j", ([fault, exit, millis, realCalls]) =>
    Effect.gen(function* () {
      const dependency = yield* Script.make([real])
      expect(yield* settle(Plain.protect(dependency.call))).toEqual([exit, millis])
      expect(yield* dependency.count).toBe(realCalls)
    }).pipe(withChaos(fault))
  )

  it.effect.each([false, true])(
    "a result is a stream's one element, and frees what it held: afterCall %s",
    (afterCall) =>
      Effect.gen(function* () {
        let open = 0
        const opened = Effect.acquireRelease(
          Effect.sync(() => open++),
          () => Effect.sync(() => open--)
        )
        const stream = ResilientStream.protect(Stream.unwrap(Effect.as(opened, Stream.make(1, 2))), Risk)
        expect([yield* Stream.runCollect(stream), open]).toEqual([[5], 0])
        yield* (yield* Chaos.Switch).disable
        expect(yield* Stream.runCollect(stream)).toEqual([1, 2])
      }).pipe(withChaos({ result: 5, afterCall }))
  )

  it.effect("latencies add up, before or after the call, and the first ending wins", () =>
    Effect.gen(function* () {
      const dependency = yield* Script.make([real])
      expect(yield* settle(Plain.protect(dependency.call))).toEqual([Exit.fail("first"), 700])
      expect(yield* dependency.calls).toMatchObject([{ startedAt: 300 }])
    }).pipe(
      withChaos({ latency: 100 }, { latency: 400, error: "first", afterCall: true }, { latency: 200, error: "second" })
    )
  )
})

describe("being innermost", () => {
  it.effect("a hang holds a permit, times out, is retried and opens the breaker", () =>
    Effect.gen(function* () {
      const hung = yield* Effect.forkChild(Effect.flip(Risk.protect(real)), { startImmediately: true })
      expect((yield* Effect.flip(Risk.protect(real)))._tag).toBe("BulkheadFull")
      yield* TestClock.adjust(2100)
      expect((yield* Fiber.join(hung))._tag).toBe("TimedOut")
      const risk = yield* Risk
      expect((yield* risk.snapshot).attempts.timedOut).toBe(2)
      expect(yield* risk.circuitBreaker.state).toBe("Open")
    }).pipe(withChaos({ hang: true }))
  )

  it.effect("a status is classified, and its retryAfter honoured", () =>
    Effect.gen(function* () {
      const [exit, at] = yield* settle(Effect.flip(Risk.protect(real)))
      expect(exit).toMatchObject({ value: { _tag: "InjectedFault", policy: "risk", status: 429 } })
      expect(at).toBeGreaterThanOrEqual(2000)
    }).pipe(withChaos({ status: 429, retryAfter: "2 seconds" }))
  )

  it.effect("a struck attempt is marked in its span", () =>
    Effect.gen(function* () {
      const span = yield* Effect.andThen(Plain.protect(real), Effect.currentSpan).pipe(Effect.withSpan("decide"))
      expect(span.attributes.get("resilience.chaos")).toBe(true)
    }).pipe(withChaos({ result: "fake" }))
  )

  it.effect("reaches the policy of an HTTP client", () =>
    Effect.gen(function* () {
      const server = HttpClient.make((request) =>
        Effect.sync(() => HttpClientResponse.fromWeb(request, new Response("real")))
      )
      const get = ResilientClient.withPolicy(server, yield* Plain).get("http://127.0.0.1/")
      const chaos = yield* Chaos.Switch
      expect((yield* settle(Effect.flip(get)))[0]).toMatchObject({ value: { _tag: "TimedOut" } })
      yield* chaos.setFaults([{ status: 503 }])
      expect(yield* Effect.flip(get)).toMatchObject({ _tag: "InjectedFault", status: 503 })
      yield* chaos.disable
      expect(yield* (yield* get).text).toBe("real")
    }).pipe(withChaos({ hang: true }))
  )
})

describe("aim", () => {
  it.effect("is by policy and by key", () =>
    Effect.gen(function* () {
      const calls = [Plain.protectWith({ key: "eu" })(real), Plain.protect(real), Risk.protectWith({ key: "eu" })(real)]
      expect(yield* Effect.all(calls)).toEqual(["fake", "real", "real"])
    }).pipe(withChaos({ policy: "plain", key: "eu", result: "fake" }))
  )

  it.effect("leaves out a standalone pattern unless it is named, so that a call is struck once", () =>
    Effect.gen(function* () {
      const pool = yield* Bulkhead.make({ name: "pool" })
      expect((yield* settle(real.pipe(Plain.protect, pool.protect)))[1]).toBe(100)
      yield* (yield* Chaos.Switch).setFaults([{ policy: "pool", result: "fake" }])
      expect(yield* pool.protect(real)).toBe("fake")
    }).pipe(withChaos({ latency: 100 }))
  )

  it.effect("at a name that no policy ever had is reported", () =>
    Effect.gen(function* () {
      const lines: Array<unknown> = []
      const logger = Logger.layer([Logger.make(({ message }) => lines.push(message))])
      yield* Effect.void.pipe(
        withChaos({ policy: "rsik", hang: true }, { policy: "risk", hang: true }),
        Effect.provide(logger)
      )
      expect(lines).toEqual([['chaos: no policy named "rsik" was ever built']])
    })
  )
})

describe("a rate", () => {
  const strikes = (seed: number) =>
    Effect.replicateEffect(Effect.isFailure(Plain.protect(real)), 1000).pipe(
      Effect.provide(Layer.merge(Plain.layer, Chaos.layer({ seed, faults: [{ rate: 0.3, error: true }] })))
    )

  it.effect("strikes that share of attempts, and the same ones for the same seed", () =>
    Effect.gen(function* () {
      const struck = yield* strikes(1)
      expect(struck.filter(Boolean).length / 1000).toBeCloseTo(0.3, 1)
      expect(yield* strikes(1)).toEqual(struck)
      expect(yield* strikes(2)).not.toEqual(struck)
    })
  )
})

describe("the switch", () => {
  it.effect("turns faults on and off, and replaces them, while the program runs", () =>
    Effect.gen(function* () {
      const chaos = yield* Chaos.Switch
      const call = Plain.protect(real)
      const seen = [yield* call]
      for (const change of [chaos.enable, chaos.setFaults([{ result: "second" }]), chaos.disable]) {
        seen.push(yield* Effect.andThen(change, call))
      }
      expect(seen).toEqual(["real", "first", "second", "real"])
      expect([yield* chaos.isEnabled, yield* chaos.tally]).toEqual([false, { matched: 2, injected: 2 }])
    }).pipe(Effect.provide(Layer.merge(Plain.layer, Chaos.layer({ enabled: false, faults: [{ result: "first" }] }))))
  )

  it.effect.each<[unknown, string]>([
    [[{ rate: 50, error: true }], "write 0.5"],
    [[{ rate: 0.5 }], "a fault with latency, or one of"],
    [[{ error: true, hang: true }], "only one of"],
    [[{ error: false }], "or true for a stock one"],
    [[{ latency: "soon" }], "faults.0.latency"],
    [[{ status: 200 }], "from 400 to 599"],
    [[{ error: true, retryAfter: 1 }], "only beside a status"],
    [[{ eror: true }], "no such option"],
    [Array(101).fill({ hang: true }), "at most 100"],
    [null, "faults is null"]
  ])("refuses bad faults and changes nothing (case %#)", ([faults, expected]) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip((yield* Chaos.Switch).setFaults(faults as never))
      expect(error.message).toContain(expected)
      expect(yield* Plain.protect(real)).toBe("fake")
    }).pipe(withChaos({ result: "fake" }))
  )
})

describe("wiring", () => {
  const chaos = () => Chaos.layer({ faults: [{ result: "fake" }] })

  it.effect.each<[string, () => Layer.Layer<Plain, unknown>, string]>([
    ["absent", () => Plain.layer, "real"],
    ["provided to the policy", () => Layer.provide(Plain.layer, chaos()), "fake"],
    ["provided and merged", () => Layer.provideMerge(Plain.layer, chaos()), "fake"],
    ["above the policy", () => Layer.provideMerge(chaos(), Plain.layer), "fake"],
    ["merged before it", () => Layer.mergeAll(chaos(), Plain.layer), "fake"],
    ["merged after it", () => Layer.mergeAll(Plain.layer, chaos()), "fake"]
  ])("%s", ([, layer, expected]) =>
    Effect.map(Effect.provide(Plain.protect(real), layer()), (answer) => expect(answer).toBe(expected))
  )

  it.effect("ends with the Layer's scope", () =>
    Effect.gen(function* () {
      expect(yield* Effect.provide(Plain.protect(real), chaos())).toBe("fake")
      expect(yield* Plain.protect(real)).toBe("real")
    }).pipe(Effect.provide(Plain.layer))
  )
})
