import type * as Clock from "effect/Clock"
import type { LimitReason } from "../events.ts"
import type { AdaptiveSettings } from "../options.ts"
import { Arrivals } from "./Arrivals.ts"
import { Cohort, type Sample } from "./Cohort.ts"
import { CongestionWindow } from "./CongestionWindow.ts"
import { type Load, Pause, Probes } from "./Dip.ts"
import { type Flight, Flights } from "./Flights.ts"
import { Latency } from "./Latency.ts"
import { Schedule } from "./Schedule.ts"
import { Shedding } from "./Shedding.ts"

/** In multiples of the expected latency: no reply is a silence, an attempt stops counting, and its answer is late. */
const silentAfter = 3.2
const expiresAfter = 4
const lateAfter = 8
/** A slower dependency gives less throughput. Above this share of it, slow probes are more likely other clients' queue. */
const heldThroughput = 0.6
/** The old baseline then counts for this many probes. */
const doubtfulProbes = 4
/** With fewer probes, a client knows too little of the latency before a dip to see a change of this size during it. */
const enoughProbes = 8
const changedBy = 1.15
/** After a slowdown, sending resumes at this share of the rate before it. */
const resumeShare = 0.7
/** Congestion lapses once no call has had to wait for this many periods. */
const lapse = 1.5
/** After this many timeouts with no call, a dip that was under way is abandoned. */
const staleAfter = 3
/** The first baseline is the latency of this many attempts. */
const firstAttempts = 4

const always = Number.NEGATIVE_INFINITY
const never = Number.POSITIVE_INFINITY

/**
 * Finds how many calls a dependency can work on at once. A restriction stays only while an experiment shows that it helps.
 *
 * Once latency passes a target just above the baseline, the `CongestionWindow` falls until the queue is gone. A dip then
 * measures the baseline again: at once, unless more traffic explains the rise, and after that at round times of day, since
 * one client cannot drain a queue that others keep full. If the dependency is merely slower, the target rises and the
 * window opens. Calls wait meanwhile, until `Shedding` applies.
 */
export class AdaptiveLimit {
  /** Whether latency has passed the target, and steers the window. */
  private congested = false
  /** Whether there has been a dip since then. Further ones wait for the schedule, or clients would measure each other. */
  private tested = false
  /** Answers per millisecond, before the latest dip or before the congestion. */
  private throughput = 0
  private readonly arrivals = new Arrivals()
  private readonly flights = new Flights()
  private readonly schedule = new Schedule()
  private readonly shedding = new Shedding()
  private readonly latency: Latency
  private readonly window: CongestionWindow
  private first: Cohort | undefined = new Cohort()
  private dip: Pause | Probes | undefined = undefined
  /** When a call last had to wait long, and when the dependency last refused one. */
  private limitedAt = always
  private refusedAt = always

  constructor(settings: AdaptiveSettings) {
    this.latency = new Latency(settings)
    this.window = new CongestionWindow(this.latency)
  }

  get settings(): AdaptiveSettings {
    return this.latency.settings
  }

  get reason(): LimitReason {
    return this.window.reason
  }

  get limit(): number {
    return Math.max(1, this.settings.minLimit, this.dip ? 0 : this.window.limit(false))
  }

  /** The latency with no queue, or 0 until it is known. */
  get baseline(): number {
    return this.first ? 0 : this.latency.baseline
  }

  get wary(): boolean {
    return this.congested || this.dip !== undefined
  }

  /** How long a call should wait, if calls are going to be lost anyway. */
  get patience(): number | undefined {
    if (this.shedding.active) return this.baseline
    return this.dip instanceof Pause ? this.dip.patience : undefined
  }

  arrived(now: number, clock: Clock.Clock): void {
    const { arrivals, latency } = this
    this.schedule.clock = clock
    if (this.first) return
    if (now - arrivals.lastAt > staleAfter * latency.timeout) this.relax()
    arrivals.add(now, latency.target, !this.congested)
  }

