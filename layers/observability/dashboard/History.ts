import type { Interval, Panel, Plot, Trace } from "./Panel.ts"
import type { Detail, Row } from "./view.ts"

const keptSamples = 300

/** Facts are of this many samples, so that they do not flicker. */
const factSamples = 3

const shortestSpanSeconds = 60

interface Sample<Reading> {
  readonly reading: Reading
  /** Monotonic, in milliseconds. */
  readonly at: number
}

const between = <Reading>(first: Sample<Reading>, last: Sample<Reading>): Interval<Reading> => ({
  now: last.reading,
  before: first.reading,
  seconds: Math.max(last.at - first.at, 1) / 1000
})

const push = (column: Array<number>, value: number): Array<number> => {
  if (column.push(value) > keptSamples) column.shift()
  return column
}

const highest = (values: ReadonlyArray<number | null>): number => Math.max(0, ...values.map(Number))

const idOf = ({ title }: Plot<never>, { label, tone }: Trace<never>): string => `${title} ${label} ${tone}`

/** The last minutes of one policy, so that someone who opens the page during an incident sees how it began. */
export class History<Reading> {
  private readonly panel: Panel<Reading>
  private readonly take: () => Reading
  private readonly times: Array<number> = []
  /** Each ends at the latest sample. NaN is a gap. */
  private columns = new Map<string, Array<number>>()
  private states: Array<{ state: string; from: number; to: number }> = []
  private recent: ReadonlyArray<Sample<Reading>>
  private latest: Sample<Reading>

  constructor(panel: Panel<Reading>, take: () => Reading, at: number) {
    this.panel = panel
    this.take = take
    this.latest = { reading: take(), at }
    this.recent = [this.latest]
  }

  /** `at` is monotonic, for rates. `time` is the wall clock in seconds, for the axis, and must not go back. */
  sample(at: number, time: number): void {
    const previous = this.latest
    this.latest = { reading: this.take(), at }
    this.recent = [...this.recent.slice(-factSamples), this.latest]
    const interval = between(previous, this.latest)
    this.noteState(time)
    push(this.times, time)
    // A new map, so that the column of a target that has gone goes too.
    const columns = new Map<string, Array<number>>()
    for (const plot of this.panel.plots(interval.now)) {
      for (const trace of plot.traces) {
        const id = idOf(plot, trace)
        const value = trace.measure(interval)
        const column = this.columns.get(id) ?? (value === undefined ? undefined : [])
        if (column) columns.set(id, push(column, value ?? Number.NaN))
      }
    }
    this.columns = columns
  }

  row(): Pick<Row, "facts" | "shares"> {
    const interval = this.lastSeconds()
    const areas = (this.panel.plots(interval.now)[0]?.traces ?? []).filter(({ style }) => style === "area")
    const amounts = areas.map(({ tone, measure }) => [tone, measure(interval) ?? 0] as const)
    const total = amounts.reduce((sum, [, amount]) => sum + amount, 0)
    const shares = amounts.flatMap(([tone, amount]) =>
      amount > 0 ? [[tone, +(amount / total).toFixed(3)] as const] : []
    )
    return { facts: this.panel.facts(interval).flat().slice(0, 2), shares }
  }

  detail(time: number): Omit<Detail, "id" | "name" | "status" | "health"> {
    const { times, states, panel } = this
    const { reading } = this.latest
    const end = times.at(-1) ?? time
    const charts = panel.plots(reading).flatMap((plot) => {
      const shown = plot.traces.flatMap((trace) => {
        const values = this.valuesOf(idOf(plot, trace))
        return values && !(trace.rare && highest(values) === 0) ? [{ trace, values }] : []
      })
      const series = shown.map(({ trace: { label, tone, style = "line" } }) => ({ label, tone, style }))
      const { title, unit } = plot
      return shown.length === 0 ? [] : [{ title, unit, series, values: shown.map(({ values }) => values) }]
    })
    return {
      kind: panel.kind(reading),
      facts: panel.facts(this.lastSeconds()).flat(),
      hasBreaker: panel.state?.(reading) !== undefined,
      patterns: panel.patterns?.(reading) ?? [],
      span: [Math.min(times[0] ?? end, end - shortestSpanSeconds), end],
      times,
      states,
      charts
    }
  }

  private lastSeconds(): Interval<Reading> {
    return between(this.recent[0] ?? this.latest, this.latest)
  }

  private valuesOf(id: string): Array<number | null> | undefined {
    const column = this.columns.get(id)
    if (column === undefined) return undefined
    const missing = this.times.length - column.length
    return this.times.map((_, i) => {
      const value = column[i - missing] ?? Number.NaN
      return Number.isFinite(value) ? +value.toPrecision(4) : null
    })
  }

  private noteState(time: number): void {
    const from = this.times.at(-1) ?? time
    const state = this.panel.state?.(this.latest.reading) ?? "Closed"
    const last = this.states.at(-1)
    if (last?.state === state && last.to === from) last.to = time
    else if (state !== "Closed") this.states.push({ state, from, to: time })
    this.states = this.states.filter(({ to }) => to >= (this.times[0] ?? time))
  }
}
