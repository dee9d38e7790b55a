import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import * as H from "../../../support/harness.ts"

const { offer, ok, simulated, status, tally } = H

const opened = Effect.gen(function* () {
  const circuitBreaker = { minimumCalls: 1, openFor: "1 hour", trickle: 0.125 } as const
  const policy = yield* Policy.make({ name: "p", idempotent: true, timeout: 5_000, retry: {}, circuitBreaker })
  yield* Effect.exit(policy.protect(status(500)))
  return policy
})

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

  simulated("lets nothing through once it is forced open", function* () {
    const policy = yield* opened
    yield* policy.circuitBreaker.forceOpen
    expect(tally(yield* offer(10, 200, policy.protect(ok)))).toEqual({ CircuitOpen: 20 })
  })
})
