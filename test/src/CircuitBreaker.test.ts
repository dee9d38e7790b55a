import { describe, expect } from "@effect/vitest"
import { Effect, Schedule, Stream } from "effect"
import { CircuitBreaker, Deadline, Timeout } from "effect-resilience"
import * as H from "../support/harness.ts"

const { advance, advanceTo, delayed, boom, ok, resultOf, resultsOf, start, test } = H

const simple = { window: { consecutive: 3 }, openFor: 10_000, probes: 1 } as const

/** Opened at 0 s, for 10 s. */
const opened = (options: CircuitBreaker.Options = {}) =>
  Effect.tap(CircuitBreaker.make({ ...simple, ...options }), (breaker) => resultsOf(3, breaker.protect(boom)))

const openTimes = Effect.fnUntraced(function* (breaker: CircuitBreaker.CircuitBreaker, outages: number) {
  const times: Array<number> = []
  while (times.length < outages) {
    const call = yield* start(breaker.protect(boom))
    if (call.result === "Boom") continue
    times.push(H.millis(call.error?.retryAfter as never) as number)
    yield* advance(times.at(-1) as number)
  }
  return times
})

describe("defaults", () => {
  test("it needs 10 calls, and opens when half have failed", function* () {
    const breaker = yield* CircuitBreaker.make()
    yield* resultsOf(9, breaker.protect(boom))
    expect(yield* breaker.state).toBe("Closed")
    yield* breaker.reset
    yield* resultsOf(6, breaker.protect(ok))
    yield* resultsOf(5, breaker.protect(boom))
    expect(yield* breaker.state).toBe("Closed")
    yield* resultOf(breaker.protect(boom))
    expect(yield* breaker.state).toBe("Open")
  })

  test("volume does not slow it: only the last 100 calls count", function* () {
    const breaker = yield* CircuitBreaker.make()
    yield* resultsOf(5_000, breaker.protect(ok))
    expect(H.tally(yield* resultsOf(60, breaker.protect(boom)))).toEqual({ Boom: 50, CircuitOpen: 10 })
  })

  for (const [age, state] of [
    [29_999, "Open"],
    [30_001, "Closed"]
  ] as const) {
    test(`nine failures ${age} ms ago and one now leave it ${state}`, function* () {
      const breaker = yield* CircuitBreaker.make()
      yield* resultsOf(9, breaker.protect(boom))
      yield* advance(age)
      yield* resultOf(breaker.protect(boom))
      expect(yield* breaker.state).toBe(state)
    })
  }

  test("slow calls do not open it", function* () {
    const breaker = yield* CircuitBreaker.make()
    yield* H.startMany(20, breaker.protect(delayed(3_600_000, ok)))
    yield* advance(3_600_000)
    expect(yield* breaker.snapshot).toMatchObject({ state: "Closed", successful: 20 })
  })

  test("it admits 3 probes, each leased for 30 s", function* () {
    const breaker = yield* opened({ probes: undefined })
    yield* advance(10_000)
    const calls = yield* H.startMany(4, breaker.protect(Effect.never))
    expect(calls.map(({ result }) => result)).toEqual(["pending", "pending", "pending", "CircuitOpen"])
    expect(calls[3]?.error).toMatchObject({ reason: "HalfOpen" })
    yield* advance(29_999)
    expect(yield* breaker.state).toBe("HalfOpen")
    yield* advance(1)
    expect(yield* breaker.state).toBe("Open")
  })

  test("it stays open 5 s, doubling to 30 s, ±20%, and starts again once it has closed", function* () {
    const breaker = yield* CircuitBreaker.make()
    const times = yield* openTimes(breaker, 6)
    yield* resultsOf(3, breaker.protect(ok))
    times.push(...(yield* openTimes(breaker, 1)))
    const nominal = [5_000, 10_000, 20_000, 30_000, 30_000, 30_000, 5_000]
    for (const [index, time] of times.entries()) {
      expect(Math.abs(time / (nominal[index] as number) - 1)).toBeLessThanOrEqual(0.2)
    }
    expect(new Set(times).size).toBe(7)
  })
})

