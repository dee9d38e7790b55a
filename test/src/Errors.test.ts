import { describe, expect } from "@effect/vitest"
import { Duration, Effect, Layer, Logger, Schedule, Schema, type Scope } from "effect"
import * as R from "effect-resilience"
import * as H from "../support/harness.ts"

const { Bulkhead, CircuitBreaker, Outcome, Policy, RateLimiter, Retry, Timeout } = R
const { ok, test } = H

describe("our errors", () => {
  const errors = [
    R.TimedOut,
    R.DeadlineExceeded,
    R.CircuitOpen,
    R.BulkheadFull,
    R.RateLimited,
    R.Throttled,
    R.InvalidPolicy
  ]
  const wire = Schema.fromJsonString(Schema.toCodecJson(Schema.Union(errors)))

  const cases = [
    [{ timeout: 100 }, "p: timed out after 100ms", "transient", "transient"],
    [{ deadline: 100 }, "p: the deadline has passed", "transient", "transient"],
    [
      { timeout: 1, circuitBreaker: { minimumCalls: 1, openFor: 5_000 } },
      "p: the circuit breaker is open; retry after 5s",
      "ignored",
      "overloaded"
    ],
    [{ bulkhead: { maxConcurrent: 1 } }, "p: the bulkhead is full: every permit is in use", "ignored", "overloaded"],
    [
      { rateLimit: { limit: 1, per: 2_001 } },
      'p: the rate limit "main" is spent; retry after 2s',
      "ignored",
      "overloaded"
    ]
  ] as const

  for (const [options, message, here, fromPeer] of cases) {
    test(`"${message}" has no stack, crosses a Schema boundary, and is then ${fromPeer}`, function* () {
      const policy = yield* Policy.make({ name: "p", ...options })
      yield* Effect.andThen(H.start(policy.protect(Effect.never)), H.advance(1))
      const error = (yield* H.finish(Effect.flip(policy.protect(Effect.never)))).result as R.ResilienceError
      const received = yield* Schema.decodeEffect(wire)(yield* Schema.encodeEffect(wire)(error))
      expect([error.message, error.stack, R.isResilienceError(error)]).toEqual([message, undefined, true])
      expect([received.constructor, received.message]).toEqual([error.constructor, message])
      expect([Outcome.ofError(error), Outcome.ofError(received)]).toEqual([here, fromPeer])
      expect(yield* Effect.flip(Effect.gen(() => error[Symbol.iterator]() as never))).toBe(error)
    })
  }

  test("InvalidPolicy and Throttled cross it too", function* () {
    for (const error of [yield* Effect.flip(Bulkhead.make({ maxQueue: -1 })), new R.Throttled({ policy: "p" })]) {
      expect((yield* Schema.decodeEffect(wire)(yield* Schema.encodeEffect(wire)(error))).message).toBe(error.message)
    }
  })

  test("refusing logs nothing", function* () {
    const breaker = yield* CircuitBreaker.make({ initialState: "ForcedOpen" })
    const lines: Array<unknown> = []
    const logger = Logger.layer([Logger.make(({ message }) => lines.push(message))])
    yield* Effect.provide(Effect.andThen(H.resultsOf(10, breaker.protect(ok)), Effect.log("done")), logger)
    expect(lines).toEqual([["done"]])
  })
})

