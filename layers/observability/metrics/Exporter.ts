import type { Definition, Identity } from "./definitions.ts"
import type { Histogram } from "./Histogram.ts"
import type { NamedSeries, Target } from "./NamedSeries.ts"
import { SeriesTable } from "./SeriesTable.ts"

/** Offers the plain counters of one policy, queue or outbox as metrics, which are read only when they are collected. */
export class Exporter<Reading> {
  private readonly target: Target
  private readonly take: () => Reading
  private readonly named: NamedSeries
  private readonly attached = new Map<Definition<Reading>, () => void>()
  private reading: Reading | undefined = undefined
  private readings = 0

  constructor(target: Target, name: string, take: () => Reading) {
    this.target = target
    this.take = take
    this.named = SeriesTable.of(target.context).acquire(name)
  }

  /** Exports those of the definitions that apply now, and no others. */
  export(definitions: ReadonlyArray<Definition<Reading>>): void {
    const reading = this.refresh()
    const wanted = new Set(definitions.filter(({ read }) => read(reading) !== undefined))
    for (const [definition, detach] of this.attached) {
      if (wanted.has(definition)) continue
      detach()
      this.attached.delete(definition)
    }
    for (const definition of wanted) {
      if (!this.attached.has(definition)) this.attached.set(definition, this.attach(definition))
    }
    this.reading = undefined
  }

  histogram(identity: Identity): Histogram {
    return this.named.histogram(this.target, identity)
  }

  close(): void {
    this.export([])
    SeriesTable.of(this.target.context).release(this.named)
  }

  private attach(definition: Definition<Reading>): () => void {
    // Taking a reading visits every key, so all series share one. A series that asks again marks a new collection.
    let seen = 0
    const read = (): number | undefined => {
      const reading = this.reading === undefined || seen === this.readings ? this.refresh() : this.reading
      seen = this.readings
      return definition.read(reading)
    }
    if (definition.combine) return this.named.gauge(this.target, definition, definition.combine, () => read() ?? 0)
    let drained = 0
    return this.named.counter(this.target, definition, () => {
      const count = read() ?? drained
      const added = count >= drained ? count - drained : count
      drained = count
      return added
    })
  }

  private refresh(): Reading {
    this.readings++
    this.reading = this.take()
    return this.reading
  }
}
