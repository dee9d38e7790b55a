import { describe, expect, it } from "@effect/vitest"
import { Clock, Duration, Effect, Schedule } from "effect"
import { HttpClientError, HttpClientRequest, HttpClientResponse } from "effect/http"
import { Backoff, RetryAfter, RetryBudget } from "effect-resilience/schedules"
import * as H from "../support/harness.ts"

const { boom, dependency, finish, fixed, range, test } = H

const delaysOf = Effect.fnUntraced(function* (options: Backoff.Options, count: number) {
  const step = yield* Schedule.toStep(Backoff.exponential(options))
  return yield* Effect.forEach(range(count), () =>
    Effect.map(step(0, undefined), ([, delay]) => Duration.toMillis(delay))
  )
})

const startsUnder = Effect.fnUntraced(function* <Out>(
  schedule: Schedule.Schedule<Out>,
  ...answers: Array<Effect.Effect<unknown, unknown>>
) {
  const peer = dependency(...answers)
  const began = yield* Clock.currentTimeMillis
  yield* finish(Effect.retry(peer.call, schedule))
  return peer.starts.map((at) => at - began)
})

describe("Backoff.exponential", () => {
  test("grows from 200 ms, by 2, to 5 s", function* () {
    expect(yield* delaysOf({ jitter: "none" }, 7)).toEqual([200, 400, 800, 1_600, 3_200, 5_000, 5_000])
  })

  for (const jitter of Backoff.jitters) {
    test(`with ${jitter} jitter, 5,000 attempts overflow into neither no delay nor an endless one`, function* () {
      const delays = yield* delaysOf({ initial: 1_000, max: 30_000, jitter }, 5_000)
      expect(delays.filter((delay) => !(delay >= 0 && delay <= 30_000))).toEqual([])
      expect(Math.max(...delays.slice(-100))).toBeGreaterThan(20_000)
      expect(new Set(yield* delaysOf({ initial: 0, max: 30_000, jitter }, 5_000))).toEqual(new Set([0]))
      expect((yield* delaysOf({ max: "Infinity", jitter }, 5_000)).every(Number.isFinite)).toBe(true)
    })
  }

  const floors = { full: 0, equal: 30_000, proportional: 48_000, decorrelated: 1_000 }
  for (const [jitter, floor] of Object.entries(floors) as Array<[Backoff.Jitter, number]>) {
    test(`${jitter} jitter fills its range at the cap, and does not pile up there`, function* () {
      const delays = (yield* delaysOf({ initial: 1_000, max: 60_000, jitter }, 10_010)).slice(10)
      expect(Math.min(...delays)).toSatisfy((least: number) => least >= floor && least < floor + 200)
      expect(Math.max(...delays)).toSatisfy((most: number) => most > 59_000 && most <= 60_000)
      expect(delays.filter((delay) => delay === 60_000).length).toBeLessThan(100)
    })
  }

  test("decorrelated jitter is at most three times the previous delay", function* () {
    const delays = yield* delaysOf({ initial: 100, max: 60_000, jitter: "decorrelated" }, 1_000)
    expect(delays.filter((delay, index) => delay > 3 * (delays[index - 1] ?? 100))).toEqual([])
  })

  test("composes with Effect's schedules in Effect.retry, and starts afresh each time", function* () {
    const backoff = Backoff.exponential({ initial: 100, jitter: "none" })
    const schedule = Schedule.max([backoff, Schedule.spaced(150), Schedule.recurs(3)])
    for (const _ of range(2)) expect(yield* startsUnder(schedule, boom)).toEqual([0, 150, 350, 750])
  })

  it.each([
    { initial: -1 },
    { initial: Number.NaN },
    { initial: Infinity },
    { max: 1, initial: 2 },
    { factor: 0.5 },
    { spread: 20 }
  ])("refuses %o by name", (options) =>
    expect(() => Backoff.exponential(options)).toThrow(`${Object.keys(options)[0]} is `)
  )

  test("a max below the default first delay lowers it, as it does in a policy", function* () {
    expect(yield* delaysOf({ max: 50, jitter: "none" }, 2)).toEqual([50, 50])
  })
})

describe("RetryAfter.honour", () => {
  const schedule = Backoff.exponential(fixed(100)).pipe(RetryAfter.honour(), Schedule.upTo({ times: 1 }))
  const answering = (header: string) => {
    const request = HttpClientRequest.get("/")
    const web = new Response(null, { status: 429, headers: { "retry-after": header } })
    const reason = new HttpClientError.StatusCodeError({ request, response: HttpClientResponse.fromWeb(request, web) })
    return Effect.fail(new HttpClientError.HttpClientError({ reason }))
  }

  const waits = {
    "0": 100,
    "2": 2_000,
    "60": 60_000,
    "61": undefined,
    "9999999999": undefined,
    "Thu, 01 Jan 1970 00:00:07 GMT": 7_000,
    "Wed, 31 Dec 1969 23:00:00 GMT": 100,
    "-5": 100,
    soon: 100
  }
  for (const [header, wait] of Object.entries(waits)) {
    test(`Retry-After: ${header} ${wait ? `waits ${wait} ms` : "gives up"}`, function* () {
      expect((yield* startsUnder(schedule, answering(header)))[1]).toBe(wait)
    })
  }

  test("reads an SDK's error inside the one that `Effect.tryPromise` makes", function* () {
    const cause = { status: 429, headers: new Headers({ "retry-after-ms": "1500" }) }
    expect(yield* startsUnder(schedule, Effect.fail({ _tag: "UnknownError", cause }))).toEqual([0, 1_500])
  })

  test("reads a retryAfter field, or what `read` returns, up to `max`", function* () {
    expect(yield* startsUnder(schedule, Effect.fail({ retryAfter: Duration.seconds(3) }))).toEqual([0, 3_000])
    const custom = Schedule.spaced(10).pipe(RetryAfter.honour({ max: 500, read: (error) => error as number }))
    expect(yield* startsUnder(custom, Effect.fail(500), Effect.fail(501))).toEqual([0, 500])
  })
})

describe("RetryBudget.limit", () => {
  test("caps the retries of every Effect.retry that shares it", function* () {
    const budget = yield* RetryBudget.make({ ratio: 0.1, reserve: 10 })
    const peer = dependency(boom)
    yield* H.resultsOf(1_000, Effect.retry(peer.call, RetryBudget.limit(Schedule.recurs(3), budget)))
    expect([peer.starts.length, yield* budget.remaining]).toEqual([1_110, 0])
    yield* H.advance(50_000)
    expect(yield* budget.remaining).toBe(5)
  })

  test("earns from calls that succeed, and pays only for retries that happen", function* () {
    const budget = yield* RetryBudget.make()
    const schedule = Schedule.recurs(1).pipe(RetryBudget.limit(budget))
    yield* H.resultsOf(49, Effect.retry(H.ok, schedule))
    yield* H.resultOf(Effect.retry(boom, schedule))
    expect(yield* budget.remaining).toBe(19)
  })

  test("refuses a percentage", function* () {
    expect((yield* H.start(RetryBudget.make({ ratio: 20 }))).error?.message).toMatch(/ratio is 20.*0\.2/)
  })
})
