import type { LimitReason } from "../events.ts"
import type { AdaptiveSettings } from "../options.ts"
import { Cohort, type Sample } from "./Cohort.ts"
import { Dip, skewMillis } from "./Dip.ts"
import { type Flight, Flights } from "./Flights.ts"
import { Latency } from "./Latency.ts"
import { Shedding } from "./Shedding.ts"

/** In one round trip the limit moves by `gain × (limit × log(target ÷ latency) + fairShare)`. Adding evens out clients. */
const gain = 0.6
const fairShare = 0.27
/** One answer says little, so a small limit moves as one of this size would, and no error counts for more than this. */
const leastRound = 3.4
const maxError = 0.75
/** The limit stays this far above what is in use, so that a surge meets it before the dependency is swamped. */
const headroom = 1.7
/** In multiples of the expected latency: an answer is prompt, overdue if none is prompt, and then no longer counted. */
const promptWithin = 1.6
const overdueAfter = 3.6
const expiresAfter = 4
/** Under congestion, only a jump of this size is an alarm. Every client sees that, so they all dip together. */
const jump = 2.6
/** Scheduled dips are this many latencies apart, or sooner with a short timeout. They cost about two latencies' work. */
const dipEvery = 30
const dipAtMostEvery = 12
const shortestPeriodMillis = 2_000
/** A backlog is sent this much faster than calls arrive, to a dependency that is refusing some. */
const catchUp = 1.1
/** Answers this many times quicker than the baseline are another kind of call, such as a cache's, unless all are. */
const quickness = 20
const quickRun = 100
const firstAttempts = 4
const goldenRatio = 0.618

const clamp = (value: number, low: number, high: number): number => Math.min(high, Math.max(low, value))

/**
 * Finds how many calls a dependency can work on at once. A restriction stays only while an experiment shows that it helps.
 *
 * When latency rises, a `Dip` measures it with no queue. If that is no lower, the dependency is merely slower, and the
 * limit opens. If it is lower, each answer steers the limit towards a latency just above it, and dips recur at round
 * times of day: one client cannot drain a queue that others keep full. Calls wait meanwhile, until `Shedding` applies.
 */
export class AdaptiveLimit {
  settings: AdaptiveSettings
  reason: LimitReason = "Demand"
  /** Whether a dip has shown that sending less lowers the latency. */
  congested = false
  /** Below 1, attempts are spaced out, so that many clients can share a few workers. */
  private window: number
  private readonly flights = new Flights()
  private readonly shedding = new Shedding()
  private first: Cohort | undefined = new Cohort()
  private latency: Latency | undefined = undefined
  private dip: Dip | undefined = undefined
  /** The latency when a dip last changed the baseline. The limit takes a while to bring it down to the target. */
  private settled = 0
  /** The window when latency was last above the target. Well past that, it doubles in each round trip. */
  private heldAt = 0
  private clock: { currentTimeMillisUnsafe(): number } | undefined = undefined
  /** The mean time between calls: lately, and while all was well. */
  private gap = 0
  private calmGap = 0
  private arrivals = 0
  private arrivedAt = 0
  private quickAnswers = 0
  private paceAt = 0
  private nextDipAt = 0
  private limitedAt = Number.NEGATIVE_INFINITY
  private pressedAt = Number.NEGATIVE_INFINITY
  private refusedAt = Number.NEGATIVE_INFINITY

  constructor(settings: AdaptiveSettings) {
    this.settings = settings
    this.window = settings.initialLimit
  }

  get limit(): number {
    return Math.max(1, this.settings.minLimit, this.dip ? 0 : Math.round(this.window))
  }

  /** The latency with no queue, or 0 until it is known. */
  get baseline(): number {
    return this.latency?.baseline ?? 0
  }

  get wary(): boolean {
    return this.congested || this.dip !== undefined
  }

  get sheds(): boolean {
    return this.congested && this.shedding.active
  }

  arrived(now: number, clock: { currentTimeMillisUnsafe(): number }): void {
    const span = Math.min(this.arrivals++, 15 + 2 * this.window)
    if (span > 0) this.gap += (now - this.arrivedAt - this.gap) / span
    this.arrivedAt = now
    this.clock = clock
  }

  /** When the next attempt may start. One that is `urgent` outranks others that wait, and is given room above them. */
  admitsAt(now: number, urgent: boolean, queued: boolean): number {
    const { window, dip, flights, latency } = this
    if (flights.size < this.settings.minLimit) return Number.NEGATIVE_INFINITY
    if (dip && now < dip.until) return Math.min(dip.nextAt, dip.until)
    if (flights.size >= Math.max(1, urgent ? 2 * window + 1 : Math.round(window))) {
      return latency ? Math.max(this.paceAt, flights.oldestSince + this.lifetime(latency)) : Number.POSITIVE_INFINITY
    }
    return urgent || (window >= 1 && !queued) ? Number.NEGATIVE_INFINITY : this.paceAt
  }

