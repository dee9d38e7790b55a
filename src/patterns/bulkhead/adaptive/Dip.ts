import { Cohort } from "./Cohort.ts"

/** Clocks are only roughly right, so each part of a dip lasts this much longer. */
export const skewMillis = 35
/** Probes go at this share of the throughput before the dip, so they cannot build a queue. */
const probeRate = 0.8
/** A scheduled dip probes for this many latencies. */
const probeFor = 2
/** The queue has drained once all but this share of the attempts that were in flight have been answered. */
const undrained = 0.25
/** While nothing is answered, sending slows to this share of what it was. */
const trickle = 0.012
/** After timeouts, this share of the concurrency is tried: the dependency may still be busy with abandoned work. */
const afterTimeouts = 0.25

/** This many timeouts, and no answer, are an outage. */
const silentAfter = 3

/**
 * A dip costs about two latencies' work, so scheduled ones are some 50 apart. A timeout bounds a latency that a queue has
 * inflated. Clients that disagree on the period still meet, since powers of two nest.
 */
export const dipPeriod = (baseline: number, latency: number, timeout: number): number =>
  2 ** Math.ceil(Math.log2(Math.max(2_000, 12 * baseline, Math.min(2 * timeout, 34 * latency))))

export interface DipStart {
  readonly from: number
  /** The attempts that were in flight. */
  readonly before: Cohort
  readonly concurrency: number
  /** The latency at that concurrency, as far as it is known. */
  readonly latency: number
  readonly target: number
  readonly timeout: number
  /** How many probes an alarm needs. A scheduled dip has no such bound: it ends by the clock, as other clients' do. */
  readonly size: number
}

/** The experiment: stop sending until the dependency's queue has drained, then time some attempts at a gentle pace. */
export class Dip {
  readonly start: DipStart
  concurrency: number
  latency: number
  timedOut = false
  /** Until the queue has drained, these only find out whether anything is answered. */
  probes: Cohort = new Cohort()
  /** It sets the pace until then, and may go on after that to wait for its probes. */
  until: number = Number.POSITIVE_INFINITY
  private drained = false
  private gap = 0
  private pauseEnd: number
  private nextAt: number

  constructor(start: DipStart) {
    this.start = start
    this.concurrency = start.concurrency
    this.latency = start.latency
    this.nextAt = this.pauseEnd = start.from + Math.min(start.latency, start.timeout) + skewMillis
  }

  get isAlarm(): boolean {
    return Number.isFinite(this.start.size)
  }

  /** Once attempts have timed out with none answered, a call need only wait to see how the next one fares. */
  get patience(): number | undefined {
    const { before, target } = this.start
    const silent = !this.drained && before.answered === 0 && before.timeouts + this.probes.timeouts >= silentAfter
    return silent ? this.gap + 2 * target : undefined
  }

  /** A call that is `urgent` waits out the pause, and may then go a latency ahead of its turn. */
  admitsAt(urgent: boolean): number {
    const early = urgent && this.drained ? Math.max(this.pauseEnd, this.nextAt - this.latency) : this.nextAt
    return Math.min(early, this.until)
  }

  /** Returns the cohort that the attempt has joined, if any. */
  send(now: number): Cohort | undefined {
    const { from, target, timeout } = this.start
    if (!this.drained) this.gap = Math.min(timeout / 2, target / this.concurrency / trickle, 2 * (now - from))
    // Timers are coarser than a fast pace, which must be able to catch up.
    this.nextAt = Math.max(this.nextAt, now - 2) + this.gap
    return this.drained && this.probes.sent >= this.size ? undefined : this.probes.join(now)
  }

  /** A quick failure shows nothing either way, so it must not put off the next attempt for long. */
  failed(now: number): void {
    if (!this.drained) this.nextAt = Math.min(this.nextAt, now + this.start.target)
  }

  /** Moves on, and says whether the probes are ready to be judged. `phase`, from 0 to 1, keeps clients out of step. */
  advance(now: number, phase: number): boolean {
    if (!this.drained && this.hasDrained) this.beginProbes(now, phase)
    const { probes } = this
    if (!this.drained || (now < this.until && probes.sent < this.size)) return false
    return probes.isComplete(now, this.latency)
  }

  /** After an outage, a few answers are enough: every call is waiting on them. */
  private get size(): number {
    return this.timedOut && this.isAlarm ? Math.min(this.start.size, silentAfter) : this.start.size
  }

  private get hasDrained(): boolean {
    const { before } = this.start
    if (this.probes.answered > 0) return true
    if (!this.isAlarm) return before.running <= undrained * before.sent
    return before.answered > 0 && before.answered >= (1 - undrained) * before.sent
  }

  private beginProbes(now: number, phase: number): void {
    const { before, from, timeout } = this.start
    const { isAlarm, probes } = this
    if (isAlarm) this.latency = before.latency || probes.latency
    this.timedOut = before.timeouts > undrained * before.sent || probes.timeouts > 0
    if (this.timedOut) this.concurrency *= afterTimeouts
    // The earliest of them were sent before the queue was long, so the time that it took to drain may say more.
    const latency =
      before.answered > 0 && !this.timedOut
        ? Math.max(this.latency, before.latency, Math.min(now - before.lastSentAt, 3 * before.latency))
        : this.latency
    if (isAlarm) this.pauseEnd = from + latency + skewMillis
    this.drained = true
    this.probes = new Cohort()
    this.gap = Math.min(this.timedOut ? latency : timeout / 2, latency / this.concurrency / probeRate)
    this.nextAt = Math.max(now, this.pauseEnd) + phase * Math.min(this.gap, this.latency * (isAlarm ? 0.5 : probeFor))
    if (!isAlarm) this.until = this.pauseEnd + probeFor * this.latency + skewMillis
  }
}
