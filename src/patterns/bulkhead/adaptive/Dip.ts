// The experiment: let the dependency's queue drain, then time some attempts at a gentle pace.
import { Cohort } from "./Cohort.ts"
import type { Latency } from "./Latency.ts"

/** Clocks are only roughly right, so each part of a dip lasts this much longer. */
const skewMillis = 35
/** Probes keep to these shares of the throughput and of the concurrency before the dip, so they cannot build a queue. */
const probeRate = 0.9
const probeConcurrency = 0.8
/** A scheduled dip probes for this many latencies. */
const probeFor = 2.5
/** An unscheduled one sends this share of a round trip's attempts, or this many for each unit of variance if that is more. */
const probeShare = 0.5
const probesPerVariance = 10
const leastProbes = 2
const mostProbes = 30
/** After an outage, a few answers are enough: every call is waiting on them. */
const probesAfterTimeouts = 3
/** A call that is urgent may go this many latencies ahead of its turn. */
const urgentLead = 2
/** The queue has drained once this share of the attempts that were in flight have been answered. */
const drained = 0.75
/** While nothing is answered, the wait between attempts doubles, until sending is down to this share of what it was. */
const trickle = 0.012
/** After timeouts, this share of the concurrency is tried: the dependency may still be busy with abandoned work. */
const afterTimeouts = 0.33
/** This many timeouts, and no answer, are an outage. */
const outageAfter = 3

const never = Number.POSITIVE_INFINITY

/** How many attempts were in flight before a dip, and how long they took. */
export interface Load {
  readonly concurrency: number
  readonly latency: number
}

/** How an unscheduled dip begins. It sends only a trickle, until attempts are being answered. */
export class Pause {
  readonly load: Load
  readonly until: number = never
  readonly limit: number = never
  private nextAt: number
  private readonly cohort = new Cohort()
  private gap = 0
  private readonly from: number
  private readonly before: Cohort
  private readonly known: Latency

  constructor(from: number, load: Load, before: Cohort, known: Latency) {
    this.from = from
    this.load = load
    this.before = before
    this.known = known
    this.nextAt = from + Math.min(load.latency, known.timeout) + skewMillis
  }

  /** In an outage, a call need only wait to see how the next attempt fares. */
  get patience(): number | undefined {
    const { before } = this
    const isOutage = before.answered === 0 && before.timeouts + this.cohort.timeouts >= outageAfter
    return isOutage ? this.gap + 2 * this.known.target : undefined
  }

  turn(): number {
    return this.nextAt
  }

  send(now: number): Cohort {
    const { timeout, target } = this.known
    this.gap = Math.min(timeout, target / this.load.concurrency / trickle, now - this.from)
    this.nextAt = now + this.gap
    return this.cohort.join(now)
  }

  /** A quick failure shows nothing either way, so it must not put off the next attempt for long. */
  failed(now: number): void {
    this.nextAt = Math.min(this.nextAt, now + this.known.target)
  }

  /** The next step, once the queue has drained. */
  next(now: number): Probes | undefined {
    const { before, cohort, load } = this
    if (cohort.answered === 0 && before.answered < Math.max(1, drained * before.sent)) return undefined
    const timedOut = before.timeouts > (1 - drained) * before.sent || cohort.timeouts > 0
    const latency = before.latency || cohort.latency
    const concurrency = timedOut ? afterTimeouts * load.concurrency : load.concurrency
    const most = timedOut ? probesAfterTimeouts : mostProbes
    const count = Math.min(
      most,
      Math.max(leastProbes, probeShare * concurrency, probesPerVariance * this.known.spread ** 2)
    )
    return new Probes(now, Math.max(now - skewMillis, this.from + latency), { concurrency, latency }, Math.round(count))
  }
}

/** The attempts that a dip times: `count` of them or, for a scheduled one, as many as fit in its time. */
export class Probes {
  readonly load: Load
  readonly cohort: Cohort = new Cohort()
  readonly isScheduled: boolean
  /** The dip sets the pace until then, and may go on after that to wait for answers. */
  readonly until: number
  private nextAt: number
  private readonly from: number
  private readonly gap: number
  private readonly count: number

  constructor(now: number, from: number, load: Load, count: number = never) {
    this.load = load
    this.count = count
    this.isScheduled = count === never
    this.from = from + skewMillis
    this.until = this.isScheduled ? this.from + probeFor * load.latency + skewMillis : never
    this.gap = load.latency / load.concurrency / probeRate
    // The golden ratio scatters times that are close together, which keeps clients out of step.
    const phase = (now * 0.618) % 1
    this.nextAt =
      Math.max(now, this.from) + phase * Math.min(this.gap, load.latency * (this.isScheduled ? probeFor : 0.5))
  }

  get limit(): number {
    return probeConcurrency * this.load.concurrency
  }

  /** A call that is `urgent` waits only for the queue to drain, unless there are many such. */
  turn(urgent: boolean): number {
    return urgent ? Math.max(this.from, this.nextAt - urgentLead * this.load.latency) : this.nextAt
  }

  /** Returns the cohort, if the attempt has joined it. */
  send(now: number): Cohort | undefined {
    // Timers are coarser than a fast pace, which must be able to catch up.
    this.nextAt = Math.max(this.nextAt, now - 2) + this.gap
    return this.cohort.sent < this.count ? this.cohort.join(now) : undefined
  }

  isOver(now: number): boolean {
    return (now >= this.until || this.cohort.sent >= this.count) && this.cohort.isComplete(now, this.load.latency)
  }
}
