// The figures of a comparison as text, for the terminal and the report alike.
import type { Calls, Period, Result } from "../../src/simulator/index.ts"
import type { Comparison } from "./compare.ts"

export interface Row {
  readonly label: string
  /** Whether it is a part of the run above it: a phase, a tenant or a priority. */
  readonly part: boolean
  readonly cells: ReadonlyArray<string>
}

export const columns: ReadonlyArray<readonly [heading: string, meaning: string]> = [
  ["success", "calls that got the dependency's answer"],
  ["goodput", "successes, as a share of what the dependency could have served"],
  ["refused", "calls turned away with nothing sent"],
  ["p50", "of successful calls"],
  ["p99", "of successful calls"],
  ["p99 all", "of every call, however it ended"],
  ["load", "attempts sent per call"],
  ["in flight", "the most attempts at once"],
  ["retries", "the most in 100 ms"],
  ["detect", "from the start of the trouble to the first refusal or open breaker"],
  ["recover", "from its end until calls succeed as before"]
]

const none = "-"

/** Only a whole is 100%, and only nothing is 0%. */
const percent = (share: number) => {
  if (Number.isNaN(share)) return none
  return `${share === 0 || share === 1 ? share * 100 : Math.min(99.9, Math.max(0.1, share * 100)).toFixed(1)}%`
}

const time = (millis: number | undefined) => {
  if (millis === undefined || Number.isNaN(millis)) return none
  if (millis === Number.POSITIVE_INFINITY) return "never"
  return millis < 999.5 ? `${+millis.toPrecision(millis < 100 ? 2 : 3)} ms` : `${+(millis / 1000).toPrecision(3)} s`
}

const cellsOf = (calls: Calls | Period) => [
  percent(calls.successRate),
  "goodput" in calls ? percent(calls.goodput) : "",
  percent(calls.refused / calls.calls),
  time(calls.latency.p50),
  time(calls.latency.p99),
  time(calls.latencyOfAll.p99),
  Number.isNaN(calls.load) ? none : `${calls.load.toFixed(2)}×`
]

const groupsOf = (kind: string, groups: Readonly<Record<string, Calls>>) => {
  const entries = Object.entries(groups)
  return entries.length > 1 ? entries.map(([name, calls]) => [`${kind} ${name}`, calls] as const) : []
}

const partsOf = ({ phases, tenants, priorities }: Result, withPhases: boolean) => [
  ...(withPhases && phases.length > 1 ? phases : []).map(
    (phase) =>
      [
        `${+(phase.from / 1000).toFixed(2)}-${+(phase.until / 1000).toFixed(2)} s${phase.troubled ? ", trouble" : ""}`,
        phase
      ] as const
  ),
  ...groupsOf("tenant", tenants),
  ...groupsOf("priority", priorities)
]

export const rowsOf = ({ runs }: Comparison, detail: "with phases" | "brief"): ReadonlyArray<Row> =>
  runs.flatMap(({ label, result }) => [
    {
      label,
      part: false,
      cells: [
        ...cellsOf(result),
        result.peakInFlight.toLocaleString("en"),
        result.peakRetries.toLocaleString("en"),
        time(result.timeToDetect),
        time(result.timeToRecover)
      ]
    },
    ...partsOf(result, detail === "with phases").map(([label, calls]) => ({ label, part: true, cells: cellsOf(calls) }))
  ])
