export interface Percentiles {
  readonly p50: number
  readonly p95: number
  readonly p99: number
}

const capacity = 1024

/** The durations of one second's calls. Past its capacity it keeps every second one, then every fourth, and so on. */
export class Durations {
  private kept: Array<number> = []
  private stride = 1
  private skip = 0

  readonly add = (millis: number): void => {
    if (--this.skip > 0) return
    if (this.kept.push(millis) === capacity) {
      this.kept = this.kept.filter((_, i) => i % 2 === 1)
      this.stride *= 2
    }
    this.skip = this.stride
  }

  /** Starts afresh. NaN if there were no calls. */
  take(): Percentiles {
    const sorted = Float64Array.from(this.kept).sort()
    this.kept = []
    this.stride = 1
    this.skip = 0
    const at = (share: number) => sorted[Math.ceil(sorted.length * share) - 1] ?? Number.NaN
    return { p50: at(0.5), p95: at(0.95), p99: at(0.99) }
  }
}
