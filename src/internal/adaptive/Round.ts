/** A round is judged once this share of its attempts has ended, so that a few stalled ones neither delay nor skew it. */
const quorum = 0.8

/**
 * A batch of attempts that started one after another, under one limit. Following them from their start shows a rise in
 * latency at once, where an average of recent completions would miss the slow ones that are still running.
 *
 * Each attempt has a `size`: how long its tenant's calls take compared with the others'. Latencies are divided by it,
 * so that a change in who is calling does not look like a queue.
 */
export class Round {
  readonly startedAt: number
  private readonly length: number
  /** Whether any call found no free permit during it. */
  limited = false
  timeouts = 0
  overloads = 0
  /** Successes too quick to be compared with the rest, such as health checks and cache hits. */
  quick = 0
  private entered = 0
  private concurrencySum = 0
  private running = 0
  /** The running attempts' ages add up to `now × ageRate − ageOffset`. */
  private ageRate = 0
  private ageOffset = 0
  private ended = 0
  private sum = 0
  private sumOfSquares = 0

  constructor(startedAt: number, length: number) {
    this.startedAt = startedAt
    this.length = length
  }

  get full(): boolean {
    return this.running + this.ended + this.overloads >= this.length
  }

  get complete(): boolean {
    return this.ended + this.overloads >= quorum * this.length
  }

  /** How many attempts `latency` rests on. */
  get samples(): number {
    return this.running + this.ended
  }

  /** How many were in flight, on average, as its attempts started. */
  get concurrency(): number {
    return this.concurrencySum / this.entered
  }

  shareOf(attempts: number): number {
    return attempts / (this.ended + this.overloads + this.quick)
  }

  /** The mean, with running attempts at their present age. */
  latency(now: number): number {
    return (this.sum + (now - this.startedAt) * this.ageRate - this.ageOffset) / this.samples
  }

  /** The standard deviation of its latencies, as a share of their mean. */
  get spread(): number {
    const mean = this.sum / this.ended
    return mean > 0 ? Math.sqrt(Math.max(0, this.sumOfSquares / this.ended - mean * mean)) / mean : 0
  }

  /** The standard error of `latency`, as a share of it. */
  get noise(): number {
    return this.spread / Math.sqrt(this.ended)
  }

  enter(now: number, size: number, inFlight: number): void {
    this.entered++
    this.concurrencySum += inFlight
    this.track(now, size, 1)
  }

  /** Without a `latency` the attempt tells nothing, and another takes its place. */
  leave(startedAt: number, size: number, latency?: number): void {
    this.track(startedAt, size, -1)
    if (latency === undefined) return
    this.ended++
    this.sum += latency
    this.sumOfSquares += latency * latency
  }

  private track(startedAt: number, size: number, sign: 1 | -1): void {
    this.running += sign
    this.ageRate += sign / size
    this.ageOffset += (sign * (startedAt - this.startedAt)) / size
  }
}
