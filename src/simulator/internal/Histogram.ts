import type { Percentiles } from "../Result.ts"

/** Durations to three significant digits, so that memory does not grow with the number of calls. */
export class Histogram {
  /** From microseconds to how often they were seen. */
  private readonly bins = new Map<number, number>()
  private size = 0
  private sum = 0

  add(millis: number): void {
    const micros = millis * 1000
    let unit = 1
    while (micros >= 1000 * unit) unit *= 10
    this.count(Math.round(micros / unit) * unit, 1)
    this.sum += millis
  }

  absorb(other: Histogram): this {
    for (const [micros, count] of other.bins) this.count(micros, count)
    this.sum += other.sum
    return this
  }

  percentiles(): Percentiles {
    const ascending = [...this.bins].sort(([a], [b]) => a - b)
    const at = (fraction: number) => {
      let left = Math.ceil(this.size * fraction)
      for (const [micros, count] of ascending) {
        left -= count
        if (left <= 0) return micros / 1000
      }
      return Number.NaN
    }
    return { mean: this.sum / this.size, p50: at(0.5), p95: at(0.95), p99: at(0.99), max: at(1) }
  }

  private count(micros: number, count: number): void {
    this.bins.set(micros, (this.bins.get(micros) ?? 0) + count)
    this.size += count
  }
}
