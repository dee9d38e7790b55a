import { Ring } from "../../../src/internal/collections/Ring.ts"
import type { Interval, Panel, Trace } from "./Panel.ts"
import type { Detail, Row } from "./view.ts"

const keptSamples = 300

/** A summary is of this many samples, so that it does not flicker. */
const summarySamples = 3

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

const push = (ring: Ring, value: number): void => {
  if (ring.size === keptSamples) ring.shift()
  ring.push(value, keptSamples)
}

const highest = (values: ReadonlyArray<number | null>): number => Math.max(0, ...values.map(Number))

/** The last minutes of one policy, so that someone who opens the page during an incident sees how it began. */
export class History<Reading> {
  readonly id: string
  readonly name: string
  private readonly panel: Panel<Reading>
  private readonly take: () => Reading
  private readonly times = new Ring()
  /** Each ends at the latest sample. NaN is a gap. */
  private readonly columns = new Map<Trace<Reading>, Ring>()
  private states: Array<{ state: string; from: number; to: number }> = []
  private recent: ReadonlyArray<Sample<Reading>>
  private latest: Sample<Reading>

  constructor(id: string, name: string, panel: Panel<Reading>, take: () => Reading, at: number) {
    this.id = id
    this.name = name
    this.panel = panel
    this.take = take
    this.latest = { reading: take(), at }
    this.recent = [this.latest]
  }

  /** `at` is monotonic, for rates. `time` is the wall clock in seconds, for the axis, and must not go back. */
  sample(at: number, time: number): void {
    const previous = this.latest
    this.latest = { reading: this.take(), at }
    this.recent = [...this.recent.slice(-summarySamples), this.latest]
    const interval = between(previous, this.latest)
    this.noteState(time)
    push(this.times, time)
    for (const trace of this.panel.plots.flatMap(({ traces }) => traces)) {
      const value = trace.measure(interval)
      if (value !== undefined && !this.columns.has(trace)) this.columns.set(trace, new Ring())
      const column = this.columns.get(trace)
      if (column) push(column, value ?? Number.NaN)
    }
  }

  row(): Row {
    const interval = this.lastSeconds()
    const { status, facts } = this.panel.summarise(interval)
    const areas = (this.panel.plots[0]?.traces ?? []).filter(({ style }) => style === "area")
    const amounts = areas.map(({ tone, measure }) => [tone, measure(interval) ?? 0] as const)
    const total = amounts.reduce((sum, [, amount]) => sum + amount, 0)
    const shares = amounts.flatMap(([tone, amount]) =>
      amount > 0 ? [[tone, +(amount / total).toFixed(3)] as const] : []
    )
    return { id: this.id, name: this.name, status, facts: facts.slice(0, 2), shares }
  }

  detail(time: number): Detail {
    const times = Array.from({ length: this.times.size }, (_, i) => this.times.get(i))
    const end = times.at(-1) ?? time
    const charts = this.panel.plots.flatMap(({ title, unit, traces }) => {
      const known = traces.flatMap((trace) => {
        const values = this.valuesOf(trace)
        return values && !(trace.rare && highest(values) === 0) ? [{ trace, values }] : []
      })
      const top = highest(known.map(({ trace, values }) => (trace.distant ? 0 : highest(values))))
      const shown = known.filter(({ trace, values }) => !trace.distant || highest(values) <= 5 * top)
      const series = shown.map(({ trace: { label, tone, style = "line" } }) => ({ label, tone, style }))
      return shown.length === 0 ? [] : [{ title, unit, series, values: shown.map(({ values }) => values) }]
    })
    const span = [Math.min(times[0] ?? end, end - shortestSpanSeconds), end] as const
    const { id, name, states } = this
    return { id, name, ...this.panel.summarise(this.lastSeconds()), times, span, states, charts }
  }

  private lastSeconds(): Interval<Reading> {
    return between(this.recent[0] ?? this.latest, this.latest)
  }

  private valuesOf(trace: Trace<Reading>): Array<number | null> | undefined {
    const column = this.columns.get(trace)
    if (column === undefined) return undefined
    const missing = this.times.size - column.size
    return Array.from({ length: this.times.size }, (_, i) => {
      const value = i < missing ? Number.NaN : column.get(i - missing)
      return Number.isFinite(value) ? +value.toPrecision(4) : null
    })
  }

  private noteState(time: number): void {
    const { times } = this
    const from = times.size === 0 ? time : times.get(times.size - 1)
    const state = this.panel.state?.(this.latest.reading) ?? "Closed"
    const last = this.states.at(-1)
    if (last?.state === state && last.to === from) last.to = time
    else if (state !== "Closed") this.states.push({ state, from, to: time })
    if (times.size > 0) this.states = this.states.filter(({ to }) => to >= times.get(0))
  }
}
