// Learns a rate from refusals alone, much as TCP's CUBIC learns a window from losses.
//
// A cycle runs from the end of one burst of refusals to the end of the next. The rate that was refused is too high, and
// the cycle's average is known to be allowed, so the next cycle starts between them. It then follows
//
//     ln(rate) = ln(refusedRate) + growth × (x − 1)³
//
// where x is the calls accepted since, over `callsPerCost` times the calls that the refusals cost. So the rate lingers
// just below what was refused, for longer if refusals are dear, and then climbs ever faster in case the quota has grown.

/** Refusals should cost about one call in this many. */
const callsPerCost = 30
/** A cycle starts at no more than the first of these shares of the refused rate, and no less than the second. */
const restart = { most: 0.93, least: 0.05 }
/** One call a minute. A slower pace would take too long to learn anything. */
const leastRate = 1 / 60_000
/** Past the refused rate, it has doubled by x = 2. */
const growthBeyond = Math.LN2
/**
 * The time that refusals are taken to have cost. The least keeps a fast process from probing so often that it starves
 * slower ones. A pause beyond the most is the wait for a long window, and little of it is lost.
 */
const lostMillis = { least: 500, most: 1_500 }
/** While refusals that name no wait go on, calls are spaced by this share of how long they have, up to this long. */
const probing = { share: 0.2, maxMillis: 5_000 }
/** A quota that shrinks lowers the average once or twice. One that `falls` at every review, to this share, never settles. */
const review = { cycles: 8, falls: 3, share: 0.9 }
/** Refusals that come whatever the rate are excused up to this multiple of their share, and this many together. */
const stray = { margin: 2, burst: 5, maxShare: 0.25 }

/** A point in the series of calls: when it was, and how many calls had been accepted and refused by then. */
interface Mark {
  readonly at: number
  readonly accepted: number
  readonly refused: number
}

/** Per millisecond, as all rates here are. */
const averageBetween = (start: Mark, end: Mark): number =>
  Math.max(0, end.accepted - start.accepted) / Math.max(1, end.at - start.at)

/** A burst of refusals. */
interface Episode {
  readonly refusedRate: number
  readonly cycleStart: Mark
  readonly startedAt: number
  /** How many calls had been sent when it began. Those know nothing of the lower rate. */
  readonly sentBefore: number
  refusals: number
  end: Mark
  /** Whether a call has been accepted since, or a wait was named, so that the next refusal starts a new episode. */
  over: boolean
}

export interface Sent {
  /** Counts from 1. */
  readonly number: number
  readonly at: number
}

export class Pace {
  /** The least time between two calls. */
  interval = 0
  private sent = 0
  private refused = 0
  private lastRefused = 0
  private firstSentAt = 0
  private episode: Episode | undefined = undefined
  private startRate = Number.POSITIVE_INFINITY
  private rate = Number.POSITIVE_INFINITY
  private cost = 1
  /** The formula's x. */
  private progress = 0
  private cycles = 0
  private lastReview: Mark | undefined = undefined
  /** The latest reviews, each with a lower average than the one before. */
  private falling: Array<{ readonly average: number; readonly refusedShare: number }> = []
  /** Each call earns this much of `excuses`, and a refusal that spends a whole one leaves the rate alone. */
  private strayShare = 0
  private excuses = 0

  send(now: number): Sent {
    if (this.sent === 0) this.firstSentAt = now
    this.excuses = Math.min(stray.burst, this.excuses + stray.margin * this.strayShare)
    return { number: ++this.sent, at: now }
  }

  /** Only a call that the pace `delayed` shows that a higher one is wanted. */
  accept(call: Sent, delayed: boolean): void {
    const { episode } = this
    if (episode === undefined || call.number <= episode.sentBefore) return
    episode.over = true
    if (delayed) this.progress += 1 / (callsPerCost * this.cost)
    const growth = this.progress < 1 ? Math.log(episode.refusedRate / this.startRate) : growthBeyond
    this.rate = episode.refusedRate * Math.exp(growth * (this.progress - 1) ** 3)
    this.interval = 1 / this.rate
  }

  /** `offered` bounds the rate at which calls were really going out. */
  refuse(call: Sent, wait: number | undefined, offered: number, now: number): void {
    const refused = ++this.refused
    this.lastRefused = Math.max(this.lastRefused, call.number)
    if (this.excuses >= 1) {
      this.excuses--
      return
    }
    const mark = { at: now + (wait ?? 0), accepted: this.lastRefused - refused, refused }
    const episode = this.episodeOf(call, mark, offered, now)
    const { refusedRate, cycleStart, startedAt } = episode
    episode.refusals++
    episode.over ||= wait !== undefined
    episode.end = { ...mark, at: Math.max(episode.end.at, mark.at) }

    const share = Math.sqrt(averageBetween(cycleStart, episode.end) / refusedRate)
    this.rate = this.startRate = refusedRate * Math.min(restart.most, Math.max(restart.least, share))
    const lost = Math.min(lostMillis.most, Math.max(lostMillis.least, episode.end.at - startedAt))
    this.cost = episode.refusals + this.rate * lost
    this.progress = 0
    const spacing = episode.over ? 0 : Math.min(probing.share * (now - startedAt), probing.maxMillis)
    this.interval = Math.max(1 / this.rate, spacing)
  }

  private episodeOf(call: Sent, mark: Mark, offered: number, now: number): Episode {
    const last = this.episode
    // With nothing accepted since, the dependency is still closed, which says nothing more of its rate.
    if (last && !(last.over && call.number > last.sentBefore && mark.accepted > last.end.accepted)) return last
    const rate = Math.max(leastRate, Math.min(this.rate, offered))
    this.episode = {
      refusedRate: last && this.cycles++ % review.cycles === 0 ? this.review(last.end, rate) : rate,
      cycleStart: last?.end ?? { at: this.firstSentAt, accepted: 0, refused: 0 },
      startedAt: now,
      sentBefore: this.sent,
      refusals: 0,
      end: mark,
      over: false
    }
    return this.episode
  }

  /**
   * If slowing down has not ended the refusals, they are not about our rate, and heeding them all would bring it to
   * nothing. Returns the rate to go on from.
   */
  private review(to: Mark, refusedRate: number): number {
    const from = this.lastReview ?? to
    const average = averageBetween(from, to)
    const refused = to.refused - from.refused
    const refusedShare = refused / Math.max(1, refused + to.accepted - from.accepted)
    const fell = average < (this.falling.at(-1)?.average ?? 0) * review.share
    this.falling = [...(fell ? this.falling : []), { average, refusedShare }]
    this.lastReview = to
    this.strayShare *= review.share
    if (this.falling.length <= review.falls) return refusedRate
    const reviews = this.falling.splice(0)
    this.strayShare = Math.min(stray.maxShare, ...reviews.map(({ refusedShare }) => refusedShare))
    return Math.max(refusedRate, ...reviews.map(({ average }) => average))
  }
}
