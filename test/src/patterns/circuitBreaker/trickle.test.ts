import { describe, expect } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Deadline, Policy } from "effect-resilience"
import * as H from "../../../support/harness.ts"

const { offer, ok, simulated, status, tally } = H

const circuitBreaker = { minimumCalls: 1, openFor: "1 hour", trickle: 0.125 } as const
const closed = Policy.make({ name: "p", idempotent: true, timeout: 5_000, retry: {}, circuitBreaker })
const opened = Effect.tap(closed, (policy) => Effect.exit(policy.protect(status(500))))

describe("an open breaker with a trickle", () => {
  simulated("lets that share through, once each, and stays open while they fail", function* () {
    const policy = yield* opened
    const peer = H.dependency(status(500))
    expect(tally(yield* offer(10, 800, policy.protect(peer.call)))).toEqual({ CircuitOpen: 70, Http500: 10 })
    expect([peer.starts.length, yield* policy.circuitBreaker.state]).toEqual([10, "Open"])
  })

  simulated("closes on the first success, though earlier ones still hang", function* () {
    const policy = yield* opened
    yield* H.startMany(16, policy.protect(Effect.never))
    expect(tally(yield* offer(10, 200, policy.protect(ok)))).toEqual({ CircuitOpen: 7, ok: 13 })
  })

  simulated("closes on the answer to a call that was sent before it opened", function* () {
    const policy = yield* closed
    const answer = yield* H.launch(policy.protect(H.delayed(50, ok)))
    yield* Effect.exit(policy.protectWith({ idempotent: false })(status(500)))
    expect(yield* policy.circuitBreaker.state).toBe("Open")
    yield* Fiber.join(answer.fiber)
    expect(yield* policy.circuitBreaker.state).toBe("Closed")
  })

  simulated("does not open for the timeouts of calls that a success overtook", function* () {
    const policy = yield* closed
    const hangs = H.burstOf(20, policy.protectWith({ idempotent: false })(Effect.never))
    yield* Effect.all([hangs, policy.protect(H.delayed(50, ok))], { concurrency: 2 })
    expect(yield* policy.circuitBreaker.state).toBe("Closed")
    yield* hangs
    expect(yield* policy.circuitBreaker.state).toBe("Open")
  })

  simulated("lets nothing through once it is forced open", function* () {
    const policy = yield* opened
    yield* policy.circuitBreaker.forceOpen
    expect(tally(yield* offer(10, 200, policy.protect(ok)))).toEqual({ CircuitOpen: 20 })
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
    const policy = yield* afterOutage(500, 0)
    const refusedLate = Effect.map(
      Effect.timed(H.resultOf(policy.protect(Effect.never))),
      ([took, result]) => result === "CircuitOpen" && H.millis(took) !== 0
    )
    expect(tally(yield* offer(10, 5_000, refusedLate))).toEqual({ false: 500 })
  })
})