describe("judging", () => {
  test("a success ends a run of consecutive failures", function* () {
    const breaker = yield* CircuitBreaker.make(simple)
    for (const call of [boom, boom, ok, boom, boom]) yield* resultOf(breaker.protect<unknown, unknown, never>(call))
    expect(yield* resultsOf(2, breaker.protect(boom))).toEqual(["Boom", "CircuitOpen"])
  })

  test("a time window shorter than a second forgets on time", function* () {
    const breaker = yield* CircuitBreaker.make({ window: { time: 200 }, minimumCalls: 2 })
    yield* resultOf(breaker.protect(boom))
    yield* advance(201)
    expect(yield* resultsOf(3, breaker.protect(boom))).toEqual(["Boom", "Boom", "CircuitOpen"])
  })

  test("slow calls are timed on the test clock", function* () {
    const breaker = yield* CircuitBreaker.make({ minimumCalls: 1, slowCall: { after: "2 seconds" } })
    const transitions = yield* H.record(breaker.transitions)
    yield* start(breaker.protect(delayed(3_000, ok)))
    yield* advance(3_000)
    expect(transitions).toMatchObject([{ from: "Closed", to: "Open", reason: "SlowCallRate" }])
  })

  test("healthy not-found answers stay in the ratio", function* () {
    const breaker = yield* CircuitBreaker.make({ minimumCalls: 5, expected: ["NotFound"] })
    yield* resultsOf(94, breaker.protect(H.notFound))
    yield* resultsOf(2, breaker.protect(ok))
    yield* resultsOf(4, breaker.protect(boom))
    expect(yield* breaker.snapshot).toMatchObject({ state: "Closed", failureRate: 0.04 })
  })

  test("cancelled calls are no verdict, however long they ran", function* () {
    const breaker = yield* CircuitBreaker.make(simple)
    yield* breaker.protect(ok)
    yield* resultsOf(2, breaker.protect(boom))
    for (const patience of [100, 60_000]) {
      yield* H.startMany(50, Timeout.after(breaker.protect(Effect.never), patience))
      yield* advance(patience)
    }
    expect(yield* resultsOf(2, breaker.protect(boom))).toEqual(["Boom", "CircuitOpen"])
  })

  test("impatient callers do not open it through a limit inside it that enforces their deadline", function* () {
    const timeout = yield* Timeout.make({ timeout: 1_000 })
    for (const work of [timeout.protect(Effect.never), Deadline.within(Effect.never, 1_000)]) {
      const breaker = yield* CircuitBreaker.make(simple)
      yield* H.startMany(3, Deadline.within(breaker.protect(work), 5))
      yield* advance(5)
      expect(yield* breaker.state).toBe("Closed")
      yield* H.startMany(3, Deadline.within(breaker.protect(work), 5_000))
      yield* advance(1_000)
      expect(yield* breaker.state).toBe("Open")
    }
  })

  test("a late failure while open neither reopens it nor is hidden from its caller", function* () {
    const breaker = yield* CircuitBreaker.make(simple)
    const transitions = yield* H.record(breaker.transitions)
    yield* H.startMany(3, breaker.protect(delayed(1_000, boom)))
    const late = yield* start(breaker.protect(delayed(6_000, boom)))
    yield* advanceTo(11_000)
    expect(late.ended).toEqual(["Boom", 6_000])
    expect(transitions).toMatchObject([{ to: "Open" }])
    expect(yield* breaker.protect(ok)).toBe("ok")
  })

  test("an outcome counts only in the state that admitted its call", function* () {
    const breaker = yield* CircuitBreaker.make(simple)
    yield* start(breaker.protect(delayed(11_000, ok)))
    yield* H.startMany(3, breaker.protect(delayed(13_000, boom)))
    yield* resultsOf(3, breaker.protect(boom))
    yield* advanceTo(10_000)
    yield* start(breaker.protect(delayed(2_000, ok)))
    yield* advanceTo(11_000)
    expect(yield* breaker.state).toBe("HalfOpen")
    yield* advanceTo(13_000)
    expect(yield* breaker.state).toBe("Closed")
  })

  test("a plain openFor is exact, and a Schedule that ends repeats its last wait", function* () {
    expect(yield* openTimes(yield* opened(), 3)).toEqual([10_000, 10_000, 10_000])
    const openFor = Schedule.exponential(100, 3).pipe(Schedule.upTo({ times: 3 }))
    expect(yield* openTimes(yield* opened({ openFor }), 5)).toEqual([100, 300, 900, 900, 900])
  })
})

