// The rules of a scenario that span fields.
import { type Problem, problem } from "../../internal/options/problems.ts"
import { families } from "./latency.ts"
import { callsThatFit, heapAdvice } from "./memory.ts"
import { type Decoded, type DecodedFault, limits } from "./schema.ts"

const seconds = (millis: number) => `${+(millis / 1000).toFixed(6)} s`

/** How many calls the scenario makes, on average. */
export const expectedCalls = ({ load, duration }: Decoded): number =>
  load.reduce(
    (sum, { rate = 0, endRate = rate, burst = 0, recorded, from = 0, until = duration }) =>
      sum + burst + (recorded?.calls ?? 0) + ((rate + endRate) * (until - from)) / 2000,
    0
  )

export const conflicts = (scenario: Decoded): ReadonlyArray<Problem> => {
  const { duration, warmUp = 0, clients = 1, step, load, replicas, faults = [] } = scenario
  const found: Array<Problem> = []
  const refuseTime = (wrong: boolean, option: string, millis: number, allowed: string) => {
    if (wrong) found.push({ option, value: seconds(millis), allowed })
  }
  const end = `the scenario's end, at ${seconds(duration)}`

  const checkSpan = (path: string, { from = 0, until }: DecodedFault) => {
    refuseTime(from >= duration, `${path}.from`, from, `a time before ${end}`)
    if (until === undefined) return
    refuseTime(until <= from || until > duration, `${path}.until`, until, `a time after from, and no later than ${end}`)
  }

  const checkLatency = (path: string, { latency }: DecodedFault) => {
    if (typeof latency !== "object" || latency.p99 === undefined) return
    const { distribution = "lognormal", mean, p99 } = latency
    const { maxRatio } = families[distribution]
    const allowed = maxRatio
      ? `from the mean to ${maxRatio} times the mean, for ${distribution}; a longer tail can be given as tail`
      : `none, since that of ${distribution} follows from its mean`
    refuseTime(!maxRatio || p99 < mean || p99 > mean * maxRatio, `${path}.latency.p99`, p99, allowed)
  }

  refuseTime(warmUp >= duration, "warmUp", warmUp, `a time before ${end}`)
  if (step !== undefined) {
    refuseTime(duration / step > limits.steps, "step", step, `one that gives at most ${limits.steps} steps`)
  }
  checkLatency("dependency", scenario.dependency)
  for (const [index, replica] of replicas.entries()) checkLatency(`replicas.${index}`, replica)
  for (const [index, fault] of faults.entries()) {
    checkSpan(`faults.${index}`, fault)
    checkLatency(`faults.${index}`, fault)
    if (fault.replicas?.length === 0 || fault.replicas?.some((replica) => replica >= replicas.length)) {
      found.push(
        problem(`faults.${index}.replicas`, fault.replicas, `one or more numbers from 0 to ${replicas.length - 1}`)
      )
    }
  }
  if (load.length === 0) found.push(problem("load", load, "at least one source of calls"))
  for (const [index, source] of load.entries()) {
    checkSpan(`load.${index}`, source)
    if (!source.rate && !source.burst && !source.recorded)
      found.push(problem(`load.${index}.rate`, undefined, "a rate, a burst or both"))
    else if (!source.rate && source.endRate !== undefined) {
      found.push(problem(`load.${index}.rate`, undefined, "the rate from which to move to endRate"))
    }
    if ((source.burst ?? 0) > callsThatFit())
      found.push(
        problem(`load.${index}.burst`, source.burst, `at most ${callsThatFit().toLocaleString("en")}: ${heapAdvice}`)
      )
    const { shares } = source
    if (shares && (shares.length > clients || !shares.some((share) => share > 0))) {
      const allowed = `a number for each of the ${clients} clients or fewer, and not all 0`
      found.push(problem(`load.${index}.shares`, shares, allowed))
    }
  }
  const conditions = [scenario.dependency, ...replicas, ...faults]
  if (conditions.some(({ thrash }) => thrash) && !conditions.some(({ whenBusy }) => whenBusy === "share")) {
    found.push(problem("dependency.whenBusy", scenario.dependency.whenBusy, "share, for thrash to have any effect"))
  }
  const calls = Math.round(expectedCalls(scenario))
  if (calls > limits.calls) {
    const [value, most] = [calls, limits.calls].map((count) => count.toLocaleString("en"))
    found.push({ option: "load", value: `${value} calls`, allowed: `at most ${most}: lower the rate or the duration` })
  }
  return found
}
