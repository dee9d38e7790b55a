import { describe, expect, it } from "@effect/vitest"
import { Effect, Random } from "effect"
import { cases, healthy, measure, missesOf, policies, type World } from "../../../../bench/balancer/cases.ts"
import { Balancer } from "../../../../src/index.ts"
import { type Scenario, Simulator } from "../../../../src/simulator/index.ts"
import { range, resultsOf, test } from "../../../support/harness.ts"

const quick: ReadonlyArray<keyof typeof cases> = [
  "one 10× slower",
  "one failing at once",
  "one frozen",
  "writes, one frozen",
  "three down",
  "unequal at 85%"
]

describe.each([
  ["adaptive", 10],
  ["retry and breaker", 1]
] as const)("five replicas under %s, with %d clients", (policy, clients) => {
  const world: World = { clients, workers: 8, latency: { mean: 50 }, seed: "goals", seconds: 6 }
  const calm = Effect.runSync(Effect.cached(measure(healthy, policies[policy], world)))
  it.effect.each(quick)("meet the goal with %s", (trouble) =>
    Effect.gen(function* () {
      expect(missesOf(cases[trouble], yield* measure(cases[trouble], policies[policy], world), yield* calm)).toEqual([])
    })
  )
})

describe("a balancer", () => {
  it.effect("does not eject small replicas that shed load, nor open every breaker in turn", () =>
    Effect.gen(function* () {
      const scenario: Scenario = {
        duration: "8 seconds",
        dependency: { queue: 4, latency: { mean: 50 } },
        replicas: [2, 4, 6, 12, 16].map((workers) => ({ workers })),
        load: { rate: 680 }
      }
      const make = Balancer.make({
        ...policies["retry and breaker"],
        name: "small",
        idempotent: true,
        targets: range(5)
      })
      expect((yield* Simulator.run(make, scenario)).successRate).toBeGreaterThan(0.995)
    })
  )

  test("looks at two targets for a pick, among 3 or 1,000", function* () {
    const random = yield* Random.Random
    for (const size of [3, 1000]) {
      let draws = 0
      const nextDoubleUnsafe = () => {
        draws++
        return random.nextDoubleUnsafe()
      }
      const balancer = yield* Balancer.make({ name: "many", targets: range(size) })
      const calls = resultsOf(100, balancer.call(Effect.succeed))
      yield* Effect.provideService(calls, Random.Random, {
        nextIntUnsafe: () => random.nextIntUnsafe(),
        nextDoubleUnsafe
      })
      expect(draws).toBe(200)
    }
  })
})
