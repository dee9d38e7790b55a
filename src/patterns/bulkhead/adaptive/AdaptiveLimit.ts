import type * as Clock from "effect/Clock"
import type { LimitReason } from "../events.ts"
import type { AdaptiveSettings } from "../options.ts"
import { Arrivals } from "./Arrivals.ts"
import { Cohort, type Sample } from "./Cohort.ts"
import { Dip, dipPeriod, skewMillis } from "./Dip.ts"
import { type Flight, Flights } from "./Flights.ts"
import { exceeds, Latency } from "./Latency.ts"
import { Shedding } from "./Shedding.ts"
import { ceilingFor, clamp, step } from "./steering.ts"

/** In multiples of the expected latency: an answer is prompt, a run with none is overdue, and an attempt stops counting. */
const promptWithin = 1.6
const overdueAfter = 3.2
const expiresAfter = 4
/** Under congestion, only a jump of this size is an alarm. Every client sees that, so they all dip together. */
const jump = 2.6
/** Under congestion, a dip raises the baseline by no more than this: other clients may not have dipped with it. */
const maxRaise = { scheduled: 1.5, alarm: 4 }
/** A window cut to this share of what a dip found, with latency still high, is not helping. The baseline gives way. */
const leastShare = 0.5
/** A backlog is sent this much faster than calls arrive, to a dependency that is refusing some. */
const catchUp = 1.1
/** Any less, and answers would be too rare to raise it again. */
const leastWindow = 0.25
/** The first baseline is the latency of this many attempts. */
const firstAttempts = 4

