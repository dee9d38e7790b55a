import type * as Metric from "effect/Metric"

const peakMillis = 60_000

/**
 * Durations in seconds, as plain counters that a `Metric` reads when it is collected. Effect's own histogram looks its
 * series up on every update, and its buckets wrap at 2³².
 */
export class Histogram {
  private readonly boundaries: ReadonlyArray<number>
  private readonly counts: Float64Array
  private sum = 0
  private min = Number.MAX_VALUE
  private max = 0
  private peak = 0
  private earlierPeak = 0
  private peakSince = Number.NEGATIVE_INFINITY

  /** `boundaries` ascend and end with Infinity. */
  constructor(boundaries: ReadonlyArray<number>) {
    this.boundaries = boundaries
    this.counts = new Float64Array(boundaries.length)
  }

  add(millis: number): void {
    const seconds = millis / 1000
    let bucket = 0
    while (seconds > (this.boundaries[bucket] as number)) bucket++
    this.counts[bucket] = (this.counts[bucket] as number) + 1
    this.sum += seconds
    if (seconds < this.min) this.min = seconds
    if (seconds > this.max) this.max = seconds
    if (seconds > this.peak) this.peak = seconds
  }

  state(): Metric.HistogramState {
    let count = 0
    const buckets = this.boundaries.map((boundary, bucket): [number, number] => {
      count += this.counts[bucket] as number
      return [boundary, count]
    })
    return { buckets, count, sum: this.sum, min: Math.min(this.min, this.max), max: this.max }
  }

  /** The longest of the last minute or two, like Micrometer's `_max`. It is reading that moves the minutes on. */
  recentMax(now: number): number {
    if (now - this.peakSince >= peakMillis) {
      this.earlierPeak = this.peak
      this.peak = 0
      this.peakSince = now
    }
    return Math.max(this.peak, this.earlierPeak)
  }
}
