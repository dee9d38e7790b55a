import { readFileSync } from "node:fs"
import { gunzipSync } from "node:zlib"
import { describe, expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { CircuitBreaker } from "effect-resilience"
import { boom, launch, notFound, ok, summary, test } from "../support/harness.ts"

const states = { CLOSED: "Closed", OPEN: "Open", HALF_OPEN: "HalfOpen" }
const endings = { success: ok, failure: boom, ignored: notFound }

interface Trace {
  id: string
  config: {
    slidingWindowType: "COUNT_BASED" | "TIME_BASED"
    slidingWindowSize: number
    minimumNumberOfCalls: number
    failureRateThreshold: number
    slowCallRateThreshold: number
    slowCallDurationThresholdMs: number
    waitDurationInOpenStateMs: number
    permittedNumberOfCallsInHalfOpenState: number
  }
  steps: Array<
    | ["start", call: number, permitted: boolean, state: keyof typeof states]
    | ["end", call: number, outcome: keyof typeof endings | "cancelled", state: keyof typeof states]
    | ["advance", millis: number]
  >
}

const traces: Array<Trace> = gunzipSync(readFileSync(new URL("../fixtures/breaker-traces.jsonl.gz", import.meta.url)))
  .toString()
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))

const breakerFor = (config: Trace["config"]) =>
  CircuitBreaker.make({
    window:
      config.slidingWindowType === "COUNT_BASED"
        ? { calls: config.slidingWindowSize }
        : { time: config.slidingWindowSize * 1000 },
    minimumCalls: config.minimumNumberOfCalls,
    failureRate: config.failureRateThreshold / 100,
    slowCall: { after: config.slowCallDurationThresholdMs, rate: config.slowCallRateThreshold / 100 },
    openFor: config.waitDurationInOpenStateMs,
    probes: config.permittedNumberOfCallsInHalfOpenState,
    probeTimeout: "Infinity",
    classify: (exit) => (summary(exit) === "NotFound" ? "ignored" : undefined)
  })

describe("recordings of Resilience4j's breaker", () => {
  it("are all here", () => {
    expect([traces.length, traces.flatMap(({ steps }) => steps).length]).toEqual([120, 18_037])
  })

  for (const { id, config, steps } of traces) {
    test(`${id} replays exactly`, function* () {
      const breaker = yield* breakerFor(config)
      const endCall = new Map<number, (outcome: keyof typeof endings | "cancelled") => Effect.Effect<unknown>>()
      let now = 0
      let openUntil: number | undefined
      for (const [index, step] of steps.entries()) {
        if (step[0] === "advance") {
          now += step[1]
          yield* TestClock.adjust(step[1])
          continue
        }
        if (step[0] === "start") {
          const answer = yield* Deferred.make<string, unknown>()
          const call = yield* launch(breaker.protect(Deferred.await(answer)))
          expect(call.result, `step ${index}`).toBe(step[2] ? "pending" : "CircuitOpen")
          endCall.set(step[1], (outcome) =>
            outcome === "cancelled"
              ? Fiber.interrupt(call.fiber)
              : Effect.andThen(Deferred.complete(answer, endings[outcome]), Fiber.await(call.fiber))
          )
        } else yield* endCall.get(step[1])?.(step[2]) ?? Effect.die(`call ${step[1]} never started`)
        openUntil = step[3] === "OPEN" ? (openUntil ?? now + config.waitDurationInOpenStateMs) : undefined
        const waitIsOver = step[0] === "end" && openUntil !== undefined && now > openUntil
        expect(yield* breaker.state, `step ${index}`).toBe(waitIsOver ? "HalfOpen" : states[step[3]])
      }
    })
  }
})
