import { KeyedState, type Rank } from "../../extend/Pattern.ts"
import type { ThrottleSettings } from "./options.ts"

/** A round is whole windows, and at least this many attempts: fewer would make its share of refusals mostly chance. */
const leastAttempts = 30
/** Attempts that are always allowed in a window. They keep a quiet client unthrottled, and probe for recovery. */
const allowance = 8
/** A quota is filled by sending just above it. Workers with no queue idle between arrivals, so a 503 widens the margin. */
const busyMargin = 2
/** Each client also adds this many standard deviations of its count, which evens out the shares of several. */
const evening = 0.35
/** Throttling starts only at every second window. Clients then start together, on shares that owe less to chance. */
const startEvery = 2
/** And only if it would send at most this share. */
const worthwhile = 0.75
/** Throttling ends once the share accepted is likelier to be unchanged than to have risen as hoped, or by this much. */
const mostRise = 0.18
/** The evidence is the logarithm of that likelihood. Its bound lets a change in the dependency be noticed. */
const mostEvidence = 8
/** The usual share accepted is a mean over this many rounds. */
const shareMemory = 3
/** With no refusal in this many attempts, or in more than a window's worth, the dependency has room again. */
const cleanRun = 16
/** This many 503s in a row, in the order of sending, are an outage. A quota's window often gives as many 429s. */
const outageRun = 50

/**
 * How fast one key may send. After each round, `rate = factor × accepted`. The first cut is an experiment: if load
 * causes the refusals, a larger share is then accepted. If not, that share is normal, and nothing is held back for it.
 */
export class SendRate extends KeyedState {
  /** Attempts per millisecond. */
  rate = Number.POSITIVE_INFINITY
  /** The share of calls that were held back in the last round. */
  heldShare = 0
  /** Once a tenant has been refused: how far each one's refusals lead its acceptances. Calls that name none are one. */
  refusedTenants: Map<string | undefined, number> | undefined = undefined
  private round = new Round(0)
  private judgeAt = 0
  private nextAt = 0
  /** Part of a window would misjudge a quota that is spent early in each, so such a round is not judged. */
  private partial = true
  private acceptedInARow = 0
  /** Since when nothing has been accepted. The first attempt that then is ends the throttling. */
  private allRefusedAt: number | undefined = undefined
  private batchFrom = 0
  private batchSent = 0
  private batchBusy = 0
  private usualShare = 1
  /** What the share accepted will be at this rate, if load causes the refusals. */
  private hopedShare = 1
  private evidence = 0
  private normalShare = 1
  private failedExperiments = 0
  private retestAt = 0

  keepUntil(): number {
    return 0
  }

  /** Whether a call may go now. Each priority may run further ahead of the pace than the one below, and so goes first. */
  admits(rank: Rank, now: number, window: number): boolean {
    if (this.rate === Number.POSITIVE_INFINITY) return true
    const lead = this.allRefusedAt !== undefined ? 0 : (3 - rank) * Math.max(window / 10, 2 / this.rate)
    if (now >= this.nextAt - lead) return true
    this.round.held++
    return false
  }

  admitted(now: number, window: number): void {
    // What goes unused is kept for a window, or calls that come in bursts would get far less than the rate.
    const from = this.rate === Number.POSITIVE_INFINITY ? now : Math.max(this.nextAt, now - window)
    this.nextAt = Math.min(now + window + 8 / this.rate, from + 1 / this.rate)
    this.round.admitted++
  }

  sent(now: number, window: number): void {
    this.round.sent++
    if (this.batchSent++ < outageRun) return
    if (this.batchBusy >= outageRun) this.refusingAll(now, window)
    this.batchFrom = now
    this.batchSent = 1
    this.batchBusy = 0
  }

  accepted(sentAt: number, window: number): void {
    this.round.accepted++
    if (this.allRefusedAt !== undefined && sentAt < this.allRefusedAt) return
    const run = Math.max(cleanRun, 1.3 * this.rate * window)
    if (this.allRefusedAt === undefined && ++this.acceptedInARow <= run) return
    this.restart()
  }

