import * as Context from "effect/Context"
import { constVoid } from "effect/Function"
import * as Metric from "effect/Metric"
import { Histogram } from "./Histogram.ts"
import type { Identity } from "./samples.ts"

/** Where and how one Layer exports. */
export interface Target {
  readonly prefix: string
  readonly boundaries: ReadonlyArray<number>
  /** Has the metric registry, and the attributes to add to every series. */
  readonly context: Context.Context<never>
}

type Source = () => number

/** How a gauge reads when several live policies have one name. */
type Combine = (a: number, b: number) => number

interface CounterState {
  readonly metric: string
  readonly sources: Set<Source>
  count: number
}

/** The series of one name. Policies that have it, together or in turn, feed the same series. */
export class NamedSeries {
  readonly name: string
  users = 0
  private readonly counters = new Map<string, CounterState>()
  private readonly gauges = new Map<string, Set<Source>>()
  private readonly histograms = new Map<string, Histogram>()
  private readonly registrations = new Map<string, Metric.Registration>()

  constructor(name: string) {
    this.name = name
  }

  /** `drain` gives what has been counted since it was last asked. Returns the way to take it out; the total stays. */
  counter(target: Target, identity: Identity, drain: Source): () => void {
    const key = keyOf(target, identity)
    const counter = this.counters.get(key) ?? this.addCounter(key, target, identity)
    counter.sources.add(drain)
    return () => {
      counter.count += drain()
      counter.sources.delete(drain)
    }
  }

  /** Returns the way to take the source out. The gauge goes with its last source. */
  gauge(target: Target, identity: Identity, combine: Combine, read: Source): () => void {
    const key = keyOf(target, identity)
    const sources = this.gauges.get(key) ?? this.addGauge(key, target, identity, combine)
    sources.add(read)
    return () => {
      sources.delete(read)
      if (sources.size === 0) this.remove(key)
    }
  }

  histogram(target: Target, identity: Identity): Histogram {
    const { boundaries } = target
    const key = `${keyOf(target, identity)} ${boundaries}`
    const known = this.histograms.get(key)
    if (known !== undefined) return known
    const histogram = new Histogram(boundaries)
    this.histograms.set(key, histogram)
    const metric = (id: string, options: Naming) => Metric.histogram(id, { ...options, boundaries })
    this.register(key, target, identity, metric, histogram.state.bind(histogram))
    return histogram
  }

  /** Drops the totals of these metrics that have no source, such as those of a target that has gone. */
  dropUnfed(metrics: ReadonlySet<string>): void {
    for (const [key, { metric, sources }] of this.counters)
      if (sources.size === 0 && metrics.has(metric)) this.remove(key)
  }

  clear(): void {
    for (const registration of this.registrations.values()) registration.remove()
  }

  private remove(key: string): void {
    this.registrations.get(key)?.remove()
    for (const table of [this.registrations, this.counters, this.gauges]) table.delete(key)
  }

  // These two stand apart so that what stays registered holds no source, and so no policy.
  private addCounter(key: string, target: Target, identity: Identity): CounterState {
    const counter: CounterState = { metric: identity.name, sources: new Set(), count: 0 }
    this.counters.set(key, counter)
    this.register<Metric.CounterState<number>>(key, target, identity, Metric.counter, readCounter.bind(null, counter))
    return counter
  }

  private addGauge(key: string, target: Target, identity: Identity, combine: Combine): Set<Source> {
    const sources = new Set<Source>()
    this.gauges.set(key, sources)
    this.register<Metric.GaugeState<number>>(key, target, identity, Metric.gauge, () => {
      // A collection that has begun still asks for a gauge that has just gone.
      const [first = 0, ...rest] = Array.from(sources, (read) => read())
      return { value: rest.reduce((a, b) => combine(a, b), first) }
    })
    return sources
  }

  private register<State>(
    key: string,
    { prefix, context }: Target,
    { name, help, labels }: Identity,
    make: (id: string, options: Naming) => Metric.Metric<number, State>,
    get: () => State
  ): void {
    const made = make(`${prefix}_${name}`, { description: help, attributes: { name: this.name, ...labels } })
    this.registrations.set(key, Metric.registerUnsafe(made, context, { get, update: constVoid, modify: constVoid }))
  }
}

interface Naming {
  readonly description: string
  readonly attributes: Metric.Metric.AttributeSet
}

const keyOf = ({ prefix, context }: Target, { name, labels }: Identity): string =>
  JSON.stringify([prefix, name, labels, Context.get(context, Metric.CurrentMetricAttributes)])

const readCounter = (counter: CounterState): Metric.CounterState<number> => {
  for (const drain of counter.sources) counter.count += drain()
  return { count: counter.count, incremental: true }
}
