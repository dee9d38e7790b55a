import { percentile, type Sample } from "./load.ts"

/** What one copy did in one phase. */
export interface PhaseResult {
  readonly startedAt: number
  readonly samples: ReadonlyArray<Sample>
  readonly calls: number
  readonly peakInFlight: number
}

export const isDecided = ({ status, body }: Sample) => status === 200 && !body.includes("manual-review")

const millis = (value: number) => `${value.toFixed(value < 10 ? 1 : 0)} ms`

export const share = (samples: ReadonlyArray<Sample>, test: (sample: Sample) => boolean) =>
  `${((100 * samples.filter(test).length) / Math.max(1, samples.length)).toFixed(1)}%`

/** Until the first request from which a hundred in a row got a real decision. */
const timeToRecover = ({ samples, startedAt }: PhaseResult) => {
  const run = 100
  const first = samples.find((_, at) => at + run <= samples.length && samples.slice(at, at + run).every(isDecided))
  return first ? `${((first.sentAt - startedAt) / 1000).toFixed(1)} s` : "not yet"
}

type Measure = readonly [label: string, read: (result: PhaseResult) => string]

const measures: ReadonlyArray<Measure> = [
  ["p50", ({ samples }) => millis(percentile(samples, 0.5))],
  ["p99", ({ samples }) => millis(percentile(samples, 0.99))],
  ["answered", ({ samples }) => share(samples, ({ status }) => status === 200)],
  ["answered within 100 ms", ({ samples }) => share(samples, ({ status, millis }) => status === 200 && millis <= 100)],
  ["decided without manual review", ({ samples }) => share(samples, isDecided)],
  ["calls that reached the risk service", ({ calls }) => String(calls)],
  ["peak in flight there", ({ peakInFlight }) => String(peakInFlight)]
]

export const row = (label: string, cells: ReadonlyArray<string>) =>
  label.padEnd(44) + cells.map((cell) => cell.padStart(15)).join("")

export const phaseRows = (results: ReadonlyArray<PhaseResult>, recovering: boolean): Array<string> =>
  [...measures, ...(recovering ? [["time to recover", timeToRecover] as const] : [])].map(([label, read]) =>
    row(`  ${label}`, results.map(read))
  )
