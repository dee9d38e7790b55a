import type { Histogram } from "./Histogram.ts"
import type { NamedSeries, Target } from "./NamedSeries.ts"
import { SeriesTable } from "./SeriesTable.ts"
import type { Identity, Sample } from "./samples.ts"

interface Exported {
  value: number
  readonly detach: () => void
}

const sum = (a: number, b: number): number => a + b

/** Offers the plain counters of one policy, queue or outbox as metrics, which are read only when they are collected. */
export class Exporter {
  private readonly target: Target
  private readonly take: () => ReadonlyArray<Sample>
  private readonly named: NamedSeries
  private readonly series = new Map<string, Exported>()
  /** The metrics of the patterns that are on. Only the others keep totals that nothing feeds, in case they return. */
  declared: ReadonlySet<string> = new Set()
  private readings = 0
  private stale = true

  constructor(target: Target, name: string, take: () => ReadonlyArray<Sample>) {
    this.target = target
    this.take = take
    this.named = SeriesTable.of(target.context).acquire(name)
  }

  /** Adds and removes series now. A collection does so too, but lists the new ones only the next time. */
  update(): void {
    this.read()
    this.stale = true
  }

  histogram(identity: Identity): Histogram {
    return this.named.histogram(this.target, identity)
  }

  close(): void {
    this.read()
    for (const { detach } of this.series.values()) detach()
    SeriesTable.of(this.target.context).release(this.named)
  }

  private read(): void {
    const samples = new Map(this.take().map((sample) => [sample.id, sample]))
    this.readings++
    this.stale = false
    for (const [id, series] of this.series) {
      const sample = samples.get(id)
      if (sample) series.value = sample.value
      else if (this.series.delete(id)) series.detach()
    }
    for (const [id, sample] of samples) if (!this.series.has(id)) this.series.set(id, this.attach(sample))
    this.named.dropUnfed(this.declared)
  }

  private attach(sample: Sample): Exported {
    // Taking a reading visits every key, so all series share one. A series that asks again marks a new collection.
    let seen = 0
    const value = (): number => {
      if (this.stale || seen === this.readings) this.read()
      seen = this.readings
      return series.value
    }
    let drained = 0
    const drain = (): number => {
      const count = value()
      const added = count >= drained ? count - drained : count
      drained = count
      return added
    }
    const { name, help, labels = {}, type, combine = sum } = sample
    const detach =
      type === "gauge"
        ? this.named.gauge(this.target, { name, help, labels }, combine, value)
        : this.named.counter(this.target, { name, help, labels }, drain)
    const series = { value: sample.value, detach }
    return series
  }
}
