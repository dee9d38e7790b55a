import { describe, expect } from "@effect/vitest"
import { Cause, Effect, Exit, Fiber, Option, Random, Schedule } from "effect"
import { HttpBody } from "effect/http"
import { CircuitBreaker, Deadline, Policy, Retry } from "effect-resilience"
import { RetryBudget } from "effect-resilience/schedules"
import * as H from "../support/harness.ts"

const { advance, delayed, Boom, boom, dependency, finish, fixed, ok, start, test } = H

const make = (options: Partial<Retry.Options> = {}) => Retry.make({ idempotent: true, backoff: fixed(100), ...options })
const asking = (retryAfter: number) => Effect.fail(new Boom({ retryAfter }))

const reportOf = Effect.fnUntraced(function* (call: Effect.Effect<unknown, unknown>) {
  const exit = (yield* finish(call)).fiber.pollUnsafe()
  return exit && Exit.isFailure(exit) ? Option.getOrUndefined(Retry.report(exit.cause)) : undefined
})

describe("attempts and waits", () => {
  test("by default it makes 3 attempts in all, with no sleep after the last", function* () {
    const peer = dependency(boom)
    const call = yield* finish((yield* make()).protect(peer.call))
    expect([peer.starts, call.ended]).toEqual([
      [0, 100, 200],
      ["Boom", 200]
    ])
  })

  test("by default it waits from 200 ms, doubling to 5 s, with full jitter", function* () {
    const retry = yield* make({ backoff: undefined, maxAttempts: 8, budget: false })
    const peers = H.range(100).map(() => dependency(boom))
    for (const peer of peers) yield* H.launch(retry.protect(peer.call))
    yield* advance(60_000)
    for (const [index, ceiling] of [200, 400, 800, 1_600, 3_200, 5_000, 5_000].entries()) {
      const waits = peers.map(({ starts }) => ((starts[index + 1] as number) - (starts[index] as number)) / ceiling)
      expect(Math.min(...waits)).toBeLessThan(0.1)
      expect(Math.max(...waits)).toSatisfy((longest: number) => longest > 0.9 && longest <= 1)
    }
  })

  test("the same seed gives the same jitter", function* () {
    const retry = yield* make({ backoff: undefined })
    const peers = [1, 1, 2].map((seed) => ({ seed, peer: dependency(boom) }))
    for (const { seed, peer } of peers) yield* H.launch(Random.withSeed(retry.protect(peer.call), seed))
    yield* advance(1_000)
    expect(peers[0]?.peer.starts).toEqual(peers[1]?.peer.starts)
    expect(peers[0]?.peer.starts).not.toEqual(peers[2]?.peer.starts)
  })

  test("a schedule is used as given, afresh for each call, until it or maxAttempts ends", function* () {
    const schedule = Schedule.exponential(10, 10).pipe(Schedule.upTo({ times: 3 }))
    const [short, long] = [dependency(boom), dependency(boom)]
    yield* start((yield* make({ backoff: undefined, schedule, maxAttempts: 3 })).protect(short.call))
    yield* finish((yield* make({ backoff: undefined, schedule, maxAttempts: 9 })).protect(long.call))
    expect(short.starts).toEqual([0, 10, 110])
    expect(long.starts).toEqual([0, 10, 110, 1_110])
  })

  test("it waits the longer of the backoff and the failure's retry-after", function* () {
    const peer = dependency(asking(0), asking(700), ok)
    expect((yield* finish((yield* make()).protect(peer.call))).result).toBe("ok")
    expect(peer.starts).toEqual([0, 100, 800])
  })

  test("it retries values that `when` picks, and returns the last if attempts run out", function* () {
    const retry = yield* make({ when: (exit) => H.summary(exit) === "busy" })
    const busy = Effect.succeed("busy")
    expect((yield* start(retry.protect(boom))).ended).toEqual(["Boom", 0])
    const calls = [yield* start(retry.protect(dependency(busy, ok).call)), yield* finish(retry.protect(busy))]
    expect(calls.map(({ ended }) => ended)).toEqual([
      ["ok", 100],
      ["busy", 200]
    ])
  })

  test("20,000 attempts with no wait do not overflow the stack", function* () {
    const peer = dependency(boom)
    const retry = yield* make({ maxAttempts: 20_000, backoff: fixed(0), budget: false })
    expect([yield* H.resultOf(retry.protect(peer.call)), peer.starts.length]).toEqual(["Boom", 20_000])
  })

  for (const [moment, answer] of Object.entries({ "the attempt": Effect.never, "the sleep": boom })) {
    test(`a cancel during ${moment} ends it at once and leaves no timer`, function* () {
      const policy = yield* Policy.make({ name: "p", idempotent: true, retry: { backoff: fixed(10_000) } })
      const peer = dependency(answer)
      const call = yield* start(policy.protect(peer.call))
      yield* advance(1_000)
      yield* call.interrupt
      expect([call.ended, peer.starts, yield* H.pendingSleeps]).toEqual([["interrupted", 1_000], [0], 0])
    })
  }
})

