import { describe, expect } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { Policy, ResilientStream } from "effect-resilience"
import * as H from "../../../support/harness.ts"

const { offer, ok, simulated, status, tally } = H

const circuitBreaker = { minimumCalls: 1, openFor: "1 hour", trickle: 0.125 } as const
const closed = Policy.make({ name: "p", idempotent: true, timeout: 5_000, retry: {}, circuitBreaker })
const ofLastTen = { ...circuitBreaker, window: { calls: 10 }, minimumCalls: 10, failureRate: 1 }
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
    const policy = yield* Policy.make({ name: "p", timeout: 5_000, circuitBreaker: ofLastTen })
    const hangs = H.burstOf(20, policy.protect(Effect.never))
    yield* Effect.all([hangs, policy.protect(H.delayed(50, ok))], { concurrency: 2 })
    expect(yield* policy.circuitBreaker.state).toBe("Closed")
    yield* hangs
    expect(yield* policy.circuitBreaker.state).toBe("Open")
  })

  simulated("opens for slow calls, and no slow success closes it", function* () {
    const policy = yield* Policy.make({ name: "p", circuitBreaker: { ...ofLastTen, slowCall: { after: 200 } } })
    yield* offer(50, 5_000, policy.protect(H.delayed(300, ok)))
    expect(tally(yield* offer(50, 4_000, policy.protect(H.delayed(300, ok))))).toEqual({ CircuitOpen: 70, ok: 10 })
  })

  simulated("opens for streams that all break after their first element", function* () {
    const policy = yield* Policy.make({ name: "p", timeout: 5_000, circuitBreaker: ofLastTen })
    const breaks = Stream.concat(Stream.fromEffect(H.delayed(10, ok)), Stream.fromEffect(status(500)))
    yield* H.resultsOf(10, Stream.runDrain(ResilientStream.protect(breaks, policy)))
    expect(yield* policy.circuitBreaker.state).toBe("Open")
  })

  simulated("lets nothing through once it is forced open", function* () {
    const policy = yield* opened
    yield* policy.circuitBreaker.forceOpen
    expect(tally(yield* offer(10, 200, policy.protect(ok)))).toEqual({ CircuitOpen: 20 })
  })
})
