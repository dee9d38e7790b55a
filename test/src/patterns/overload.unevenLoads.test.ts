// Dependencies that look congested and are not, and congestion that several clients share.
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import { type Scenario, Simulator } from "effect-resilience/simulator"
import * as H from "../../support/harness.ts"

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

  succeeds(
    "does not take a dependency that is merely slower for overloaded, though a third of its calls time out",
    0.64,
    run(1_000, { dependency: roomy(50), load: { rate: 150 }, faults: [{ from: 5_000, slowdown: 18 }] })
  )

  for (const seed of [1, 2, 3]) {
    const quick = { rate: 8 }
    succeeds(
      `refuses nothing when a client with few calls in flight starts making slow ones (seed ${seed})`,
      0.999,
      run(10_000, { dependency: roomy(50), load: [quick, { rate: 16, slowdown: 20, from: 10_000 }] }, seed)
    )
    succeeds(
      `holds back little when half of the attempts get 429, whatever the load (seed ${seed})`,
      0.55,
      run(1_000, { dependency: roomy(50, { failures: { rate: 0.5, status: 429 } }), load: { rate: 60 } }, seed)
    )
  }

  succeeds(
    "refuses nothing when traffic triples with slower calls, and there is room for them",
    0.999,
    run(7_000, { clients: 3, dependency: roomy(180), load: [{ rate: 130 }, { rate: 250, slowdown: 4, from: 10_000 }] })
  )
  succeeds(
    "refuses nothing in a mild overload that a bare timeout would ride out",
    0.999,
    run(10_000, {
      dependency: { workers: 10, latency: { mean: 100 } },
      load: [{ rate: 50 }, { rate: 80, from: 10_000, until: 20_000 }]
    })
  )

  it.effect("sheds a surge within a second where there is no timeout to wait for", () =>
    Effect.map(
      Simulator.run(Policy.make({ name: "p", timeout: false, bulkhead: { maxConcurrent: "adaptive" } }), {
        warmUp: 6_000,
        duration: 7_000,
        dependency: { workers: 20, latency: { mean: 20 } },
        load: [{ rate: 500 }, { rate: 2_500, from: 5_000 }]
      }),
      ({ goodput, latency }) => expect([goodput > 0.9, latency.p99 < 250]).toEqual([true, true])
    )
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

H.simulated("Policy.adaptive tests its limit at once when a burst finds the dependency slower", function* () {
  const policy = yield* Policy.make({ ...Policy.adaptive, name: "p", idempotent: false, timeout: 400 })
  yield* H.offer(200, 6_100, policy.protect(H.delayed(20, H.ok)))
  const [took, results] = yield* Effect.timed(H.burstOf(100, policy.protect(H.delayed(60, H.ok))))
  expect(H.tally(results)).toEqual({ ok: 100 })
  expect(H.millis(took)).toBeLessThan(800)
})

H.simulated("Policy.adaptive does not slow one tenant's burst for another's 503s", function* () {
  const policy = yield* Policy.make({ ...Policy.adaptive, name: "p", idempotent: false, timeout: 200 })
  let calls = 0
  const halfRefused = Effect.suspend(() => (calls++ % 2 === 0 ? H.delayed(20, H.ok) : H.status(503)))
  yield* H.launch(H.offer(10, 5_000, policy.protectWith({ tenant: "bad" })(halfRefused)))
  yield* Effect.sleep(2_000)
  const results = yield* H.burstOf(300, policy.protectWith({ tenant: "good" })(H.delayed(20, H.ok)))
  expect(H.tally(results)).toEqual({ ok: 300 })
})