describe("InvalidPolicy", () => {
  const problemsOf = (options: object) =>
    Effect.map(Effect.flip(Policy.make({ name: "p", idempotent: true, ...options })), ({ problems }) => problems)

  const nested = (path: string, value: unknown) =>
    path.split(".").reduceRight((inner, name) => ({ [name]: inner }), value) as object

  const counts = [0, -1, 1.5, Number.NaN, Infinity, null, "many"]
  const durations = [-1, Number.NaN, "soon", "-2 seconds", { second: 2 }, null, true]
  const rates = [50, -0.1, Number.NaN, null]
  const wrong: Record<string, Array<unknown>> = {
    name: ["", undefined, 7],
    idempotent: ["true", 1],
    timeout: [0, ...durations],
    deadline: [0, false, ...durations],
    order: ["outside"],
    expected: [[1], 5],
    classify: ["fatal"],
    maxKeys: counts,
    retry: [3, true, null],
    "retry.maxAttempts": counts,
    "retry.when": [true],
    "retry.maxRetryAfter": durations,
    "retry.backoff.initial": [Infinity, ...durations],
    "retry.backoff.factor": [0.5, Number.NaN],
    "retry.backoff.jitter": ["some"],
    "budget.ratio": rates,
    "budget.reserve": [-1, 0.5],
    "circuitBreaker.window.calls": counts,
    "circuitBreaker.window.consecutive": counts,
    "circuitBreaker.window.time": [0, Infinity, ...durations],
    "circuitBreaker.minimumCalls": counts,
    "circuitBreaker.failureRate": [0, ...rates],
    "circuitBreaker.slowCall.after": [0, ...durations],
    "circuitBreaker.probes": counts,
    "circuitBreaker.openFor": [0, -1, Number.NaN, "soon"],
    "circuitBreaker.probeTimeout": [0, ...durations],
    "bulkhead.maxConcurrent": counts,
    "bulkhead.maxWait": durations,
    "bulkhead.maxQueue": [-1, 1.5, Infinity],
    timeuot: [100],
    "retry.attempts": [3],
    "circuitBreaker.window.size": [10]
  }
  for (const [option, values] of Object.entries(wrong)) {
    test(`names ${option}, and only that, when it is wrong`, function* () {
      for (const value of values) {
        expect(yield* problemsOf(nested(option, value)), String(value)).toMatchObject([{ option }])
      }
    })
  }

  test("names the options that are missing or cannot stand together", function* () {
    const cases: Array<[object, ...Array<string>]> = [
      [{ idempotent: undefined, retry: {} }, "idempotent"],
      [{ retry: { schedule: Schedule.forever } }, "retry.maxAttempts"],
      [{ retry: { schedule: Schedule.forever, maxAttempts: 2, backoff: {} } }, "retry.backoff"],
      [{ retry: { backoff: { initial: 500, max: 100 } } }, "retry.backoff.max"],
      [{ circuitBreaker: { window: { consecutive: 3, calls: 10 } } }, "circuitBreaker.window"],
      [{ circuitBreaker: { slowCall: { rate: 0.5 } } }, "circuitBreaker.slowCall.after"],
      [{ rateLimit: {} }, "rateLimit.limit", "rateLimit.per"],
      [{ rateLimit: { limit: 0, per: 0, burst: -1 } }, "rateLimit.limit", "rateLimit.per", "rateLimit.burst"],
      [{ rateLimit: { limit: 1, per: 1, also: { day: { limit: 1 } } } }, "rateLimit.also.day.per"]
    ]
    for (const [options, ...names] of cases)
      expect((yield* problemsOf(options)).map(({ option }) => option)).toEqual(names)
  })

  test("fails the Layer, and lists each wrong option with its value and what is allowed", function* () {
    class Risk extends Policy.Service<Risk>()("risk", {
      idempotent: true,
      retry: { maxAttempts: 0 },
      circuitBreaker: { failureRate: 50 }
    }) {}
    expect((yield* Effect.flip(Layer.build(Risk.layer))).message.split("\n")).toEqual([
      "risk: invalid options",
      "  retry.maxAttempts is 0; allowed: a whole number of 1 or more",
      "  circuitBreaker.failureRate is 50; allowed: a fraction above 0 up to 1 (for 50%, write 0.5)"
    ])
  })

  test("for a standalone pattern, names the option as it was written", function* () {
    const makes: Array<Effect.Effect<unknown, R.InvalidPolicy, Scope.Scope>> = [
      CircuitBreaker.make({ probes: 0 }),
      Bulkhead.make({ timeout: 5 } as never),
      RateLimiter.make({ limit: 1 } as never),
      Retry.make({} as never),
      Timeout.make({ timeout: -1, retry: {} } as never)
    ]
    const errors = yield* Effect.forEach(makes, (make) => Effect.flip(make))
    const names = errors.flatMap(({ problems }) => problems.map(({ option }) => option))
    expect(names).toEqual(["probes", "timeout", "per", "idempotent", "retry", "timeout"])
  })

  test("refuses a shared instance of the wrong pattern", function* () {
    const problems = yield* problemsOf({ bulkhead: yield* CircuitBreaker.make() })
    expect(problems[0]?.option).toMatch(/^bulkhead/)
  })

  test("is not raised for `undefined`, or for any form of Duration.Input", function* () {
    for (const timeout of [
      1_500,
      "1.5 seconds",
      1_500_000_000n,
      [1, 5e8],
      { seconds: 1.5 },
      Duration.millis(1_500)
    ] as const) {
      const policy = yield* Policy.make({ name: "p", timeout, retry: undefined, bulkhead: { maxWait: undefined } })
      expect((yield* H.finish(policy.protect(Effect.never))).error?.message).toBe("p: timed out after 1s 500ms")
    }
  })
})