describe("idempotency", () => {
  test("a call that is not idempotent runs once, whatever `when` says, and a call may say otherwise", function* () {
    const retry = yield* make({ idempotent: false, when: () => true })
    const [write, keyed, unsafe] = [dependency(boom), dependency(boom), dependency(boom)]
    yield* finish(retry.protect(write.call))
    yield* finish(retry.protectWith({ idempotent: true })(keyed.call))
    yield* finish((yield* make()).protectWith({ idempotent: false })(unsafe.call))
    expect([write, keyed, unsafe].map(({ starts }) => starts.length)).toEqual([1, 3, 1])
  })

  test("a write is not repeated because a later step of it was refused", function* () {
    const open = yield* CircuitBreaker.make({ initialState: "ForcedOpen" })
    for (const eager of [{ when: Exit.isFailure }, { classify: () => "transient" as const }]) {
      const charge = dependency(ok)
      const retry = yield* make({ idempotent: false, ...eager })
      yield* finish(retry.protect(Effect.andThen(charge.call, open.protect(ok))))
      expect(charge.starts).toHaveLength(1)
    }
  })
})

describe("the budget", () => {
  const attemptsOf = Effect.fnUntraced(function* (retry: Retry.Retry, calls: number) {
    const peer = dependency(boom)
    yield* H.resultsOf(calls, retry.protect(peer.call))
    return peer.starts.length
  })
  const eager = { backoff: fixed(0), maxAttempts: 4 }

  test("an outage does not multiply the load", function* () {
    const attempts = yield* attemptsOf(yield* make({ ...eager, budget: { ratio: 0.1, reserve: 10 } }), 1_000)
    expect(attempts).toSatisfy((count: number) => count > 1_105 && count <= 1_110)
  })

  test("by default it is 20% plus 10, and `false` lifts it", function* () {
    expect(yield* attemptsOf(yield* make(eager), 1_000)).toBe(1_210)
    expect(yield* attemptsOf(yield* make({ ...eager, budget: false }), 1_000)).toBe(4_000)
  })

  test("conflicts do not spend it", function* () {
    expect(yield* attemptsOf(yield* make({ ...eager, classify: () => "conflict" }), 100)).toBe(400)
  })

  test("a lone failure on an idle client is retried, also after an outage", function* () {
    const retry = yield* make(eager)
    expect(yield* attemptsOf(retry, 1)).toBe(4)
    yield* attemptsOf(retry, 100)
    yield* advance(100_000)
    expect(yield* attemptsOf(retry, 1)).toBe(4)
  })

  test("a long healthy run does not pay for a storm", function* () {
    const retry = yield* make(eager)
    yield* H.resultsOf(10_000, retry.protect(ok))
    yield* advance(10_000)
    expect(yield* attemptsOf(retry, 100)).toBe(130)
  })

  test("policies can share one", function* () {
    const budget = yield* RetryBudget.make({ ratio: 0, reserve: 4 })
    expect(yield* attemptsOf(yield* make({ ...eager, budget }), 1)).toBe(4)
    expect(yield* attemptsOf(yield* make({ ...eager, budget }), 1)).toBe(2)
  })

  test("eviction does not refill a key's spent budget", function* () {
    const retry = yield* make({ ...eager, maxKeys: 2, budget: { ratio: 0, reserve: 3 } })
    const peer = dependency(boom)
    yield* H.resultOf(retry.protectWith({ key: "a" })(peer.call))
    for (const index of H.range(50)) yield* retry.protectWith({ key: `${index}` })(ok)
    yield* H.resultOf(retry.protectWith({ key: "a" })(peer.call))
    expect(peer.starts).toHaveLength(5)
  })
})

