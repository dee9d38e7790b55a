// A checked scenario, with its defaults filled in and cut into phases in which nothing changes.
import * as Result from "effect/Result"
import { fieldOf } from "../../../schedules/internal/failures.ts"
import type { Priority } from "../../Priority.ts"
import { InvalidScenario } from "../Errors.ts"
import { conflicts, expectedCalls } from "./conflicts.ts"
import { type Latency, makeLatency } from "./latency.ts"
import { type Decoded, type DecodedFault, type DecodedLoad, decode, limits } from "./schema.ts"

export interface Span {
  readonly from: number
  readonly until: number
}

export interface QuotaRule {
  readonly limit: number
  readonly per: number
  readonly burst?: number | undefined
  readonly retryAfter?: boolean | undefined
}

export interface Behaviour {
  readonly workers: number
  readonly queue: number
  readonly whenBusy: "queue" | "share"
  readonly thrash: number
  readonly latency: Latency
  readonly network: number
  readonly slowdown: number
  readonly tail?: DecodedFault["tail"]
  readonly failures?: DecodedFault["failures"]
  readonly hangs: number
  readonly quota?: QuotaRule | undefined
  readonly down: boolean
  readonly cancels: boolean
}

/** What one source's calls meet in place of the dependency's conditions. */
export type OwnTrouble = Partial<Pick<Behaviour, "hangs" | "failures" | "quota">>

export interface CallOptions {
  readonly tenant?: string | undefined
  readonly priority?: Priority | undefined
  readonly key?: string | undefined
  readonly cost?: number | undefined
}

export interface Source extends Span {
  readonly name: string | undefined
  readonly rate: number
  readonly endRate: number
  readonly shares: ReadonlyArray<number> | undefined
  readonly trouble: OwnTrouble
  readonly even: boolean
  readonly burst: number
  readonly slowdown: number
  readonly patience: number | undefined
  readonly options: CallOptions
}

export interface PlannedPhase extends Span {
  readonly behaviour: Behaviour
  readonly troubled: boolean
}

export interface Plan {
  readonly name: string
  readonly duration: number
  readonly warmUp: number
  readonly clients: number
  readonly clockSkew: number
  readonly step: number
  readonly expectedCalls: number
  readonly sources: ReadonlyArray<Source>
  readonly phases: ReadonlyArray<PlannedPhase>
  /** From the start of the first fault or surge to the end of the last. */
  readonly trouble: Span | undefined
}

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

const roundSteps = [100, 200, 500, 1000, 2000, 5000, 10_000, 30_000, 60_000, 120_000, 300_000]

const withoutUndefined = <A extends object>(fields: A) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as {
    [Name in keyof A]?: NonNullable<A[Name]>
  }

/** Each quota becomes one object, by which the dependency knows that it is still the same quota in the next phase. */
const changesOf = ({ from: _, until: __, latency, quota, failures, ...rest }: DecodedFault): Partial<Behaviour> =>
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
  const { name, from = 0, until, rate = 0, endRate = rate, arrivals, burst = 0, shares, ...call } = load
  const { slowdown = 1, patience, hangs, failures, quota, ...options } = call
  const trouble = changesOf({ hangs, failures, quota })
  // A burst alone is over as soon as it has begun.
  const end = until ?? (rate > 0 ? duration : from)
  const even = arrivals === "even"
  return { name, from, until: end, rate, endRate, even, burst, shares, slowdown, patience, trouble, options }
}

const planOf = (scenario: Decoded, name: string): Plan => {
  const { duration, warmUp = 0, clients = 1, clockSkew = 0 } = scenario
  // The schema has made sure of the latency.
  const healthy = { ...defaults, ...changesOf(scenario.dependency) } as Behaviour
  const sources = scenario.load.map((load) => sourceOf(load, duration))
  const faults = (scenario.faults ?? []).map((fault) => ({
    from: fault.from ?? 0,
    until: fault.until ?? duration,
    changes: changesOf(fault)
  }))
  const troubles: ReadonlyArray<Span> = [...faults, ...sources.filter(({ from }) => from > 0)]
  const moments = [0, warmUp, duration, ...[...faults, ...sources].flatMap(({ from, until }) => [from, until])]
  const cuts = [...new Set(moments)].sort((a, b) => a - b)
  const phases = cuts.slice(1).map((until, index): PlannedPhase => {
    const from = cuts[index] as number
    const inForce = (span: Span) => span.from <= from && from < span.until
    const behaviour = Object.assign({}, healthy, ...faults.filter(inForce).map(({ changes }) => changes))
    return { from, until, behaviour, troubled: troubles.some(inForce) }
  })
  const trouble = troubles.reduce<Span | undefined>(
    (all, { from, until }) => ({ from: Math.min(from, all?.from ?? from), until: Math.max(until, all?.until ?? 0) }),
    undefined
  )
  const step = scenario.step ?? roundSteps.find((step) => duration / step <= 200) ?? 600_000
  return {
    name,
    duration,
    warmUp,
    clients,
    clockSkew,
    step,
    expectedCalls: expectedCalls(scenario),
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
