import { Ring } from "./Ring.ts"

/** The latest durations, for their 95th percentile. */
export class Latencies {
  private readonly capacity: number
  private readonly samples = new Ring()
  private percentile = 0
  private unsorted = 0

  constructor(capacity: number) {
    this.capacity = capacity
  }

  get size(): number {
    return this.samples.size
  }

  add(millis: number): void {
    if (this.samples.size === this.capacity) this.samples.shift()
    this.samples.push(millis, this.capacity)
    this.unsorted++
  }

  /** Sorts again only once a tenth of the samples are new, so it is cheap enough to ask on every call. */
  p95(): number {
    const { size } = this.samples
    if (this.unsorted * 10 > size) {
      const sorted = new Float64Array(size).map((_, position) => this.samples.get(position)).sort()
      this.percentile = sorted[Math.ceil(size * 0.95) - 1] as number
      this.unsorted = 0
    }
    return this.percentile
  }
}
