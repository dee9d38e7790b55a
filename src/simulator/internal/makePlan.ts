import * as Result from "effect/Result"
import { fieldOf } from "../../../schedules/internal/failures.ts"
import { InvalidScenario } from "../Errors.ts"
import { conflicts, expectedCalls } from "./conflicts.ts"
import { makeLatency } from "./latency.ts"
import type { Behaviour, Plan, PlannedPhase, Source, Span } from "./Plan.ts"
import { type Decoded, type DecodedFault, type DecodedLoad, decode, limits } from "./schema.ts"
import { isSurge } from "./surges.ts"

const defaults = {
  workers: limits.pool,
  queue: 100_000,
  whenBusy: "queue",
  thrash: 0,
  network: 0,
  slowdown: 1,
  hangs: 0,
  down: false,
  cancels: false
}

const roundSteps = [0.1, 0.2, 0.5, 1, 2, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 21_600].map((s) => s * 1000)

/** As with a histogram's bins, the number of steps follows the square root of the calls, so that each holds several. */
const stepFor = (duration: number, steadyCalls: number) => {
  const most = steadyCalls > 0 ? Math.min(200, Math.max(6, 2 * Math.sqrt(steadyCalls))) : 200
  return roundSteps.find((step) => duration / step <= most) ?? 86_400_000
}

const withoutUndefined = <A extends object>(fields: A) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as {
    [Name in keyof A]?: NonNullable<A[Name]>
  }

/** Each quota becomes one object, by which the dependency knows that it is still the same quota in the next phase. */
const changesOf = ({
  from: _,
  until: __,
  replicas: ___,
  latency,
  quota,
  failures,
  ...rest
}: DecodedFault): Partial<Behaviour> =>
  withoutUndefined({
    ...rest,
    latency:
      typeof latency === "object"
        ? makeLatency(latency.distribution ?? "lognormal", latency.mean, latency.p99)
        : latency === undefined
          ? undefined
          : makeLatency("constant", latency, undefined),
    quota: quota && { ...quota, per: quota.per ?? 1000 },
    failures: failures && { ...failures, status: failures.status ?? 500 }
  })

const sourceOf = (load: DecodedLoad, duration: number): Source => {
  const { name, from = 0, until, rate = 0, endRate = rate, arrivals, burst = 0, recorded, shares, ...call } = load
  const { slowdown = 1, patience, hangs, failures, quota, ...options } = call
  const trouble = changesOf({ hangs, failures, quota })
  // A burst alone is over as soon as it has begun.
  const end = until ?? (rate > 0 || recorded ? duration : from)
  const even = arrivals === "even"
  return { name, from, until: end, rate, endRate, even, burst, recorded, shares, slowdown, patience, trouble, options }
}

const planOf = (scenario: Decoded, name: string): Plan => {
  const { duration, warmUp = 0, clients = 1, clockSkew = 0 } = scenario
  // The schema has made sure of the latency.
  const healthy = scenario.replicas.map(
    (own) => ({ ...defaults, ...changesOf(scenario.dependency), ...changesOf(own) }) as Behaviour
  )
  const sources = scenario.load.map((load) => sourceOf(load, duration))
  const faults = (scenario.faults ?? []).map((fault) => ({
    from: fault.from ?? 0,
    until: fault.until ?? duration,
    strikes: (replica: number) => fault.replicas?.includes(replica) ?? true,
    changes: changesOf(fault)
  }))
  const moments = [0, warmUp, duration, ...[...faults, ...sources].flatMap(({ from, until }) => [from, until])]
  const cuts = [...new Set(moments)].sort((a, b) => a - b)
  const phases = cuts.slice(1).map((until, index): PlannedPhase => {
    const from = cuts[index] as number
    const inForce = (span: Span) => span.from <= from && from < span.until
    const replicas = healthy.map((behaviour, replica): Behaviour => {
      const present = faults.filter((fault) => inForce(fault) && fault.strikes(replica))
      return Object.assign({}, behaviour, ...present.map(({ changes }) => changes))
    })
    return { from, until, replicas, troubled: faults.some(inForce) || isSurge(sources, healthy, from, false) }
  })
  const bursts = sources.filter(({ burst, from }) => burst > 0 && from > 0 && isSurge(sources, healthy, from, true))
  const troubles = [...phases.filter(({ troubled }) => troubled), ...bursts.map(({ from }) => ({ from, until: from }))]
  const trouble = troubles.reduce<Span | undefined>(
    (all, { from, until }) => ({ from: Math.min(from, all?.from ?? from), until: Math.max(until, all?.until ?? 0) }),
    undefined
  )
  const calls = expectedCalls(scenario)
  const step =
    scenario.step ??
    stepFor(
      duration,
      sources.reduce((steady, { burst }) => steady - burst, calls)
    )
  return {
    name,
    duration,
    warmUp,
    clients,
    clockSkew,
    step,
    expectedCalls: calls,
    sources,
    phases,
    trouble
  }
}

export const makePlan = (written: unknown): Result.Result<Plan, InvalidScenario> => {
  const givenName = fieldOf(written, "name")
  const name = typeof givenName === "string" ? givenName.slice(0, 100) : "scenario"
  return decode(written).pipe(
    Result.flatMap((scenario) => {
      const problems = conflicts(scenario)
      return problems.length > 0 ? Result.fail(problems) : Result.succeed(planOf(scenario, name))
    }),
    Result.mapError((problems) => new InvalidScenario({ scenario: name, problems }))
  )
}
