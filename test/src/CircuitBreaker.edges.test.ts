import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { CircuitBreaker, Policy } from "effect-resilience"
import * as H from "../support/harness.ts"

describe("a probe of 45 s, through a shared breaker", () => {
  const cases = [
    ["may run for as long as its policy's timeout", 60_000, undefined, "Closed"],
    ["is held to a probeTimeout that was given", 60_000, 30_000, "Open"],
    ["is held to 30 s if its policy has no timeout", false, undefined, "Open"]
  ] as const
  for (const [name, timeout, probeTimeout, state] of cases) {
    H.test(name, function* () {
      const options = { window: { consecutive: 1 }, probes: 1, openFor: 20_000, probeTimeout }
      const circuitBreaker = yield* CircuitBreaker.make(options)
      const policy = yield* Policy.make({ name: "p", timeout, circuitBreaker })
      yield* Effect.andThen(Effect.exit(policy.protect(H.boom)), H.advance(20_000))
      yield* Effect.andThen(H.start(policy.protect(H.delayed(45_000, H.ok))), H.advance(45_000))
      expect(yield* circuitBreaker.state).toBe(state)
    })
  }
})

const { advance, boom, delayed, ok, resultOf, resultsOf, start, test } = H
const simple = { window: { consecutive: 3 }, openFor: 100_000, probes: 3 } as const

describe("a breaker", () => {
  const probing = Effect.gen(function* () {
    const breaker = yield* CircuitBreaker.make(simple)
    yield* Effect.andThen(resultsOf(3, breaker.protect(boom)), advance(100_000))
    return breaker
  })

  test("is not reopened by the lease of a probe that has ended", function* () {
    const breaker = yield* probing
    yield* Effect.andThen(breaker.protect(ok), advance(31_000))
    expect(yield* breaker.state).toBe("HalfOpen")
  })

  test("still reaches a verdict when a reload asks for fewer probes than it has had", function* () {
    const breaker = yield* probing
    yield* Effect.andThen(resultsOf(2, breaker.protect(ok)), H.reload(breaker, { circuitBreaker: { probes: 1 } }))
    expect([yield* resultOf(breaker.protect(ok)), yield* breaker.state]).toEqual(["ok", "Closed"])
  })

  test("keeps its window through a reload", function* () {
    const breaker = yield* CircuitBreaker.make(simple)
    yield* Effect.andThen(resultsOf(2, breaker.protect(boom)), H.reload(breaker, { circuitBreaker: { probes: 1 } }))
    expect(yield* resultsOf(2, breaker.protect(boom))).toEqual(["Boom", "CircuitOpen"])
  })

  test("goes on showing the calls that opened it, whatever ends later", function* () {
    const breaker = yield* CircuitBreaker.make(simple)
    yield* start(breaker.protect(delayed(10, ok)))
    yield* Effect.andThen(resultsOf(3, breaker.protect(boom)), advance(10))
    expect((yield* breaker.snapshot).window).toMatchObject({ calls: 3, failed: 3 })
  })

  test("counts a call as slow only past the threshold", function* () {
    const breaker = yield* CircuitBreaker.make({ slowCall: { after: 100 } })
    for (const takes of [100, 101]) yield* start(breaker.protect(delayed(takes, ok)))
    yield* advance(101)
    expect((yield* breaker.snapshot).window).toMatchObject({ calls: 2, slow: 1 })
  })
})

describe("a policy's breaker", () => {
  test("just after closing, waits for the answers that quick failures have overtaken", function* () {
    const policy = yield* Policy.make({ name: "p", circuitBreaker: { ...simple, probes: 1 } })
    yield* Effect.andThen(resultsOf(3, policy.protect(boom)), advance(100_000))
    yield* Effect.andThen(start(policy.protect(delayed(100, ok))), advance(100))
    yield* Effect.andThen(start(policy.protect(Effect.never)), resultsOf(5, policy.protect(boom)))
    expect(yield* policy.circuitBreaker.state).toBe("Closed")
    yield* advance(200)
    expect(yield* resultsOf(2, policy.protect(boom))).toEqual(["Boom", "CircuitOpen"])
  })

  test("leaves 429s to the throttle, unless nothing else has come for 2 s", function* () {
    const policy = yield* Policy.make({ name: "p", throttle: {}, circuitBreaker: { window: { consecutive: 1 } } })
    const states = []
    for (const answer of [429, 429, 200, 429, 429, 429].map((code) => (code === 200 ? ok : H.status(code)))) {
      yield* resultOf(policy.protect<unknown, unknown, never>(answer))
      states.push(yield* policy.circuitBreaker.state)
      yield* advance(1_000)
    }
    expect(states).toEqual([...H.repeated(5, "Closed"), "Open"])
  })
})