describe("probes", () => {
  test("an interrupted probe gives its slot to the next call", function* () {
    const breaker = yield* opened()
    yield* advanceTo(10_000)
    const probe = yield* start(breaker.protect(Effect.never))
    yield* advanceTo(11_000)
    yield* probe.interrupt
    expect(yield* breaker.state).toBe("HalfOpen")
    yield* breaker.protect(ok)
    expect(yield* breaker.state).toBe("Closed")
  })

  test("a probe that ends in an ignored error gives its slot back", function* () {
    const breaker = yield* opened({ classify: (exit) => (H.summary(exit) === "NotFound" ? "ignored" : undefined) })
    yield* advanceTo(10_000)
    expect(yield* resultsOf(2, breaker.protect(H.notFound))).toEqual(["NotFound", "NotFound"])
    expect(yield* resultsOf(2, breaker.protect(boom))).toEqual(["Boom", "CircuitOpen"])
  })

  test("a probe that outlives its lease reopens it, and its result changes nothing", function* () {
    const breaker = yield* opened({ probeTimeout: 5_000 })
    yield* advanceTo(10_000)
    const first = yield* start(breaker.protect(delayed(16_000, ok)))
    yield* advanceTo(15_000)
    expect(yield* breaker.state).toBe("Open")
    yield* advanceTo(24_999)
    expect(yield* resultOf(breaker.protect(ok))).toBe("CircuitOpen")
    yield* advanceTo(25_000)
    const second = yield* start(breaker.protect(Effect.never))
    yield* advanceTo(26_000)
    expect([first.result, second.result, yield* breaker.state]).toEqual(["ok", "pending", "HalfOpen"])
    expect(yield* resultOf(breaker.protect(ok))).toBe("CircuitOpen")
  })

  test("more probes than the window holds are all heard, as in Resilience4j", function* () {
    const breaker = yield* CircuitBreaker.make({ window: { calls: 2 }, minimumCalls: 100, probes: 10, openFor: 10 })
    yield* Effect.andThen(H.resultsOf(2, breaker.protect(boom)), H.advance(10))
    yield* H.resultsOf(2, breaker.protect(boom))
    expect(yield* breaker.state).toBe("HalfOpen")
    yield* H.resultsOf(8, breaker.protect(ok))
    expect(yield* breaker.state).toBe("Closed")
  })

  test("failed probes are not judged by the closed state's window", function* () {
    const breaker = yield* CircuitBreaker.make({ window: { time: 1_000 }, openFor: 10_000 })
    yield* resultsOf(10, breaker.protect(boom))
    for (const time of [10_000, 12_000, 14_000]) yield* Effect.andThen(advanceTo(time), resultOf(breaker.protect(boom)))
    expect(yield* breaker.state).toBe("Open")
    yield* advanceTo(24_000)
    expect(yield* breaker.protect(ok)).toBe("ok")
  })

  test("reading the state is fresh, needs no timer and takes no probe", function* () {
    const breaker = yield* opened()
    expect(yield* H.pendingSleeps).toBe(0)
    yield* advanceTo(11_000)
    expect(H.tally(yield* resultsOf(100, breaker.state))).toEqual({ HalfOpen: 100 })
    expect(yield* breaker.protect(ok)).toBe("ok")
  })
})