  start(flight: Flight): void {
    const { since: now, sampled } = flight
    const { dip, first, flights, latency, window } = this
    flights.add(flight, latency ? now - this.lifetime(latency) + 0.01 : Number.NEGATIVE_INFINITY)
    if (!dip)
      flights.usual += (flights.size - flights.usual) / (first ? 1 : 4 + 2 * Math.min(flights.usual, flights.size))
    this.shedding.sent()
    if (sampled && dip && now < dip.until) flight.cohort = dip.send(now)
    else if (sampled && first && first.sent < firstAttempts) flight.cohort = first.join(now)
    if (latency === undefined) return
    const expected = this.expected(latency)
    const gap = now - this.refusedAt < expiresAfter * expected ? this.gap : Math.min(this.gap, expected / window / 2)
    if (window < 1) this.paceAt = now + expected / window
    // Timers are too coarse to pace calls that take a millisecond.
    else this.paceAt = expected < 2 ? now : clamp(this.paceAt, now - 2 - expected / 10, now) + gap / catchUp
    this.advance(now, latency)
  }

  /** A call must wait, behind `queued` others of which the oldest has `waited`. */
  delayed(now: number, waited: number, queued: number): void {
    const { latency, dip, shedding, window } = this
    this.limitedAt = now
    if (latency === undefined) return
    if (queued === 0 || !this.congested || dip?.isAlarm) shedding.watchFrom(now, queued, window)
    else if (!dip) shedding.check(now, queued, window, this.expected(latency))
    if (!dip && (waited > 2 * latency.baseline || this.sheds)) this.pressedAt = now
    this.advance(now, latency)
  }

  /** A call has been refused for want of a permit, or has given up waiting for one. */
  lost(): void {
    this.shedding.lost(this.window)
  }

  /** `waiting` says that calls are queued, and `strained` that this process is itself overloaded. */
  end(flight: Flight, ending: Sample, now: number, waiting: boolean, strained: boolean): void {
    const { cohort, since } = flight
    const sample = ending === "success" && this.isOtherKind(now - since) ? "other" : ending
    // Less than a millisecond is the platform's noise, and one very quick answer must not drag a mean far down.
    const elapsed = Math.max(1, now - since, this.baseline / 4)
    cohort?.end(sample, since, elapsed)
    if (waiting) this.limitedAt = now
    if (sample === "overloaded") this.refusedAt = now
    const latency = this.latency ?? this.firstLatency(now, sample === "timeout" ? elapsed : undefined)
    const expected = latency ? this.expected(latency) : Number.POSITIVE_INFINITY
    const success = sample === "success"
    const prompt = success && elapsed < expected * (this.congested ? jump : promptWithin)
    const lost = this.flights.end(flight, sample, prompt, !success || elapsed > expiresAfter * expected)
    if (latency === undefined) return
    if (!success && sample !== "timeout") this.dip?.failed(now)
    else if (flight.sampled && !lost) {
      if (success) latency.answered(elapsed, !this.congested || (cohort !== undefined && cohort === this.dip?.probes))
      if (!this.dip && !cohort) this.steer(latency, elapsed, waiting, strained)
    }
    this.advance(now, latency)
  }

  tune(settings: AdaptiveSettings): void {
    this.settings = settings
    this.set(this.latency ? this.window : settings.initialLimit, "Reloaded")
  }

  private isOtherKind(elapsed: number): boolean {
    this.quickAnswers = this.baseline > 2 && elapsed * quickness < this.baseline ? this.quickAnswers + 1 : 0
    return this.quickAnswers > 0 && this.quickAnswers < quickRun
  }

  private firstLatency(now: number, timeout: number | undefined): Latency | undefined {
    const first = this.first as Cohort
    if (first.answered > 0 && first.sent >= firstAttempts && first.isComplete(now, 0)) {
      this.latency = new Latency(first.estimate(now), first.answered)
      // A timeout is set well above the normal latency.
    } else if (timeout !== undefined) this.latency = new Latency(first.latency || timeout / 8, 1)
    else return undefined
    this.first = undefined
    this.calmGap = this.gap
    this.set(Math.min(this.window, this.ceiling(this.latency)), "Demand")
    return this.latency
  }

  private steer(latency: Latency, elapsed: number, waiting: boolean, strained: boolean): void {
    const { window } = this
    const span = this.span(latency)
    latency.follow(elapsed, span)
    if (strained) this.congested = true
    if (strained || latency.recent > latency.target) this.heldAt = window
    else if (!this.congested && !waiting) {
      latency.learnSlowly(elapsed)
      this.calmGap += (this.gap - this.calmGap) / (8 * span)
    }
    const error = strained ? -maxError : clamp(Math.log(latency.target / elapsed), -maxError, maxError)
    const doubling = waiting && error > 0 && (this.heldAt === 0 || window > 2.5 * this.heldAt + 1)
    const step = doubling ? Math.min(1, window) : (gain * (window * error + fairShare)) / Math.max(window, leastRound)
    const wanted = window + (this.congested ? step : Math.max(0, step))
    this.set(
      Math.min(wanted, this.ceiling(latency)),
      strained ? "EventLoopDelay" : wanted < window ? "Latency" : "Demand"
    )
  }

