import { describe, expect } from "@effect/vitest"
import { Effect, Exit, Scope } from "effect"
import { Deadline, Policy } from "effect-resilience"
import * as H from "../../../support/harness.ts"

const { offer, ok, simulated, status, tally } = H

describe("a breaker that waits for its probes", () => {
  const idleAfterOutage = Effect.fnUntraced(function* (options: Policy.Options = {}, probes = 3) {
    const policy = yield* Policy.make({ name: "p", ...options, circuitBreaker: { waitForProbes: true, probes } })
    yield* H.resultsOf(10, policy.protect(status(500)))
    yield* Effect.sleep(60_000)
    return policy
  })

  simulated("holds a burst until all of them have passed, though one is interrupted", function* () {
    const policy = yield* idleAfterOutage()
    yield* H.launch(Effect.timeoutOption(policy.protect(Effect.never), 20))
    expect(tally(yield* H.burstOf(50, policy.protect(H.delayed(50, ok))))).toEqual({ ok: 50 })
  })

  simulated("reports that it has closed before a woken call opens it again", function* () {
    const policy = yield* idleAfterOutage({}, 1)
    const transitions = yield* H.record(policy.circuitBreaker.transitions)
    yield* H.burstOf(50, policy.protect(H.dependency(H.delayed(50, ok), status(500)).call))
    yield* Effect.sleep(1)
    expect(transitions.map(({ to }) => to)).toEqual(["HalfOpen", "Closed", "Open"])
  })

  simulated("ends the wait when its policy closes", function* () {
    const scope = yield* Scope.make()
    const policy = yield* Scope.provide(idleAfterOutage({}, 1), scope)
    const [, waiter] = yield* H.startMany(2, policy.protect(Effect.never))
    expect(waiter.result).toBe("pending")
    yield* Effect.andThen(Scope.close(scope, Exit.void), H.settle)
    expect(waiter.result).toBe("CircuitOpen")
  })

  simulated("ends the wait when a guard further in refuses the probe", function* () {
    const policy = yield* idleAfterOutage({ bulkhead: { maxConcurrent: 1, maxWait: 1_000 } }, 2)
    const [took, results] = yield* Effect.timed(H.burstOf(20, policy.protect(H.delayed(10_000, ok))))
    expect(tally(results)).toEqual({ ok: 1, BulkheadFull: 2, CircuitOpen: 17 })
    expect(H.millis(took)).toBe(10_000)
  })
})

describe("Policy.adaptive, after an outage and then a lull", () => {
  const afterOutage = Effect.fnUntraced(function* (code: number, lull: number) {
    const policy = yield* Policy.make({ ...Policy.adaptive, name: "p", idempotent: true, timeout: 1_000 })
    expect(yield* offer(5, 5_000, policy.protect(status(code)))).toContain("CircuitOpen")
    yield* Effect.sleep(lull)
    return policy
  })
  const burst = (call: Effect.Effect<unknown, unknown>) => Effect.map(H.burstOf(500, call), tally)

  for (const code of [500, 503]) {
    for (const lull of [2_500, 3_600_000]) {
      simulated(`refuses none of a burst ${lull} ms after the last ${code}`, function* () {
        const policy = yield* afterOutage(code, lull)
        expect(yield* burst(policy.protect(H.delayed(50, ok)))).toEqual({ ok: 500 })
      })
    }
  }

  simulated("still keeps a burst from a dependency that is down", function* () {
    const policy = yield* afterOutage(500, 2_500)
    const peer = H.dependency(H.delayed(50, status(500)))
    expect((yield* burst(policy.protect(peer.call))).CircuitOpen).toBeGreaterThan(475)
    expect(peer.starts.length).toBeLessThan(25)
  })

  simulated("ends the wait for a probe at the caller's deadline", function* () {
    const policy = yield* afterOutage(500, 2_500)
    yield* H.launch(policy.protect(Effect.never))
    const [took, result] = yield* Effect.timed(H.resultOf(Deadline.within(policy.protect(Effect.never), 100)))
    expect([H.millis(took), result]).toEqual([100, "DeadlineExceeded"])
  })

  simulated("makes no call wait while calls keep coming", function* () {
    const policy = yield* Policy.make({ ...Policy.adaptive, name: "p", idempotent: false, timeout: 1_000 })
    yield* H.resultsOf(50, policy.protect(status(500)))
    const refusedLate = Effect.map(
      Effect.timed(H.resultOf(policy.protect(Effect.never))),
      ([took, result]) => result === "CircuitOpen" && H.millis(took) !== 0
    )
    expect(tally(yield* offer(10, 5_000, refusedLate))).toEqual({ false: 500 })
  })
})