describe("controls", () => {
  test("forced open, disabled and metrics-only hold until reset", function* () {
    const breaker = yield* CircuitBreaker.make(simple)
    yield* breaker.forceOpen
    yield* advance(86_400_000)
    const { error } = yield* start(breaker.protect(ok))
    expect([error?.reason, error?.retryAfter, yield* breaker.state]).toEqual(["ForcedOpen", undefined, "ForcedOpen"])
    yield* breaker.disable
    expect(yield* resultsOf(5, breaker.protect(boom))).toEqual(H.repeated(5, "Boom"))
    expect(yield* breaker.snapshot).toMatchObject({ state: "Disabled", window: { calls: 0 } })
    yield* breaker.metricsOnly
    expect(yield* resultsOf(5, breaker.protect(boom))).toEqual(H.repeated(5, "Boom"))
    expect(yield* breaker.snapshot).toMatchObject({ state: "MetricsOnly", window: { failed: 5 } })
    yield* breaker.reset
    expect(yield* resultsOf(4, breaker.protect(boom))).toEqual(["Boom", "Boom", "Boom", "CircuitOpen"])
  })

  test("listeners that call back, throw or hang do not hold up callers", function* () {
    const breaker = yield* CircuitBreaker.make(simple)
    const read = yield* H.record(Stream.mapEffect(breaker.transitions, () => breaker.snapshot))
    yield* start(Stream.runForEach(breaker.transitions, () => Effect.die("listener")))
    yield* start(Stream.runForEach(breaker.transitions, () => Effect.never))
    expect(yield* resultsOf(4, breaker.protect(boom))).toEqual(["Boom", "Boom", "Boom", "CircuitOpen"])
    yield* H.settle
    expect(read).toMatchObject([{ state: "Open" }])
  })

  test("transitions say why", function* () {
    const breaker = yield* opened()
    const transitions = yield* H.record(breaker.transitions)
    yield* advanceTo(10_000)
    yield* breaker.protect(ok)
    yield* Effect.andThen(breaker.forceOpen, H.settle)
    expect(transitions.map(({ from, to, reason }) => [from, to, reason])).toEqual([
      ["Open", "HalfOpen", "WaitOver"],
      ["HalfOpen", "Closed", "ProbesPassed"],
      ["Closed", "ForcedOpen", "Manual"]
    ])
  })

  test("awaitAllowed waits out the open time, a busy probe and a forced opening", function* () {
    const breaker = yield* opened()
    const first = yield* start(breaker.awaitAllowed)
    yield* advanceTo(10_000)
    yield* start(breaker.protect(delayed(500, ok)))
    const second = yield* start(breaker.awaitAllowed)
    yield* advanceTo(11_000)
    yield* breaker.forceOpen
    const third = yield* start(breaker.awaitAllowed)
    yield* advanceTo(99_000)
    yield* Effect.andThen(breaker.reset, H.settle)
    expect([first, second, third].map(({ ended }) => ended?.[1])).toEqual([10_000, 10_500, 99_000])
  })
})

describe("keys", () => {
  test("each origin has its own breaker, which every run of one Effect shares", function* () {
    const breaker = yield* CircuitBreaker.make(simple)
    expect(yield* resultsOf(4, breaker.protectWith({ key: "a" })(boom))).toEqual([
      ...H.repeated(3, "Boom"),
      "CircuitOpen"
    ])
    expect(yield* breaker.protectWith({ key: "b" })(ok)).toBe("ok")
    expect([yield* breaker.forKey("a").state, yield* breaker.forKey("b").state]).toEqual(["Open", "Closed"])
  })

  test("forcing it open covers keys that it has not seen yet", function* () {
    const breaker = yield* CircuitBreaker.make(simple)
    yield* breaker.protectWith({ key: "old" })(ok)
    yield* breaker.forceOpen
    for (const key of ["old", "new"]) expect(yield* resultOf(breaker.protectWith({ key })(ok))).toBe("CircuitOpen")
  })

  test("eviction spares an open breaker, a forced one and a running call", function* () {
    const breaker = yield* CircuitBreaker.make({ ...simple, maxKeys: 1_000 })
    const to = (key: string) => breaker.protectWith({ key })
    yield* resultsOf(3, to("open")(boom))
    yield* breaker.forKey("forced").forceOpen
    yield* resultsOf(2, to("busy")(boom))
    yield* start(to("busy")(delayed(1, boom)))
    for (const index of H.range(100_000)) yield* to(`key ${index}`)(ok)
    yield* advance(1)
    expect((yield* breaker.snapshot).keys).toMatchObject({ Closed: 997, Open: 2, ForcedOpen: 1 })
    for (const key of ["open", "forced", "busy"]) expect(yield* resultOf(to(key)(ok))).toBe("CircuitOpen")
  })

  test("a key that finds the table full of open breakers is never refused for another's failures", function* () {
    const breaker = yield* CircuitBreaker.make({ ...simple, maxKeys: 1 })
    for (const key of "abcde") yield* resultsOf(3, breaker.protectWith({ key })(boom))
    const results = yield* Effect.forEach(["a", "new"], (key) => resultOf(breaker.protectWith({ key })(ok)))
    expect(results).toEqual(["CircuitOpen", "ok"])
  })

  test("forcing one key open holds, and for it alone, even if the table is full", function* () {
    const breaker = yield* CircuitBreaker.make({ maxKeys: 1 })
    yield* start(breaker.protectWith({ key: "busy" })(delayed(10, ok)))
    yield* breaker.forKey("forced").forceOpen
    expect(yield* resultOf(breaker.protectWith({ key: "other" })(ok))).toBe("ok")
    yield* advance(10)
    expect(yield* resultOf(breaker.protectWith({ key: "forced" })(ok))).toBe("CircuitOpen")
  })
})
