import { overtaking } from "./Answers.ts"

/** A round is judged once this share of its attempts has ended, so that a few stalled ones neither delay nor skew it. */
const quorum = 0.8
/** If more of a round than this lags behind, it is no tail: some kind of call may be queueing. */
const maxStragglers = 1 / 3

/** What a round showed: the latency at some concurrency. */
export interface Point {
  readonly concurrency: number
  readonly latency: number
}

/**
 * A batch of attempts that started one after another, under one limit. Following them from their start shows a rise in
 * latency at once, where an average of recent completions would miss the slow ones that are still running.
 */
export class Round {
  readonly startedAt: number
  private readonly length: number
  /** Whether any call found no free permit during it. */
  limited = false
  /** Whether such a call outranked others that were waiting. */
  ranked = false
  /** Attempts that have given a latency. */
  ended = 0
  timeouts = 0
  overloads = 0
  /** Successes too quick to be compared with the rest, such as health checks and cache hits. */
  quick = 0
  private entered = 0
  private concurrencySum = 0
  private stragglers = 0
  /** When each running attempt started, earliest first. */
  private readonly starts: Array<number> = []
  /** The sum of the running attempts' starts, counted from the round's. */
  private runningSince = 0
  private sum = 0
  private sumOfSquares = 0

  constructor(startedAt: number, length: number) {
    this.startedAt = startedAt
    this.length = length
  }

  private get running(): number {
    return this.starts.length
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

  /** Whether it was the limit, and not the demand, that set its concurrency. */
  ranAt(limit: number): boolean {
    return this.limited && this.concurrency > 0.8 * limit
  }

  shareOf(attempts: number): number {
    return attempts / (this.ended + this.overloads + this.quick)
  }

  /** The mean, with running attempts at their present age. */
  latency(now: number): number {
    return (this.sum + (now - this.startedAt) * this.running - this.runningSince) / this.samples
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

  enter(now: number, inFlight: number): void {
    this.entered++
    this.concurrencySum += inFlight
    this.starts.push(now)
    this.runningSince += now - this.startedAt
  }

  /** Without a `latency` the attempt tells nothing, and another takes its place. False if it has been dropped. */
  leave(startedAt: number, latency?: number): boolean {
    const position = this.starts.indexOf(startedAt)
    if (position < 0) return false
    this.starts.splice(position, 1)
    this.runningSince -= startedAt - this.startedAt
    if (latency === undefined) return true
    this.ended++
    this.sum += latency
    this.sumOfSquares += latency * latency
    return true
  }

  /**
   * An answer has come in `latency`. A queue delays everyone, so attempts that are far older than that, and than this
   * round's other answers, are not in one.
   */
  dropStragglers(now: number, latency: number): void {
    const before = now - overtaking * Math.max(latency, this.sum / (this.ended || 1))
    while (this.stragglers < maxStragglers * this.entered && (this.starts[0] ?? before) < before) {
      this.stragglers++
      this.leave(this.starts[0] as number)
    }
  }
}
