import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Balancer, Policy } from "../../../src/index.ts"
import { type Scenario, Simulator } from "../../../src/simulator/index.ts"

const three: Scenario = {
  duration: "3 seconds",
  replicas: 3,
  dependency: { latency: 10 },
  load: { rate: 100, arrivals: "even" }
}
const plain = Policy.make({ name: "plain" })

describe("replicas", () => {
  it.effect("take a policy's attempts in turn, and a fault strikes those that it names", () =>
    Effect.gen(function* () {
      const result = yield* Simulator.run(plain, { ...three, faults: [{ replicas: [1], down: true }] })
      for (const sent of result.sentByReplica) expect(Math.abs(sent - 100)).toBeLessThanOrEqual(1)
      expect(result.successRate).toBeCloseTo(2 / 3, 2)
      expect(result.goodput).toBeCloseTo(2 / 3, 2)
    })
  )

  it.effect("stand for a balancer's targets and then its standbys", () =>
    Effect.gen(function* () {
      const make = Balancer.make({ name: "balanced", targets: ["x", "y"], standby: ["z"] })
      const result = yield* Simulator.run(make, { ...three, replicas: [{ down: true }, {}, {}] })
      expect(result.sentByReplica).toEqual([3, result.calls - 3, 0])
    })
  )

  it.effect("each have their own quota", () =>
    Effect.gen(function* () {
      const result = yield* Simulator.run(plain, { ...three, dependency: { latency: 10, quota: { limit: 10 } } })
      expect([result.succeeded, result.goodput]).toEqual([90, 1])
    })
  )

  it.effect.each([
    [{ replicas: 0 }, "replicas"],
    [{ replicas: [] }, "replicas"],
    [{ replicas: 101 }, "replicas"],
    [{ replicas: [{ workers: 0 }] }, "replicas.0.workers"],
    [{ faults: [{ replicas: [3] }] }, "faults.0.replicas"]
  ] as const)("are refused as %j", ([change, option]) =>
    Effect.gen(function* () {
      expect((yield* Effect.flip(Simulator.check({ ...three, ...change }))).problems).toMatchObject([{ option }])
    })
  )
})
