import type { Percentiles } from "../Result.ts"

/** Durations to three significant digits, so that memory does not grow with the number of calls. */
export class Histogram {
  private readonly counts = new Map<number, number>()
  private size = 0
  private sum = 0

  add(millis: number): void {
    const micros = millis * 1000
    const unit = micros < 1000 ? 1 : 10 ** (Math.floor(Math.log10(micros)) - 2)
    this.count(Math.round(micros / unit) * unit, 1)
    this.sum += millis
  }

  absorb(other: Histogram): this {
    for (const [micros, count] of other.counts) this.count(micros, count)
    this.sum += other.sum
    return this
  }

  percentiles(): Percentiles {
    const ascending = [...this.counts].sort(([a], [b]) => a - b)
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
    this.counts.set(micros, (this.counts.get(micros) ?? 0) + count)
    this.size += count
  }
}
