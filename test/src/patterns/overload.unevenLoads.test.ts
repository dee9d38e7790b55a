// Dependencies that look congested and are not, and congestion that several clients share.
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import { type Scenario, Simulator } from "effect-resilience/simulator"

const run = (timeout: number, scenario: Omit<Scenario, "duration">, seed = 1) =>
  Simulator.run(
    Policy.make({ ...Policy.adaptive, name: "p", idempotent: true, timeout }),
    { warmUp: 10_000, duration: 30_000, ...scenario },
    { seed }
  )

const roomy = (mean: number, conditions = {}) => ({ workers: 1_000, latency: { mean }, ...conditions })

const succeeds = (title: string, share: number, simulation: ReturnType<typeof run>) =>
  it.effect(
    title,
    () => Effect.map(simulation, ({ successRate }) => expect(successRate).toBeGreaterThan(share)),
    60_000
  )

describe("Policy.adaptive", () => {
  succeeds(
    "rides out 30% of attempts answered 503, whatever the load",
    0.8,
    run(1_000, { dependency: roomy(50, { failures: { rate: 0.3, status: 503 } }), load: { rate: 200 } }, 2)
  )
  succeeds(
    "rides out 60% of attempts hanging, whatever the load",
    0.44,
    run(1_000, { dependency: roomy(50, { hangs: 0.6 }), load: { rate: 200 } })
  )

  it.effect(
    "keeps the high priority of two clients that overload one pool",
    () =>
      Effect.map(
        run(2_000, {
          clients: 2,
          dependency: { workers: 40, latency: { mean: 100 } },
          load: [{ rate: 240, priority: "high" }, { rate: 960 }]
        }),
        ({ priorities }) => expect(priorities.high?.successRate).toBeGreaterThan(0.99)
      ),
    60_000
  )

  it.effect("goes on shedding after one of two clients has found a higher baseline", () => {
    const load = [{ rate: 50 }, { rate: 250, from: 15_000 }]
    const dependency = { workers: 20, latency: { mean: 200 } }
    const simulation = run(4_000, { warmUp: 25_000, duration: 65_000, clients: 2, dependency, load }, 3)
    return Effect.map(simulation, ({ latency }) => expect(latency.p99).toBeLessThan(1_500))
  })

  it.effect("does not take the queue of an overloaded cold start for the baseline", () =>
    Effect.map(
      run(
        10_000,
        {
          warmUp: 25_000,
          duration: 200_000,
          dependency: { workers: 5, latency: { distribution: "exponential", mean: 500 } },
          load: { rate: 15 }
        },
        9
      ),
      ({ goodput, latency }) => expect([goodput > 0.85, latency.p50 < 2_000]).toEqual([true, true])
    )
  )
})
