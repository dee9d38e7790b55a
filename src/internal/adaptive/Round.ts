/** A round is judged once this share of its attempts has ended, so that a few stalled ones neither delay nor skew it. */
const quorum = 0.8

/**
 * A batch of attempts that started one after another, under one limit. Following them from their start, where an
 * average of recent completions would miss the slow ones that are still running, shows a rise in latency at once.
 */
export class Round {
  readonly startedAt: number
  readonly size: number
  /** Whether any call found no free permit during it. */
  limited = false
  timeouts = 0
  overloads = 0
  /** Successes too quick to be compared with the rest, such as health checks and cache hits. */
  quick = 0
  private entered = 0
  private concurrencySum = 0
  private running = 0
  private runningSince = 0
  private ended = 0
  private sum = 0
  private sumOfSquares = 0

  constructor(startedAt: number, size: number) {
    this.startedAt = startedAt
    this.size = size
  }

  get full(): boolean {
    return this.running + this.ended + this.overloads >= this.size
  }

  get complete(): boolean {
    return this.ended + this.overloads >= quorum * this.size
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

  /** The mean, with running attempts at their present age. Until the round is complete it can only grow. */
  latency(now: number): number {
    return (this.sum + this.running * now - this.runningSince) / this.samples
  }

  /** The standard error of `latency`, as a share of it. */
  get noise(): number {
    const mean = this.sum / this.ended
    return mean > 0 ? Math.sqrt(Math.max(0, this.sumOfSquares / this.ended - mean * mean) / this.ended) / mean : 0
  }

  enter(now: number, inFlight: number): void {
    this.entered++
    this.concurrencySum += inFlight
    this.running++
    this.runningSince += now
  }

  /** Without a `latency` the attempt tells nothing, and another takes its place. */
  leave(startedAt: number, latency?: number): void {
    this.running--
    this.runningSince -= startedAt
    if (latency === undefined) return
    this.ended++
    this.sum += latency
    this.sumOfSquares += latency * latency
  }
}