  refused(busy: boolean, sentAt: number): void {
    this.acceptedInARow = 0
    this.round.refused++
    if (busy) this.round.busy++
    if (busy && sentAt >= this.batchFrom) this.batchBusy++
  }

  /** Rounds end at whole windows of the time of day, so that the clients of one dependency experiment together. */
  advance(now: number, clock: { currentTimeMillisUnsafe(): number }, settings: ThrottleSettings): void {
    const { window } = settings
    // After a window with no call, nothing that was counted says how the dependency is now.
    if (now - this.lastUsed > window) this.restart()
    this.lastUsed = now
    if (now < this.judgeAt) return
    const { round, partial } = this
    const timeOfDay = clock.currentTimeMillisUnsafe()
    const first = this.judgeAt === 0
    this.judgeAt = now + window - (timeOfDay % window)
    const waiting = this.rate === Number.POSITIVE_INFINITY && Math.floor(timeOfDay / window) % startEvery !== 0
    if (first || (!partial && (waiting || round.sent < leastAttempts))) return
    this.round = new Round(now)
    this.partial = false
    // More were sent than admitted if a guard further in has been emptying its queue.
    if (!partial && round.sent < 1.2 * round.admitted + 2) this.judge(round, now, timeOfDay, settings)
  }

  private judge(round: Round, now: number, timeOfDay: number, { factor, window }: ThrottleSettings): void {
    if (now >= this.retestAt) this.normalShare = 1
    const share = 1 - round.refused / Math.max(round.sent, round.refused + round.accepted)
    const passed = round.admitted / (now - round.from)
    const margin = (factor - 1) * (2 * round.busy > round.refused ? busyMargin : 1)
    const change = (share * (1 + margin)) / this.normalShare
    const ratio = change + evening * Math.sqrt(share / (passed * window || 1))
    const wanted = Math.max(allowance / window, passed * ratio)
    this.heldShare = round.held / (round.held + round.admitted || 1)
    if (share === 0) this.refusingAll(now, window)
    else if (this.rate === Number.POSITIVE_INFINITY) {
      // A round that is poor by chance would make the next, throttled, look like a gain. So its share is taken as high as
      // chance allows, unless the round before bears it out.
      const error = Math.sqrt((share * (1 - share)) / round.sent)
      const likelyShare = Math.min(share + error, Math.max(share, this.usualShare))
      const cut = wanted * likelyShare <= worthwhile * passed * share
      this.usualShare = cut ? likelyShare : share
      this.evidence = 0
      if (cut) this.rate = wanted
      this.partial = cut
    } else if (!this.isHelping(round.sent, share)) this.giveUp(now, timeOfDay, window)
    else if (change >= 1 && round.held === 0) this.lift()
    else this.rate = wanted
    this.hopedShare = (share * passed) / wanted
  }

  private isHelping(attempts: number, share: number): boolean {
    const { usualShare: usual } = this
    const hoped = Math.min(this.hopedShare, usual + mostRise, 0.95)
    const each = hoped > usual ? share * Math.log(hoped / usual) + (1 - share) * Math.log((1 - hoped) / (1 - usual)) : 0
    this.evidence = Math.min(mostEvidence, this.evidence + attempts * each)
    this.usualShare += (share - usual) / shareMemory
    if (this.evidence === mostEvidence) this.failedExperiments = 0
    return this.evidence >= 0
  }

  /** Each experiment costs calls, so they grow rarer: from every 32 windows to every 512. */
  private giveUp(now: number, timeOfDay: number, window: number): void {
    const period = window * 2 ** Math.min(9, 5 + this.failedExperiments++)
    this.retestAt = now + 1.5 * period - ((timeOfDay + period / 2) % period)
    this.normalShare = this.usualShare
    this.lift()
  }

  private refusingAll(now: number, window: number): void {
    this.allRefusedAt ??= now
    this.rate = allowance / window
  }

  private restart(): void {
    this.lift()
    this.partial = true
    this.batchSent = this.batchBusy = 0
  }

  private lift(): void {
    this.rate = Number.POSITIVE_INFINITY
    this.allRefusedAt = undefined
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
  accepted = 0
  refused = 0
  /** The refusals that were 503s. */
  busy = 0

  constructor(from: number) {
    this.from = from
  }
}
