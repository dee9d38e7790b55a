import { KeyedState, type Result, timerSlack } from "../../extend/Pattern.ts"
import { quotasInHeaders, type ReportedQuota } from "../../internal/quotaHeaders.ts"
import { Allowance } from "./Allowance.ts"
import type { PacingSettings } from "./options.ts"
import { Pace, type Sent } from "./Pace.ts"

/** Calls in flight start at this many and grow with each success, so that a large batch is not sent before any answer. */
const slowStart = { initial: 100, perSuccess: 0.25 }
/** Timers fire late, and a pace of thousands a second must be able to catch up. */
const catchUpMillis = 5
const latencySmoothing = 0.1
/** Calls in flight over their latency is a noisy measure of a rate, so the bound that it gives is this much higher. */
const offeredMargin = 2
/** Once it has given up, one call in this long finds out whether the dependency is back. */
const probeEveryMillis = 5_000
/** After this long in which no call was refused or delayed, the next batch may meet another quota, or none. */
const memoryMillis = 30_000

/** A 503 or 529 that names no wait is about the dependency's health, and is left to retry and the breaker. */
export const saysSlowDown = ({ outcome, reading: { status = 0, retryAfter } }: Result): boolean =>
  outcome === "overloaded" && (retryAfter !== undefined || status < 500)

/** What is known of the quota of one key and tenant, and so when its next call may go. */
export class QuotaState extends KeyedState {
  pace: Pace = new Pace()
  inFlight = 0
  successes = 0
  /** Whether waiting has stopped helping, so that calls fail instead. */
  gaveUp = false
  private readonly allowance = new Allowance()
  private pausedUntil = Number.NEGATIVE_INFINITY
  private limitedAt = Number.NEGATIVE_INFINITY
  private lastAdmittedAt = Number.NEGATIVE_INFINITY
  /** From when the dependency should have accepted a call, if it has accepted none since it refused one. */
  private overdueFrom: number | undefined = undefined
  /** When that refusal came. A call that was sent before it shows no recovery. */
  private refusedAt = Number.NEGATIVE_INFINITY
  private latency: number | undefined = undefined

  keepUntil(): number {
    return Math.max(this.pausedUntil, this.allowance.roomAt(0))
  }

  /** Infinity while it takes an answer to make room. */
  get nextAt(): number {
    if (this.inFlight >= slowStart.initial + slowStart.perSuccess * this.successes) return Number.POSITIVE_INFINITY
    return Math.max(this.pacedAt, this.pausedUntil, this.allowance.roomAt(this.inFlight))
  }

  /** Whether the learned pace, and nothing else, decides when the next call goes. */
  get isPaced(): boolean {
    return this.nextAt === this.pacedAt
  }

  /** For a call that finds nobody waiting. Forgets a pace that has long made no difference. */
  expire(now: number): void {
    const { interval } = this.pace
    if (interval === 0 || this.inFlight > 0) return
    if (now < Math.max(this.limitedAt + interval, this.keepUntil()) + memoryMillis) return
    this.pace = new Pace()
    this.recover()
  }

  admit(now: number): void {
    this.inFlight++
    this.lastAdmittedAt = Math.max(this.pacedAt, now - catchUpMillis)
    if (this.gaveUp) this.pausedUntil = now + probeEveryMillis
  }

  record(result: Result, sent: Sent, delayed: boolean, settings: PacingSettings): void {
    const { call, reading, elapsed } = result
    const now = call.now()
    if (delayed || saysSlowDown(result)) this.limitedAt = now
    const quotas = reading.headers ? quotasInHeaders(reading.headers, () => call.clock.currentTimeMillisUnsafe()) : []
    // A reset of 1 s may be any shorter time rounded up, so a pace that has been learned is the better guide.
    const isUseful = ({ resetsIn = 0 }: ReportedQuota): boolean =>
      resetsIn <= settings.maxPause && !(resetsIn === 1_000 && this.pace.interval > 0)
    this.allowance.hear(quotas.filter(isUseful), sent.at, now)
    if (saysSlowDown(result)) {
      const spent = quotas.flatMap(({ remaining, resetsIn }) => (remaining === 0 && resetsIn ? resetsIn : []))
      const wait = reading.retryAfter || (spent.length > 0 ? Math.max(...spent) : undefined)
      const offered = (offeredMargin * this.inFlight) / Math.max(timerSlack, this.latency ?? elapsed)
      this.pace.refuse(sent, wait, offered, now)
      this.pause(wait ?? 0, now, settings)
    } else if (result.outcome === "success") {
      this.successes++
      this.latency = (this.latency ?? elapsed) * (1 - latencySmoothing) + elapsed * latencySmoothing
      this.pace.accept(sent, delayed)
      if (sent.at >= this.refusedAt) this.recover()
    }
  }

  private get pacedAt(): number {
    return this.lastAdmittedAt + this.pace.interval
  }

  private pause(wait: number, now: number, { giveUpAfter, maxPause }: PacingSettings): void {
    if (this.overdueFrom === undefined || wait > maxPause) this.refusedAt = now
    this.overdueFrom ??= now + wait
    this.gaveUp ||= wait > maxPause || now - this.overdueFrom >= giveUpAfter
    this.pausedUntil = Math.max(this.pausedUntil, now + Math.min(wait, maxPause))
  }

  private recover(): void {
    if (this.gaveUp) this.pausedUntil = Number.NEGATIVE_INFINITY
    this.overdueFrom = undefined
    this.gaveUp = false
  }
}
