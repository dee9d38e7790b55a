export interface Percentiles {
  readonly p50: number
  readonly p95: number
  readonly p99: number
  /** Reaches back to earlier seconds when this one has few calls. */
  readonly recentP95: number
}

const capacity = 1024
/** The fewest of which a 95th percentile is not simply the slowest. */
const enoughCalls = 20

const percentiles = (durations: ReadonlyArray<number>) => {
  const sorted = Float64Array.from(durations).sort()
  const at = (share: number) => sorted[Math.ceil(sorted.length * share) - 1] ?? Number.NaN
  return { p50: at(0.5), p95: at(0.95), p99: at(0.99) }
}

/** The durations of one second's calls. Past its capacity it keeps every second one, then every fourth, and so on. */
export class Durations {
  private kept: Array<number> = []
  private latest: ReadonlyArray<number> = []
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
    const found = percentiles(this.kept)
    this.latest = [...this.latest, ...this.kept].slice(-enoughCalls)
    const recentP95 = this.kept.length < enoughCalls ? percentiles(this.latest).p95 : found.p95
    this.kept = []
    this.stride = 1
    this.skip = 0
    return { ...found, recentP95 }
  }
}
