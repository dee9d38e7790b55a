import type { Effect } from "effect"
import { Policy } from "effect-resilience"
import { type Result, type Scenario, Simulator } from "effect-resilience/simulator"

export interface Pool {
  readonly workers: number
  /** The mean, in milliseconds. */
  readonly latency: number
  readonly distribution: "constant" | "lognormal" | "exponential"
}

export interface Figure {
  readonly name: string
  readonly value: number
  readonly goal: readonly ["at least" | "at most", number]
}

/** Runs a scenario under the policy being judged or, given `"bare"`, under its timeout alone. */
export type Run = (scenario: Scenario, policy?: "bare") => Effect.Effect<Result, unknown>

export interface Case {
  readonly title: string
  readonly judge: (pool: Pool, run: Run) => Effect.Effect<ReadonlyArray<Figure>, unknown>
}

/** How far a figure is on the right side of its goal. Negative for a miss. */
export const slack = ({ value, goal: [bound, goal] }: Figure): number =>
  bound === "at least" ? value - goal : goal - value

export const isMiss = (figure: Figure): boolean => !(slack(figure) >= 0)

/** 20 times the normal latency, or 200 times where some calls are meant to be slow. */
const timeoutFor = (pool: Pool, { dependency, faults = [], load }: Scenario): number => {
  const slowCalls = dependency.tail !== undefined || [...faults, load].flat().some((part) => "slowdown" in part)
  return (pool.latency + Number(dependency.network ?? 0)) * (slowCalls ? 200 : 20)
}

export const runUnder =
  (options: Policy.Options, pool: Pool, seed: number): Run =>
  (scenario, policy) => {
    const patterns = policy === "bare" ? {} : options
    const timeout = timeoutFor(pool, scenario)
    return Simulator.run(Policy.make({ ...patterns, name: "judged", idempotent: true, timeout }), scenario, { seed })
  }

/** `"7"` or `"101-110"`. */
export const seedsIn = (range: string): ReadonlyArray<number> => {
  const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(range) ?? []
  if (!(Number(first) <= Number(last)))
    throw new Error(`--seeds is ${range}; allowed: a seed or a range, as in 101-110`)
  return Array.from({ length: Number(last) - Number(first) + 1 }, (_, index) => Number(first) + index)
}
