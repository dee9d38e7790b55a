import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import * as H from "../../../support/harness.ts"

const { offer, ok, simulated, status, tally } = H

const burst = (call: Effect.Effect<unknown, unknown>) => Effect.map(H.burstOf(500, call), tally)

describe("an open breaker with forgetAfter", () => {
  const opened = Effect.tap(
    Policy.make({ name: "p", circuitBreaker: { openFor: 5_000, forgetAfter: 1_000 } }),
    (policy) => H.resultsOf(10, policy.protect(status(500)))
  )

  simulated("closes once no call has come for that long after its wait", function* () {
    const policy = yield* opened
    const transitions = yield* H.record(policy.circuitBreaker.transitions)
    yield* Effect.sleep(6_001)
    expect(yield* burst(policy.protect(H.delayed(50, ok)))).toEqual({ ok: 500 })
    expect(transitions).toMatchObject([{ from: "Open", to: "Closed", reason: "Idle" }])
  })

  simulated("probes as usual for a worker that has paused for the wait", function* () {
    const policy = yield* opened
    yield* policy.circuitBreaker.awaitAllowed
    expect(yield* burst(policy.protect(H.delayed(50, ok)))).toEqual({ ok: 3, CircuitOpen: 497 })
  })

  simulated("drops the failed probes of a round that never finished", function* () {
    const policy = yield* opened
    yield* Effect.andThen(policy.circuitBreaker.awaitAllowed, H.resultsOf(2, policy.protect(status(500))))
    yield* Effect.sleep(1_001)
    expect(yield* burst(policy.protect(H.delayed(50, ok)))).toEqual({ ok: 500 })
  })

  simulated("keeps refusing while calls come and its probes hang, and when it is forced open", function* () {
    const policy = yield* opened
    const call = Effect.timeoutOption(policy.protect(Effect.never), 10_000)
    expect(tally(yield* offer(500, 10_000, call)).CircuitOpen).toBe(17)
    yield* Effect.andThen(policy.circuitBreaker.forceOpen, Effect.sleep(60_000))
    expect(yield* H.resultOf(policy.protect(ok))).toBe("CircuitOpen")
  })
})

describe("Policy.adaptive, after an outage", () => {
  for (const code of [500, 503]) {
    for (const lull of [2_500, 3_600_000]) {
      simulated(`refuses none of a burst ${lull} ms after the last ${code}`, function* () {
        const policy = yield* Policy.make({ ...Policy.adaptive, name: "p", idempotent: true, timeout: 1_000 })
        expect(yield* offer(5, 5_000, policy.protect(status(code)))).toContain("CircuitOpen")
        yield* Effect.sleep(lull)
        expect(yield* burst(policy.protect(H.delayed(50, ok)))).toEqual({ ok: 500 })
      })
    }
  }
})