const always = Number.NEGATIVE_INFINITY
const never = Number.POSITIVE_INFINITY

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
  /** Whether the window may fall. A dip sets this, and it lapses once no call has had to wait for some time. */
  private congested = false
  /** The limit, unrounded. Below 1, attempts are spaced out, so that many clients can share a few workers. */
  private window: number
  private readonly arrivals = new Arrivals()
  private readonly flights = new Flights()
  private readonly shedding = new Shedding()
  private first: Cohort | undefined = new Cohort()
  private latency: Latency | undefined = undefined
  private dip: Dip | undefined = undefined
  private clock: Clock.Clock | undefined = undefined
  /** The latency when a dip last changed the baseline. The window takes a while to bring it down to the target. */
  private settled = 0
  /** The window when latency was last above the target. Well past that, it doubles in each round trip. */
  private heldAt = 0
  private measuredWindow = 0
  private paceAt = always
  private nextDipAt = always
  /** When a call last had to wait, last had to wait long, and was last refused by the dependency. */
  private limitedAt = always
  private pressedAt = always
  private refusedAt = always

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

  /** How long a call should wait, if calls are going to be lost anyway. It must be there when a paced turn comes. */
  get patience(): number | undefined {
    return this.congested && this.shedding.active ? 1.5 * this.baseline : this.dip?.patience
  }

  arrived(now: number, clock: Clock.Clock): void {
    this.arrivals.add(now, this.window)
    this.clock = clock
  }

  /** When the next attempt may start. One that is `urgent` outranks others that wait, and is given room above them. */
  admitsAt(now: number, urgent: boolean, queued: boolean): number {
    const { window, dip, flights, latency } = this
    if (dip && now < dip.until) return dip.admitsAt(urgent)
    if (flights.size < Math.max(1, urgent ? 2 * window + 3 : Math.round(window))) {
      return urgent || (window >= 1 && !queued) ? always : this.paceAt
    }
    return latency ? Math.max(this.paceAt, flights.oldestSince + this.lifetime(latency)) : never
  }

  start(flight: Flight): void {
    const { since: now, sampled } = flight
    const { dip, first, latency, window } = this
    this.flights.add(flight, latency ? now - this.lifetime(latency) : always)
    if (!dip) this.flights.average(first !== undefined)
    this.shedding.sent()
    if (sampled && dip && now < dip.until) flight.cohort = dip.send(now)
    else if (sampled && first && first.sent < firstAttempts) flight.cohort = first.join(now)
    if (latency === undefined) return
    const expected = this.expected(latency)
    // A backlog that went all at once would be refused by a dependency with no queue.
    const refusing = now - this.refusedAt < expiresAfter * expected
    const gap = Math.min(this.arrivals.gap, refusing ? never : expected / window / 2) / catchUp
    // Timers are good to about 2 ms, so the pace may fall that far behind, and quicker calls are not paced.
    if (window < 1) this.paceAt = now + Math.min(expected, 3 * latency.previous) / window
    else this.paceAt = latency.baseline < 2 ? now : clamp(this.paceAt, now - 2 - expected / 10, now) + gap
    this.advance(now, latency)
  }

  /** A call must wait, behind `queued` others of which the oldest has `waited`. */
  delayed(now: number, waited: number, queued: number): void {
    const { latency, dip, shedding, window } = this
    this.limitedAt = now
    if (latency === undefined) return
    if (!dip) this.flights.suspect(this.flights.size, now)
    if (queued === 0 || !this.congested || dip?.isAlarm) shedding.watchFrom(now, queued, window)
    else if (!dip) shedding.check(now, queued, window, this.expected(latency))
    if (!dip && (waited > 2 * latency.baseline || shedding.active)) this.pressedAt = now
    this.advance(now, latency)
  }

  /** A call has been refused for want of a permit, or has given up waiting for one. */
  lost(): void {
    this.shedding.lost(this.window)
  }

  /** `waiting` says that calls are queued, and `strained` that this process is itself overloaded. */
  end(flight: Flight, ending: Sample, now: number, waiting: boolean, strained: boolean): void {
    const { cohort, since } = flight
    const sample = ending === "success" && this.latency?.isOtherKind(now - since) ? "other" : ending
    const success = sample === "success"
    // Less than a millisecond is the platform's noise, and one very quick answer must not drag a mean far down.
    const elapsed = Math.max(1, now - since, this.baseline / 4)
    cohort?.end(sample, since, elapsed)
    if (sample !== ending) this.paceAt = always
    if (waiting) this.limitedAt = now
    if (sample === "overloaded") this.refusedAt = now
    const latency = this.latency ?? this.firstLatency(now, sample === "timeout" ? elapsed : undefined)
    const lateness = latency ? elapsed / this.expected(latency) : 0
    const prompt = success && lateness < (this.congested ? jump : promptWithin)
    const lost = this.flights.end(flight, sample, prompt, lateness > (success ? expiresAfter : jump))
    if (latency === undefined) return
    if (!success && sample !== "timeout") this.dip?.failed(now)
    else if (flight.sampled && !lost) {
      if (success) latency.answered(elapsed)
      if (!this.dip && !cohort) {
        // A process with one thread has nothing to gain from leaving it idle.
        const late = strained && this.window > 2
        latency.follow(elapsed, this.window)
        this.steer(latency, success && !late ? elapsed : never, now - this.limitedAt < latency.baseline, late)
      }
    }
    this.advance(now, latency)
  }

  tune(settings: AdaptiveSettings): void {
    this.settings = settings
    if (this.latency) this.latency.timeout = settings.timeout
    this.set(this.latency ? this.window : settings.initialLimit, "Reloaded")
  }

  private firstLatency(now: number, timeout: number | undefined): Latency | undefined {
    const first = this.first as Cohort
    const complete = first.answered > 0 && first.sent >= firstAttempts && first.isComplete(now, 0)
    if (complete) this.latency = new Latency(first.estimate(now), first.answered, this.settings.timeout)
    // A timeout is set well above the normal latency.
    else if (timeout !== undefined) this.latency = new Latency(first.latency || timeout / 8, 1, timeout)
    else return undefined
    this.first = undefined
    this.arrivals.noteCalm(1)
    this.set(Math.min(this.window, this.ceiling), "Demand")
    return this.latency
  }

  private steer(latency: Latency, elapsed: number, waiting: boolean, strained: boolean): void {
    const { window } = this
    this.congested ||= strained
    if (strained && waiting) this.shedding.lost(window)
    if (strained || latency.recent > latency.target) this.heldAt = window
    else if (!this.congested && !waiting && elapsed < never) {
      latency.learnSlowly(elapsed, window)
      this.arrivals.noteCalm(8 * latency.span(window))
    }
    const futile = elapsed < never && window < leastShare * this.measuredWindow && latency.concede(window)
    const target = latency.safeTarget
    const doubling = waiting && elapsed < target && (this.heldAt === 0 || window > 2.5 * this.heldAt + 1)
    const change = doubling
      ? Math.min(1, window)
      : Math.max(this.congested && !futile ? always : 0, step(window, target, elapsed, latency.spread))
    this.set(Math.min(window + change, this.ceiling), strained ? "EventLoopDelay" : change < 0 ? "Latency" : "Demand")
  }

  private advance(now: number, latency: Latency): void {
    const { dip, flights } = this
    if (dip?.advance(now, this.arrivals.phase)) this.conclude(dip, now, latency)
    if (dip) return
    const expected = this.expected(latency)
    const unanswered = now - flights.unansweredSince
    // A dip delays calls, so it takes more to start one while none is being delayed anyway.
    const leeway = this.congested ? jump : now - this.limitedAt < latency.baseline ? 1.05 : 1.3
    if (unanswered > overdueAfter * expected) this.beginDip(now, Math.max(latency.recent, unanswered), latency, true)
    else if (latency.isAbove(leeway * expected, this.window) && !flights.falling) {
      this.beginDip(now, latency.recent, latency, true)
    } else if (now >= this.nextDipAt) {
      const period = dipPeriod(latency.baseline, expected, this.settings.timeout)
      const late = (this.clock?.currentTimeMillisUnsafe() ?? now) % period
      this.nextDipAt = now - late + period
      if (now - this.limitedAt > 2 * period) this.congested = false
      const due = now - this.pressedAt < 2 * period && late < 2 * latency.recent + skewMillis
      if (due) this.beginDip(now - late, latency.recent, latency, false)
    }
  }

  private beginDip(from: number, latency: number, { target, spread }: Latency, isAlarm: boolean): void {
    const { flights } = this
    const { timeout } = this.settings
    const concurrency = Math.min(this.window, Math.max(flights.usual, isAlarm ? flights.size : 0))
    const size = isAlarm ? clamp(Math.round(Math.max(concurrency, 7 * spread ** 2)), 2, 30) : never
    this.dip = new Dip({ from, before: flights.toCohort(), concurrency, latency, target, timeout, size })
    this.reason = "Measuring"
  }

  private conclude(dip: Dip, now: number, latency: Latency): void {
    const { probes, isAlarm } = dip
    this.dip = undefined
    this.reason = "Measured"
    // Where attempts often hang, those that are still running say nothing of the latency.
    const hangs = this.flights.oftenLost && probes.timeouts + dip.start.before.timeouts > 0
    if (probes.answered > 0 && hangs) this.adopt(dip, probes.latency, latency, false)
    else if (probes.answered >= Math.max(1, probes.timeouts))
      this.adopt(dip, probes.estimate(now), latency, dip.timedOut)
    else if (isAlarm || probes.timeouts > 1) {
      this.set(dip.concurrency, "Timeouts")
      this.beginDip(now, dip.latency, latency, true)
    }
  }

  private adopt(dip: Dip, measured: number, latency: Latency, timedOut: boolean): void {
    const { answered } = dip.probes
    const { baseline } = latency
    const raise = this.congested ? maxRaise[dip.isAlarm ? "alarm" : "scheduled"] : never
    const changed = latency.measured(measured, answered, raise)
    const helped = exceeds(dip.latency, measured, latency.margin(answered, 1))
    this.congested ||= helped || (changed && dip.isAlarm)
    if (changed) this.settled = latency.recent
    if (changed && measured > baseline) this.heldAt = 0
    this.measuredWindow = this.window
    if (!dip.isAlarm) return

    // By Little's law, these keep the throughput that there was: during the congestion, or before the slowdown.
    const { target } = latency
    const { gap, calmGap } = this.arrivals
    const during = Math.min(this.window, dip.concurrency * Math.min(1, target / dip.latency))
    if (helped || timedOut) this.set(during, timedOut ? "Timeouts" : "Measured")
    else if (changed) this.set(Math.max(this.window, (0.8 * target) / Math.max(calmGap, gap)), "Measured")
    this.measuredWindow = this.window
    this.heldAt = helped && !changed && !timedOut ? this.window : 0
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

  /** Where calls cannot wait, a limit that followed the traffic down would refuse them when it came back. */
  private get ceiling(): number {
    if (!this.settings.queues && !this.congested) return never
    return ceilingFor(Math.max(this.flights.usual, this.flights.size, this.baseline / this.arrivals.gap))
  }

  private set(window: number, reason: LimitReason): void {
    this.window = clamp(window, Math.max(leastWindow, this.settings.minLimit), this.settings.maxLimit)
    this.reason = reason
  }
}
