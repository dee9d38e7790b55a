import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { CircuitBreaker, Policy } from "effect-resilience"
import * as H from "./harness.ts"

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
