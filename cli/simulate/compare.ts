// Runs every line-up through every scenario.
import * as Effect from "effect/Effect"
import * as Balancer from "../../src/Balancer.ts"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { isSection, type Written } from "../../src/extend/Options.ts"
import * as Policy from "../../src/Policy.ts"
import { type InvalidScenario, type Result, type Scenario, Simulator } from "../../src/simulator/index.ts"
import { BadRequest } from "./BadRequest.ts"
import type { Contender, LineUp } from "./lineUps.ts"
import type { Progress } from "./progress.ts"

export interface Run extends Contender {
  readonly result: Result
}

/** One policy in one scenario, beside the others of its line-up. */
export interface Comparison {
  readonly policy: string
  readonly scenario: string
  readonly description: string
  readonly setup: Scenario
  readonly runs: ReadonlyArray<Run>
}

interface Job {
  readonly lineUps: ReadonlyArray<LineUp>
  readonly scenarios: ReadonlyArray<Scenario>
  readonly seed: number
  readonly idempotent: boolean
}

/** Every result is kept until the end, so this bounds memory as well as the wait. */
const maxRuns = 1000

/** A policy with a `balancer` section has a target for each of the scenario's replicas. */
const build = (options: Written & { readonly name: string }, { replicas = 1 }: Scenario) => {
  const targets = Array.from({ length: typeof replicas === "object" ? replicas.length : replicas }, (_, index) => index)
  return isSection(options.balancer) ? Balancer.make({ ...options, targets } as never) : Policy.make(options as never)
}

export const compare: (
  job: Job,
  progress: Progress
) => Effect.Effect<ReadonlyArray<Comparison>, BadRequest | InvalidScenario | InvalidPolicy> = Effect.fnUntraced(
  function* ({ lineUps, scenarios, seed, idempotent }, progress) {
    const total = scenarios.length * lineUps.flatMap(({ contenders }) => contenders).length
    if (total > maxRuns) {
      const message = `That is ${total} runs, and the limit is ${maxRuns}. Choose fewer with --policy or --scenario.`
      return yield* new BadRequest({ message })
    }
    const comparisons: Array<Comparison> = []
    // Policies with the same timeout have the same baseline.
    const baselines = new Map<string, Result>()
    let finished = 0
    for (const { policy, contenders } of lineUps) {
      for (const [index, scenario] of scenarios.entries()) {
        const { name = "", description = "" } = scenario
        const runs: Array<Run> = []
        for (const { role, label, options } of contenders) {
          const onProgress = (share: number) => progress((finished + share) / total, `${policy}: ${name}`)
          const written = { ...options, name: policy, idempotent }
          const baselineKey = JSON.stringify([index, options])
          const result =
            (role === "baseline" ? baselines.get(baselineKey) : undefined) ??
            (yield* Simulator.run(build(written, scenario), scenario, { seed, onProgress }))
          if (role === "baseline") baselines.set(baselineKey, result)
          runs.push({ role, label, options, result })
          finished++
        }
        comparisons.push({ policy, scenario: name, description, setup: scenario, runs })
      }
    }
    return comparisons
  }
)
