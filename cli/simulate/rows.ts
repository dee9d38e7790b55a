// The figures of a comparison as text, for the terminal and the report alike.
import type { Calls, Period, Result } from "../../src/simulator/index.ts"
import type { Comparison, Run } from "./compare.ts"
import { none, percent, time, unitFor, whole } from "./units.ts"

export interface Row {
  readonly run: Run
  readonly label: string
  /** Whether it is a part of the run above it: a phase, a tenant or a priority. */
  readonly part: boolean
  readonly calls: Calls
  readonly cells: ReadonlyArray<string>
}

export const columns = [
  ["success", "calls that got the dependency's answer"],
  ["goodput", "successes, as a share of what the dependency could have served"],
  ["refused", "calls turned away with nothing sent"],
  ["p50", "the median time of successful calls"],
  ["p99", "the 99th percentile of successful calls"],
  ["p99 all", "the same of every call, however it ended"],
  ["load", "attempts sent per call"],
  ["in flight", "the most attempts at once, over all clients"],
  ["retries", "the most in 100 ms"],
  ["detect", "from the start of the trouble to the first refusal or open breaker"],
  ["recover", "from its end until calls succeed as before; > if they had not when the run ended"]
] as const

export type Heading = (typeof columns)[number][0]

/** A trace can have thousands of tenants. The JSON has more of them. */
const shownGroups = 8

export const load = ({ load }: Calls): string => (Number.isNaN(load) ? none : `${load.toFixed(2)}×`)

const cellsOf = (calls: Calls | Period) => [
  percent(calls.successRate),
  "goodput" in calls ? percent(calls.goodput) : "",
  percent(calls.refused / calls.calls),
  time(calls.latency.p50),
  time(calls.latency.p99),
  time(calls.latencyOfAll.p99),
  load(calls)
]

const groupsOf = (kind: string, groups: Readonly<Record<string, Calls>>) => {
  const entries = Object.entries(groups)
  const busiest = new Set(entries.toSorted(([, a], [, b]) => b.calls - a.calls).slice(0, shownGroups))
  return entries.filter((entry) => busiest.has(entry)).map(([name, calls]) => [`${kind} ${name}`, calls] as const)
}

const phasesOf = ({ phases, until }: Result) => {
  const [name, unit] = unitFor(until / 3)
  const at = (millis: number) => +(millis / unit).toFixed(2)
  return phases.map(
    (phase) => [`${at(phase.from)}-${at(phase.until)} ${name}${phase.troubled ? ", trouble" : ""}`, phase] as const
  )
}

const partsOf = (result: Result, withPhases: boolean) => [
  ...(withPhases && result.phases.length > 1 ? phasesOf(result) : []),
  ...groupsOf("source", result.sources),
  ...groupsOf("tenant", result.tenants),
  ...(Object.keys(result.priorities).some((name) => name !== "normal") ? groupsOf("priority", result.priorities) : [])
]

const recovery = ({ timeToRecover, trouble, until }: Result) =>
  timeToRecover === Number.POSITIVE_INFINITY ? `>${time(until - (trouble?.until ?? 0))}` : time(timeToRecover)

export const rowsOf = ({ runs }: Comparison, detail: "with phases" | "brief"): ReadonlyArray<Row> =>
  runs.flatMap((run) => {
    const { label, result } = run
    const peaks = [whole(result.peakInFlight), whole(result.peakRetries)]
    return [
      {
        run,
        label,
        part: false,
        calls: result,
        cells: [...cellsOf(result), ...peaks, time(result.timeToDetect), recovery(result)]
      },
      ...partsOf(result, detail === "with phases").map(([label, calls]) => ({
        run,
        label,
        part: true,
        calls,
        cells: cellsOf(calls)
      }))
    ]
  })
