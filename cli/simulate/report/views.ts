import type { Step } from "../../../src/simulator/index.ts"
import type { Comparison, Run } from "../compare.ts"
import { span } from "../units.ts"
import type { Flow, Timeline, View } from "./browser/view.ts"

/** With fewer calls than this in a step, a rate is a fraction that hides how few they are. */
const fewCalls = 20

const inSeconds = ({ from, until }: Pick<Step, "from" | "until">) => ({ from: from / 1000, to: until / 1000 })

const timelineOf = ({ role, label, result }: Run, asCounts: boolean, hasKeys: boolean): Timeline => {
  const column = (read: (step: Step) => number | undefined) =>
    result.timeline.map((step) => {
      const value = read(step) ?? Number.NaN
      return Number.isFinite(value) ? +value.toPrecision(4) : null
    })
  const flow = (name: Flow) =>
    column((step) => (asCounts ? step[name] : (step[name] * 1000) / (step.until - step.from)))
  return {
    role,
    label,
    calls: flow("calls"),
    succeeded: flow("succeeded"),
    refused: flow("refused"),
    timedOut: flow("timedOut"),
    failed: flow("failed"),
    sent: flow("sent"),
    retries: flow("retries"),
    p50: column((step) => step.p50),
    p99: column((step) => step.p99),
    inFlight: column((step) => step.peakInFlight),
    // Each key has a limit of its own, so there is none for the sum of their attempts.
    totalLimit: column((step) => (hasKeys ? undefined : step.totalLimit)),
    queued: column((step) => step.queued),
    openBreakers: column((step) => step.openBreakers),
    breaker: result.breaker.map((entry) => ({ ...inSeconds(entry), state: entry.state }))
  }
}

export const viewOf = ({ setup, runs }: Comparison, id: string): View => {
  const { timeline, phases, until, calls } = (runs[0] as Run).result
  const asCounts = calls < fewCalls * timeline.length
  const hasKeys = [setup.load]
    .flat()
    .some((load) => load.key !== undefined || load.recorded?.some(({ key }) => key !== undefined))
  return {
    id,
    seconds: until / 1000,
    times: timeline.map(({ from }) => from / 1000),
    countedPer: asCounts ? span(timeline[0]?.until ?? 0) : undefined,
    hasManyBreakers: hasKeys || (setup.clients ?? 1) > 1,
    trouble: phases.filter(({ troubled }) => troubled).map(inSeconds),
    timelines: runs.map((run) => timelineOf(run, asCounts, hasKeys))
  }
}