  /** When the next attempt may start. One that is `urgent` outranks others that wait, and is given room above them. */
  admitsAt(now: number, urgent: boolean, queued: boolean): number {
    this.advance(now)
    if (queued) this.checkRestriction(now)
    const { window, dip, flights } = this
    // Where calls cannot wait, a pause would refuse a caller who is adding no load.
    if (flights.size === 0 && !this.settings.queues) return always
    const dipping = dip !== undefined && now < dip.until
    const turn = dipping ? dip.turn(urgent) : window.turn(urgent, queued)
    const limit = dipping ? (urgent ? never : dip.limit) : window.limit(urgent)
    // No answer may ever come, so the caller is also told when to look again.
    const room = flights.size < Math.max(1, limit) ? always : flights.nextExpiry(this.lifetime)
    const retry = Math.min(dipping ? dip.until : never, queued ? this.silentAt + 1 : never)
    return Math.min(retry, Math.max(turn, room))
  }

  start(flight: Flight): void {
    const { since: now, sampled } = flight
    const { dip, first, flights, window } = this
    flights.add(flight, this.lifetime)
    flight.concurrency = Math.min(window.size, flights.size)
    this.shedding.sent()
    if (sampled && first && first.sent < firstAttempts) flight.cohort = first.join(now)
    else if (sampled && dip && now < dip.until) flight.cohort = dip.send(now)
    if (!first) window.sent(now, this.arrivals.rate, now - this.refusedAt < this.lifetime)
  }

  /** A call must wait, behind `queued` others of which the oldest has `waited`. */
  delayed(now: number, waited: number, queued: number): void {
    const { latency, shedding } = this
    if (this.first || this.dip) return
    if (waited > latency.baseline || shedding.active) this.limitedAt = now
    if (this.congested) shedding.forecast(queued, waited, this.arrivals, this.window.size, latency)
    else this.window.fit(queued)
    this.checkRestriction(now)
  }

  /** A call has been refused for want of a permit, or has given up waiting for one. */
  lost(): void {
    this.shedding.lost(this.window.size, 1)
  }

  /** `waiting` says that calls are queued, and `strained` that this process is itself overloaded. */
  end(flight: Flight, sample: Sample, now: number, waiting: boolean, strained: boolean): void {
    const { dip, first, latency, window } = this
    const { cohort } = flight
    // Less than a millisecond is the platform's noise, and one very quick answer must not drag a mean far down.
    const elapsed = Math.max(1, now - flight.since, this.baseline / 4)
    const timed = this.flights.end(flight, sample, elapsed > lateAfter * this.expected)
    cohort?.end(sample, elapsed)
    if (sample === "success" && flight.sampled) latency.compare(elapsed, this.congested && !cohort)
    if (sample === "overloaded") this.refusedAt = now
    if (dip instanceof Pause && sample !== "success" && sample !== "timeout") dip.failed(now)
    if (first) this.begin(first, now, sample === "timeout" ? elapsed : undefined)
    else if (timed && !dip && !cohort) {
      latency.follow(elapsed, window.inUse, !this.congested)
      window.answered(flight.concurrency)
      if (!this.congested && (strained || latency.isHigh(window.inUse))) this.congest(now, this.arrivals.calmRate, true)
      if (strained && waiting) this.shedding.start(window.size)
      if (this.congested) window.followLatency(strained)
      else window.followDemand(waiting)
    }
    this.advance(now)
    if (waiting || sample === "timeout") this.checkRestriction(now)
  }

  tune(settings: AdaptiveSettings): void {
    this.latency.settings = settings
    this.window.set(this.first ? settings.initialLimit : this.window.size, "Reloaded")
  }

  private begin(first: Cohort, now: number, timeout: number | undefined): void {
    const { latency } = this
    this.window.inUse = Math.max(this.window.inUse, this.flights.size + 1)
    const complete = first.answered > 0 && first.sent >= firstAttempts && first.isComplete(now, 0)
    if (complete) latency.measured(first.estimate(now), first.answered)
    // A timeout is set well above the normal latency.
    else if (timeout !== undefined) latency.measured(first.latency || timeout / 8, 1)
    else return
    this.first = undefined
    latency.recent = latency.baseline
    this.arrivals.begin(now, this.window.inUse / latency.baseline)
    this.window.followDemand(false)
  }

