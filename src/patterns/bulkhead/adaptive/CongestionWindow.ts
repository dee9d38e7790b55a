import type { LimitReason } from "../events.ts"
import type { Latency } from "./Latency.ts"

/** With no sign of a queue, the window keeps this far above what is in use, so a surge meets it before the dependency does. */
const calmGain = 1.5
const calmSlack = 0.2
/** With one, it grows by at most this factor in a round trip, and falls by this one while the process is overloaded. */
const maxGain = 2
const strainedGain = 0.7
const fairShare = 0.6
/** Any less, and answers would be too rare to raise it again. */
const leastSize = 0.15
/** A priority that outranks waiting calls may use twice the window, and this many more. */
const urgentRoom = 2.5
/** A backlog is sent this much faster than calls arrive, to a dependency that is refusing some. */
const catchUp = 1.2
/** Timers are good to about this, so the pace may fall that far behind, and quicker calls are not paced. */
const timerMillis = 2

const always = Number.NEGATIVE_INFINITY
const never = Number.POSITIVE_INFINITY
const clamp = (value: number, low: number, high: number): number => Math.min(high, Math.max(low, value))

/**
 * How many attempts may be in flight, and how far apart they start. Under congestion each answer sets, within bounds,
 *
 *     size = inUse × target ÷ latency + fairShare × √inUse
 *
 * The first term keeps the throughput and drops the queue. The second favours small clients, and so evens out shares.
 */
export class CongestionWindow {
  /** The limit, unrounded. Below 1, attempts are spaced out, so that many clients can share a few workers. */
  size: number
  reason: LimitReason = "Demand"
  /** The mean concurrency at which the latest answers were sent. */
  inUse = 0
  private readonly latency: Latency
  private paceAt = always

  constructor(latency: Latency) {
    this.latency = latency
    this.size = latency.settings.initialLimit
  }

  limit(urgent: boolean): number {
    return urgent ? 2 * this.size + urgentRoom : Math.round(this.size)
  }

  /** When the next attempt is due. Only a backlog is paced, unless the size is below 1. */
  turn(urgent: boolean, queued: boolean): number {
    return urgent || (this.size >= 1 && !queued) ? always : this.paceAt
  }

  /** An attempt has started. A backlog that went all at once would be refused by a dependency that is `refusing`. */
  sent(now: number, arrivalRate: number, refusing: boolean): void {
    const { size } = this
    const { baseline, recent } = this.latency
    const gap = Math.min(1 / arrivalRate, refusing ? never : recent / size / 2) / catchUp
    if (size < 1) this.paceAt = now + recent / size
    else this.paceAt = baseline < timerMillis ? now : clamp(this.paceAt, now - timerMillis - recent / 10, now) + gap
  }

  answered(concurrency: number): void {
    this.inUse += (concurrency - this.inUse) / this.latency.span(this.inUse)
  }

  followLatency(strained: boolean): void {
    const { inUse, latency } = this
    // A process with one thread has nothing to gain from leaving it idle.
    const yielding = strained && this.size > 2
    const gain = Math.min(yielding ? strainedGain : maxGain, latency.safeTarget / latency.recent)
    const reason = yielding ? "EventLoopDelay" : gain < 1 ? "Latency" : "Demand"
    this.set(gain * inUse + fairShare * Math.min(inUse, Math.sqrt(inUse)), reason)
  }

  followDemand(waiting: boolean): void {
    const { inUse } = this
    const wanted = calmGain * (inUse + Math.max(calmSlack, Math.sqrt(inUse) - 1))
    // Where calls cannot wait, a limit that followed the traffic down would refuse them when it came back.
    this.set(Math.max(wanted, this.latency.settings.queues && !waiting ? 0 : this.size), "Demand")
  }

  /** Makes it wide enough to send this many waiting calls within a timeout. */
  fit(queued: number): void {
    const { target, settings } = this.latency
    this.set(Math.max(this.size, (queued * target) / settings.timeout), "Demand")
  }

  set(size: number, reason: LimitReason): void {
    const { minLimit, maxLimit } = this.latency.settings
    this.size = clamp(size, Math.max(leastSize, minLimit), maxLimit)
    this.reason = reason
  }
}