describe("why it stopped", () => {
  const cases: Array<[Retry.StopReason, number, Partial<Retry.Options>, Effect.Effect<unknown, unknown>]> = [
    ["Exhausted", 3, {}, boom],
    ["NotRetryable", 1, {}, Effect.die("bug")],
    ["NotIdempotent", 1, { idempotent: false }, boom],
    ["BudgetSpent", 2, { budget: { ratio: 0, reserve: 1 } }, boom],
    ["RetryAfterTooLong", 1, {}, asking(60_001)],
    ["Deadline", 1, {}, asking(60_000)]
  ]
  for (const [reason, attempts, options, answer] of cases) {
    test(`${reason} is in the failure and in the events`, function* () {
      const retry = yield* make(options)
      const events = yield* H.record(retry.events)
      expect(yield* reportOf(Deadline.within(retry.protect(answer), 5_000))).toMatchObject({ reason, attempts })
      expect(events.at(-1)).toMatchObject({ _tag: "RetryStopped", reason, attempts })
    })
  }

  test("retries that a deadline cut off are spent, so an outer policy does not make them up", function* () {
    const peer = dependency(asking(10_000))
    const call = (yield* make()).protect(Deadline.within((yield* make()).protect(peer.call), 5_000))
    expect(yield* reportOf(call)).toMatchObject({ reason: "Deadline", spent: true })
    expect(peer.starts).toEqual([0])
  })

  test("a body that cannot be encoded is tried once", function* () {
    const peer = dependency(HttpBody.json({ amount: 1n }))
    expect([(yield* finish((yield* make()).protect(peer.call))).result, peer.starts]).toEqual(["HttpBodyError", [0]])
  })

  test("the first cause stays observable behind a later timeout", function* () {
    const policy = yield* Policy.make({ name: "p", idempotent: true, timeout: 1_000, retry: { maxAttempts: 2 } })
    const first = new Boom({ attempt: 1 })
    const call = Effect.sandbox(policy.protect(dependency(Effect.fail(first), Effect.never).call))
    const { result } = yield* finish(
      Effect.map(Effect.flip(call), (cause) => [Cause.squash(cause), Retry.report(cause)])
    )
    expect(result).toMatchObject([{ _tag: "TimedOut" }, { value: { earlier: [first] } }])
  })

  test("it gives up at once, with the real error, if the wait would outlast the deadline", function* () {
    const retry = yield* make({ backoff: fixed(600) })
    expect((yield* finish(Deadline.within(retry.protect(delayed(100, boom)), 1_000))).ended).toEqual(["Boom", 800])
  })
})

describe("retries do not multiply", () => {
  const between: Record<string, (call: Effect.Effect<unknown, unknown>) => Effect.Effect<unknown, unknown>> = {
    nothing: (call) => call,
    mapError: Effect.mapError(() => new H.NotFound()),
    "mapError to a string": Effect.mapError(() => "failed"),
    "a fork": (call) => Effect.flatMap(Effect.forkChild(call), Fiber.join),
    "a span and a deadline": (call) => call.pipe(Effect.withSpan("span"), Deadline.within(9_000)),
    "a generator": (call) =>
      Effect.gen(function* () {
        return yield* call
      })
  }
  for (const [name, wrap] of Object.entries(between)) {
    test(`with ${name} between three policies`, function* () {
      const [inner, middle, outer] = [yield* make(), yield* make(), yield* make()]
      const peer = dependency(boom)
      yield* finish(outer.protect(wrap(middle.protect(wrap(inner.protect(peer.call))))))
      expect(peer.starts).toHaveLength(3)
    })
  }

  test("with an inner policy that the outer one's timeout cuts short, the budgets still bound them", function* () {
    const outer = yield* Policy.make({ name: "p", idempotent: true, timeout: 250, retry: { backoff: fixed(0) } })
    const peer = dependency(Effect.never)
    const inner = yield* Policy.make({ name: "q", idempotent: true, timeout: 100, retry: { backoff: fixed(0) } })
    yield* H.startMany(200, outer.protect(inner.protect(peer.call)))
    yield* advance(9_000)
    expect(peer.starts.length).toBeLessThanOrEqual(250 * 1.2 + 10)
  })

  test("an error object that is used again does not carry spent retries to the next call", function* () {
    const retry = yield* make()
    const error = new Boom({})
    const peer = dependency(Effect.suspend(() => Effect.fail(error)))
    const call = retry.protect(Effect.withSpan(peer.call, "inner")).pipe(Effect.withSpan("outer"))
    yield* Effect.andThen(finish(call), finish(call))
    expect(peer.starts).toHaveLength(6)
  })

  test("an open breaker's refusal is not retried, or with `when`, not before its retry-after", function* () {
    const breaker = yield* CircuitBreaker.make({ window: { consecutive: 1 }, openFor: 10_000 })
    yield* H.resultOf(breaker.protect(boom))
    expect((yield* start((yield* make()).protect(breaker.protect(ok)))).ended).toEqual(["CircuitOpen", 0])
    const patient = yield* make({ when: Exit.isFailure })
    expect((yield* finish(patient.protect(breaker.protect(ok)))).ended).toEqual(["ok", 10_000])
  })
})
