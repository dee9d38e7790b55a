import { KeyedState, type Rank } from "../../extend/Pattern.ts"
import type { ThrottleSettings } from "./options.ts"

/** A round is whole windows, and at least this many attempts: fewer would make its share of refusals mostly chance. */
const leastAttempts = 30
/** Attempts that are always allowed in a window. They keep a quiet client unthrottled, and probe for recovery. */
const allowance = 8
/** A quota is filled by sending just above it. Workers with no queue idle between arrivals, so a 503 widens the margin. */
const busyMargin = 2.25
/** Each client also adds this many standard deviations of its count, which evens out the shares of several. */
const evening = 0.35
/** Throttling starts only if it would hold back more than chance could explain. */
const worthwhile = 0.7
/** Further cuts that come to this much, though each round forgives a little, show that cutting does not help. */
const futile = 0.55
const forgiven = 1.12
/** So does a share of acceptances that has not risen by this much. */
const leastGain = 1.15
/** With no refusal in this many attempts, or in a window's worth, the dependency has room again. */
const cleanRun = 14

/**
 * How fast one key may send. After each round, `rate = factor × accepted`. The first cut is an experiment: if load
 * causes the refusals, a larger share is then accepted. If not, that share is normal, and nothing is held back for it.
 */
export class SendRate extends KeyedState {
  /** Attempts per millisecond. */
  rate = Number.POSITIVE_INFINITY
  /** The share of calls that were held back in the last round. */
  heldShare = 0
  /** By tenant: how far its refusals are ahead of its acceptances, if they are. */
  refusedTenants: Map<string, number> | undefined = undefined
  private round = new Round(Number.NaN)
  private judgeAt = 0
  private nextAt = 0
  /** Clients start throttling up to a window apart, so the first round after that is not judged. */
  private settling = false
  private acceptedInARow = 0
  private allRefused = false
  private shareUnthrottled = 1
  private cuts = 1
  private normalShare = 1
  private failedExperiments = 0
  private retestAt = 0

  keepUntil(): number {
    return 0
  }

  /** Whether a call may go now. Each priority may run further ahead of the pace than the one below, and so goes first. */
  admits(rank: Rank, now: number, window: number): boolean {
    if (this.rate === Number.POSITIVE_INFINITY) return true
    const lead = this.allRefused ? 0 : (3 - rank) * Math.max(window / 10, 2 / this.rate)
    if (now >= this.nextAt - lead) return true
    this.round.held++
    return false
  }

  admitted(now: number, window: number): void {
    this.nextAt = Math.min(now + window + 8 / this.rate, Math.max(this.nextAt, now - window / 10) + 1 / this.rate)
    this.round.admitted++
  }

  sent(): void {
    this.round.sent++
  }

  accepted(now: number, window: number): void {
    if (++this.acceptedInARow <= (this.allRefused ? 0 : Math.max(cleanRun, this.rate * window))) return
    this.lift()
    this.round = new Round(now)
  }

  refused(busy: boolean, now: number): void {
    if (Number.isNaN(this.round.from)) this.round = new Round(now)
    this.acceptedInARow = 0
    this.round.refused++
    if (busy) this.round.busy++
  }

  /** Rounds end at whole windows of the time of day, so that the clients of one dependency experiment together. */
  advance(now: number, clock: { currentTimeMillisUnsafe(): number }, settings: ThrottleSettings): void {
    if (now < this.judgeAt) return
    const { round, settling } = this
    const { window } = settings
    const timeOfDay = clock.currentTimeMillisUnsafe()
    this.judgeAt = now + window - (timeOfDay % window)
    if (!settling && !(round.sent >= leastAttempts && now - round.from >= 0.9 * window)) return
    this.round = new Round(now)
    this.settling = false
    if (!settling) this.judge(round, now, timeOfDay, settings)
  }

  private judge(round: Round, now: number, timeOfDay: number, { factor, window }: ThrottleSettings): void {
    if (now >= this.retestAt) this.normalShare = 1
    const share = Math.max(0, 1 - round.refused / round.sent)
    const passed = round.admitted / (now - round.from)
    const margin = (factor - 1) * (2 * round.busy > round.refused ? busyMargin : 1)
    const change = (share * (1 + margin)) / this.normalShare
    const wanted = Math.max(allowance / window, passed * change + evening * Math.sqrt((passed * share) / window))
    this.heldShare = round.held / (round.held + round.admitted || 1)
    const throttling = this.rate < Number.POSITIVE_INFINITY
    this.cuts = throttling ? Math.min(1, this.cuts * change * forgiven) : 1
    if (share === 0) {
      this.allRefused = true
      this.cuts = 1
      this.rate = wanted
    } else if (!throttling) {
      this.settling = wanted <= worthwhile * passed
      this.shareUnthrottled = share
      if (this.settling) this.rate = wanted
    } else if (this.cuts < futile || share < leastGain * this.shareUnthrottled)
      this.giveUp(share, now, timeOfDay, window)
    else {
      this.rate = wanted
      if (change >= 1) this.failedExperiments = 0
      if (change >= 1 && round.held === 0) this.lift()
    }
  }

  /** Each experiment costs calls, so they grow rarer: from every 16 windows to every 512. */
  private giveUp(share: number, now: number, timeOfDay: number, window: number): void {
    const period = window * 2 ** Math.min(9, 4 + this.failedExperiments++)
    this.retestAt = now + 1.5 * period - ((timeOfDay + period / 2) % period)
    this.normalShare = Math.min(share, (share + this.shareUnthrottled) / 2)
    this.lift()
  }

  private lift(): void {
    this.rate = Number.POSITIVE_INFINITY
    this.allRefused = false
    this.heldShare = 0
  }
}

/** An attempt counts as accepted from when it is sent. Refusals come back sooner than answers, and would lead. */
class Round {
  readonly from: number
  held = 0
  admitted = 0
  /** Fewer than were admitted, while a guard further in holds calls back. */
  sent = 0
  refused = 0
  /** The refusals that were 503s. */
  busy = 0

  constructor(from: number) {
    this.from = from
  }
}
