// Unlike clients, servers that share their workers, the network, and trouble that only some calls meet.
import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect } from "effect"
import { Policy } from "effect-resilience"
import { type Scenario, Simulator } from "effect-resilience/simulator"

const unprotected = Effect.succeed({ protect: <A>(call: A) => call })
const timeout = Policy.make({ name: "timeout", timeout: 1_000 })
const evenly = (rate: number) => ({ rate, arrivals: "even" }) as const

/** For each client, the time of day at which each of its calls started. */
const callTimes = Effect.fnUntraced(function* (scenario: Scenario) {
  const clients: Array<Array<number>> = []
  const client = Effect.sync(() => {
    const times: Array<number> = []
    clients.push(times)
    const note = Effect.map(Clock.currentTimeMillis, (now) => times.push(now))
    return { protect: (call: Effect.Effect<unknown, unknown>) => Effect.andThen(note, call) }
  })
  yield* Simulator.run(client, scenario)
  return clients
})

describe("clients", () => {
  it.effect("take a source's calls in proportion to its shares", () =>
    Effect.gen(function* () {
      const load = { ...evenly(1_000), shares: [7, 0, 2, 1] }
      const clients = yield* callTimes({ duration: 1_000, clients: 5, dependency: { latency: 1 }, load })
      expect(clients.map((times) => Math.round(times.length / 10))).toEqual([70, 0, 20, 10, 0])
    })
  )

  it.effect("disagree on the time of day by up to the skew, and not on how long things take", () =>
    Effect.gen(function* () {
      const scenario = {
        duration: 1_000,
        clients: 50,
        clockSkew: 200,
        dependency: { latency: 30 },
        load: { burst: 50 }
      }
      const times = (yield* callTimes(scenario)).flat()
      expect(Math.max(...times) - Math.min(...times)).toSatisfy((range: number) => range > 150 && range <= 200)
      const hung = yield* Simulator.run(timeout, { ...scenario, dependency: { latency: 30, hangs: 1 } })
      expect([hung.timedOut, Math.round(hung.latencyOfAll.mean)]).toEqual([50, 1_000])
    })
  )
})

describe("workers that are shared", () => {
  const sharing = { workers: 2, latency: 100, whenBusy: "share" } as const

  it.effect.each([
    { burst: 2, thrash: 0, takes: 100 },
    { burst: 8, thrash: 0, takes: 400 },
    { burst: 8, thrash: 0.5, takes: 1_000 }
  ])("finish $burst calls together after $takes ms, with a thrash of $thrash", ({ burst, thrash, takes }) =>
    Effect.map(
      Simulator.run(unprotected, { duration: 5_000, dependency: { ...sharing, thrash }, load: { burst } }),
      ({ latency }) => expect([latency.mean, latency.max].map(Math.round)).toEqual([takes, takes])
    )
  )

  it.effect("have the mean latency of processor sharing: the work over the idle share", () =>
    Effect.map(
      Simulator.run(unprotected, {
        duration: 1_000_000,
        dependency: { workers: 1, latency: 10, whenBusy: "share" },
        load: { rate: 50 }
      }),
      ({ latency }) => expect(latency.mean / 20).toBeCloseTo(1, 1)
    )
  )

  it.effect("refuse beyond the queue, speed up when work is cancelled, and break in an outage", () =>
    Effect.gen(function* () {
      const run = (scenario: Omit<Scenario, "duration">) => Simulator.run(unprotected, { duration: 5_000, ...scenario })
      const full = yield* run({ dependency: { ...sharing, queue: 3 }, load: { burst: 8 } })
      expect([full.succeeded, full.failed]).toEqual([5, 3])
      const load = [{ burst: 2 }, { burst: 2, patience: 100 }]
      const left = yield* run({ dependency: { ...sharing, cancels: true }, load })
      expect([left.succeeded, left.latency.mean]).toEqual([2, 150])
      const faults = [{ from: 50, until: 60, down: true }]
      const broken = yield* run({ dependency: sharing, load: [{ burst: 8 }, { burst: 2, from: 70 }], faults })
      expect([broken.failed, broken.succeeded, broken.latency.mean]).toEqual([8, 2, 100])
    })
  )
})

it.effect("the network delays answers and refusals, and holds no worker", () =>
  Effect.gen(function* () {
    const dependency = { workers: 1, queue: 0, latency: 9, network: 200 }
    const served = yield* Simulator.run(unprotected, { duration: 1_000, dependency, load: evenly(100) })
    expect([served.succeeded, served.latency.mean]).toEqual([100, 209])
    const refused = yield* Simulator.run(unprotected, { duration: 1_000, dependency, load: { burst: 2 } })
    expect(refused.latencyOfAll.mean).toBe((209 + 201) / 2)
  })
)

describe("a source of load", () => {
  it.effect("has its own hangs, failures and quota", () =>
    Effect.gen(function* () {
      const { sources, goodput } = yield* Simulator.run(timeout, {
        duration: 10_000,
        dependency: { latency: 10 },
        load: [
          { name: "well", ...evenly(20) },
          { name: "hung", ...evenly(20), hangs: 1 },
          { name: "broken", ...evenly(20), failures: { rate: 1, status: 502 } },
          { name: "limited", ...evenly(20), quota: { limit: 5 } }
        ]
      })
      const { well, hung, broken, limited } = sources
      expect([well?.succeeded, hung?.timedOut, broken?.failed, limited?.succeeded]).toEqual([200, 200, 200, 50])
      expect(goodput).toBe(1)
    })
  )

  it.effect.each([
    { rate: 100, endRate: 300, calls: [150, 250] },
    { rate: 400, endRate: 0, calls: [300, 100] }
  ])("moves from $rate to $endRate a second", ({ rate, endRate, calls }) =>
    Effect.map(
      Simulator.run(unprotected, {
        duration: 2_000,
        step: 1_000,
        dependency: { latency: 1 },
        load: { ...evenly(rate), endRate }
      }),
      ({ timeline }) => expect(timeline.map((step) => step.calls)).toEqual(calls)
    )
  )
})

it.effect.each([
  { option: "load.0.shares", given: { clients: 2, load: { rate: 1, shares: [1, 1, 1] } } },
  { option: "load.0.shares", given: { load: { rate: 1, shares: [0] } } },
  { option: "load.0.rate", given: { load: { burst: 1, endRate: 5 } } },
  { option: "dependency.whenBusy", given: { dependency: { latency: 1, thrash: 0.1 } } }
])("a setting that could have no effect is refused, as $option", ({ option, given }) =>
  Effect.map(
    Effect.flip(Simulator.check({ duration: 1_000, dependency: { latency: 1 }, load: { rate: 1 }, ...given })),
    ({ problems }) => expect(problems.map((problem) => problem.option)).toEqual([option])
  )
)
