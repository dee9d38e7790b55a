// What an adaptive limit believes about its dependency. docs/overload.md explains the method; here are its terms:
// - the baseline is the latency with no queue at the dependency, and inflation is the latency as a multiple of it;
// - the knee is throughput × baseline: by Little's law, the concurrency beyond which calls only queue.
import type { LimitReason } from "../events.ts"
import type { AdaptiveSettings } from "../options.ts"
import { Answers } from "./Answers.ts"
import type { Point, Round } from "./Round.ts"
import { Throughput } from "./Throughput.ts"

/** Inflations: none to speak of, clearly some, too much under a tight limit, and the most that passes for slowness. */
export const inflation = { normal: 1.15, raised: 2, alarming: 3, tolerated: 5 } as const

/** Under congestion the limit is this multiple of the knee: enough of a queue to keep every worker busy. */
export const gain = 1.4

export const clamp = (value: number, low: number, high: number): number => Math.min(high, Math.max(low, value))

/** A queue makes latency rise in step with concurrency, and slowness not at all. The line is drawn halfway. */
export const roseInStep = (from: Point, to: Point): boolean =>
  to.latency / from.latency > Math.sqrt(to.concurrency / from.concurrency)

/** One of the ways in which the limit is steered. Each method returns the mode to go on in. */
export interface Mode {
  /** A round has ended without many timeouts or refusals. */
  conclude(round: Round, point: Point, now: number, inFlight: number): Mode
  /** A call found no free permit. */
  limited(round: Round | undefined, now: number): Mode
}

export class Model {
  settings: AdaptiveSettings
  limit: number
  /** Why `limit` last changed. */
  reason: LimitReason = "Demand"
  /** 0 until it is known. */
  baseline = 0
  /** How much latencies vary with no queue. The more they do, the more evidence each decision needs. */
  spread = 0.5
  /** Whether there is evidence of congestion, and not merely a lack of permits. */
  congested = false
  /** Since when calls have had to wait without a break under the present limit, and how many have ended since. */
  backlog: { readonly since: number; readonly limit: number; answers: number } | undefined = undefined
  timedOutAt = Number.NEGATIVE_INFINITY
  /** The time of day, less the monotonic time. */
  clockOffset = 0
  readonly throughput: Throughput = new Throughput()
  readonly answers: Answers = new Answers()

  constructor(settings: AdaptiveSettings) {
    this.settings = settings
    this.limit = settings.initialLimit
  }

  set(limit: number, reason: LimitReason): void {
    this.limit = clamp(Math.round(limit), this.settings.minLimit, this.settings.maxLimit)
    this.reason = reason
  }

  knee(now: number): number {
    return this.baseline > 0 ? this.throughput.rate(now, this.baseline) * this.baseline : 0
  }

  /** Whether a round that is still under way is already surely inflated beyond this. */
  surelyBeyond(times: number, round: Round, now: number): boolean {
    if (this.baseline === 0 || round.samples < Math.min(5, this.limit)) return false
    return round.latency(now) > times * (1 + (2 * this.spread) / Math.sqrt(round.samples)) * this.baseline
  }
}