  private congest(now: number, throughput: number, isNew: boolean): void {
    this.congested = true
    this.limitedAt = now
    this.throughput = throughput
    this.schedule.next(now, this.latency, isNew)
  }

  /** Calls are being held back. Starts a dip now if nothing is answered, or if a rise in latency is still unexplained. */
  private checkRestriction(now: number): void {
    const { recent, target } = this.latency
    const untested = this.congested && !this.tested && !this.dip
    this.flights.expectReply(this.flights.size, now)
    if (now >= this.silentAt) this.pause(now, Math.max(recent, now - this.flights.silentSince))
    else if (untested && recent > Math.max(1, this.arrivals.surge(now)) * target) this.pause(now, recent)
  }

  private relax(): void {
    this.congested = this.tested = false
    this.dip = undefined
    this.shedding.reset()
    this.flights.endSilence()
  }

  private pause(now: number, latency: number): void {
    const concurrency = Math.max(this.window.inUse, this.flights.size)
    this.dip = new Pause(now, { concurrency, latency }, this.flights.toCohort(), this.latency)
    this.window.reason = "Measuring"
  }

  private advance(now: number): void {
    const { dip, latency, schedule } = this
    if (dip instanceof Pause) this.dip = dip.next(now) ?? dip
    else if (dip?.isOver(now)) this.conclude(dip, now)
    else if (dip || !this.congested || now < schedule.at - latency.recent) return
    else if (now - this.limitedAt > lapse * schedule.period) this.relax()
    else if (now > schedule.at + latency.recent) schedule.next(now, latency, false)
    else {
      this.dip = new Probes(now, schedule.at, { concurrency: this.window.inUse, latency: latency.recent })
      this.window.reason = "Measuring"
    }
  }

  private conclude({ cohort, load, isScheduled }: Probes, now: number): void {
    const probes = cohort.sent - cohort.timeouts
    this.dip = undefined
    this.tested = true
    if (isScheduled) {
      if (probes > 0) this.review(load, cohort.estimate(now), probes)
      this.schedule.next(now, this.latency, false)
    } else if (cohort.answered > 0) this.resume(load, cohort.estimate(now), probes, now)
    else {
      this.window.inUse = load.concurrency
      this.pause(now, load.latency)
    }
    this.window.reason = this.dip ? "Timeouts" : "Measured"
  }

  /** After a scheduled dip. */
  private review(load: Load, measured: number, probes: number): void {
    const { latency } = this
    // Probes that are clearly slower than the load which they replaced show only that the dependency changed meanwhile.
    this.tested = probes < enoughProbes || measured < changedBy * load.latency * latency.margin(probes, 2)
    if (!this.tested) return
    const throughput = load.concurrency / load.latency
    const doubtful = measured > latency.baseline && throughput > heldThroughput * this.throughput
    const weight = doubtful ? probes / (probes + doubtfulProbes) : 1
    latency.measured(latency.baseline * (measured / latency.baseline) ** weight, probes)
    this.shedding.weigh(load, measured, probes, latency)
    this.throughput = throughput
  }

  /** After an unscheduled one. The window keeps the throughput that there was: before the dip, or before a slowdown. */
  private resume(load: Load, measured: number, probes: number, now: number): void {
    const { arrivals, latency } = this
    const demand = measured > latency.baseline ? resumeShare * measured * Math.min(arrivals.rate, arrivals.calmRate) : 0
    this.window.inUse = Math.max(demand, load.concurrency * Math.min(1, measured / load.latency))
    latency.measured(measured, probes)
    latency.recent = measured
    this.shedding.stop()
    this.flights.endSilence()
    this.congest(now, load.concurrency / load.latency, false)
    this.window.followLatency(false)
  }

  private get expected(): number {
    return Math.max(this.latency.target, this.latency.recent, this.dip?.load.latency ?? 0)
  }

  /** When a pause is due, if nothing is answered by then. */
  private get silentAt(): number {
    if (this.first || this.dip instanceof Pause) return never
    return this.flights.silentSince + Math.min(this.latency.timeout, silentAfter * this.expected)
  }

  private get lifetime(): number {
    return expiresAfter * this.expected
  }
}