  private advance(now: number, latency: Latency): void {
    const { dip, flights } = this
    if (dip?.advance(now, (this.arrivedAt * goldenRatio) % 1)) this.conclude(dip, now, latency)
    if (dip) return
    const expected = this.expected(latency)
    const unanswered = now - flights.unansweredSince
    const overdue = unanswered > overdueAfter * expected
    const leeway = this.congested ? jump : now - this.limitedAt < latency.baseline ? 1.05 : 1.3
    if (overdue || (latency.recent > leeway * expected && this.isSignificant(latency, leeway * expected))) {
      this.beginDip(now, Math.max(latency.recent, overdue ? unanswered : 0), latency, true)
    } else if (now >= this.nextDipAt) {
      const { timeout } = this.settings
      const wanted = Math.max(dipAtMostEvery * latency.baseline, Math.min(1.5 * timeout, dipEvery * expected))
      // Clients that disagree on the period still meet, since powers of two nest.
      const period = 2 ** Math.ceil(Math.log2(Math.max(shortestPeriodMillis, wanted)))
      const late = (this.clock?.currentTimeMillisUnsafe() ?? now) % period
      this.nextDipAt = now - late + period
      if (now - this.limitedAt > 2 * period) this.congested = false
      const due = now - this.pressedAt < 2 * period && late < 2 * latency.recent + skewMillis
      if (due) this.beginDip(now - late, latency.recent, latency, false)
    }
  }

  private isSignificant(latency: Latency, threshold: number): boolean {
    return latency.recent > threshold * latency.margin(this.span(latency), 1.25)
  }

  private beginDip(from: number, present: number, { target, spread }: Latency, isAlarm: boolean): void {
    const { flights } = this
    const concurrency = Math.min(this.window, Math.max(flights.usual, isAlarm ? flights.size : 0))
    const size = isAlarm ? clamp(Math.round(Math.max(concurrency / 2, 7 * spread ** 2)), 2, 30) : undefined
    const { timeout } = this.settings
    this.dip = new Dip({ from, before: flights.toCohort(), concurrency, latency: present, target, timeout, size })
    this.reason = "Measuring"
  }

  private conclude(dip: Dip, now: number, latency: Latency): void {
    const { probes } = dip
    this.dip = undefined
    this.reason = "Measured"
    if (probes.answered === 0) {
      if (!dip.isAlarm) return
      this.set(dip.concurrency, "Timeouts")
      this.beginDip(now, dip.latency, latency, true)
      return
    }
    const measured = probes.estimate(now)
    const slower = measured > latency.baseline
    const changed = latency.measured(measured, probes.answered)
    const helped = Latency.exceeds(dip.latency, measured, latency.margin(probes.answered, 1))
    this.congested ||= helped
    if (changed) this.settled = latency.recent
    if (changed && slower) this.heldAt = 0
    if (!dip.isAlarm) return

    // By Little's law, these keep the throughput that there was: during the congestion, or before the slowdown.
    const { target } = latency
    if (helped || dip.timedOut) {
      this.set(
        Math.min(this.window, dip.concurrency * Math.min(1, target / dip.latency)),
        dip.timedOut ? "Timeouts" : "Measured"
      )
    } else if (changed) this.set(Math.max(this.window, (0.85 * target) / Math.max(this.calmGap, this.gap)), "Measured")
    if (changed && !helped) this.congested = false
    this.heldAt = helped ? this.window : 0
    latency.recent = this.settled = measured
    this.shedding.stop()
    this.flights.clearSuspicion()
  }

  private expected({ target }: Latency): number {
    return this.congested ? Math.max(target, this.settled) : target
  }

  private lifetime(latency: Latency): number {
    return expiresAfter * Math.max(latency.recent, this.expected(latency))
  }

  /** How many answers the recent latency is the mean of: half a round trip's, and more where they vary much. */
  private span({ spread }: Latency): number {
    return 2 + 5 * spread ** 2 + this.window / 2
  }

  /** Where calls cannot wait, a limit that followed the traffic down would refuse them when it came back. */
  private ceiling({ baseline }: Latency): number {
    if (!this.settings.queues && !this.congested) return Number.POSITIVE_INFINITY
    const inUse = Math.max(this.flights.usual, this.flights.size, baseline / this.gap)
    return headroom * inUse + 1.2 * Math.sqrt(inUse)
  }

  private set(window: number, reason: LimitReason): void {
    this.window = clamp(window, Math.max(1 / 32, this.settings.minLimit), this.settings.maxLimit)
    this.reason = reason
  }
}
