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
const restart = { most: 0.93, least: 0.25 }
/** Past the refused rate, it has doubled by x = 2. */
const growthBeyond = Math.LN2
/** A long pause is the wait for a long window, and little of it is lost time. */
const maxLostMillis = 1_500
/** While refusals that name no wait go on, calls are spaced by this share of how long they have, up to this long. */
const probing = { share: 0.2, maxMillis: 5_000 }

/** A point in the series of calls: when it was, and how many calls had been accepted by then. */
interface Mark {
  readonly at: number
  readonly accepted: number
}

/** A burst of refusals. */
interface Episode {
  /** Per millisecond, as all rates here are. */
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
  private progress = 0

  send(now: number): Sent {
    if (this.sent === 0) this.firstSentAt = now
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
    this.refused++
    this.lastRefused = Math.max(this.lastRefused, call.number)
    const accepted = this.lastRefused - this.refused
    const episode = this.episodeOf(call, accepted, offered, now)
    const { refusedRate, cycleStart, startedAt } = episode
    episode.refusals++
    episode.over ||= wait !== undefined
    episode.end = { at: Math.max(episode.end.at, now + (wait ?? 0)), accepted }

    const average = Math.max(0, accepted - cycleStart.accepted) / Math.max(1, episode.end.at - cycleStart.at)
    const share = Math.min(restart.most, Math.max(restart.least, Math.sqrt(average / refusedRate)))
    this.rate = this.startRate = refusedRate * share
    this.cost = episode.refusals + this.rate * Math.min(episode.end.at - startedAt, maxLostMillis)
    this.progress = 0
    const spacing = episode.over ? 0 : Math.min(probing.share * (now - startedAt), probing.maxMillis)
    this.interval = Math.max(1 / this.rate, spacing)
  }

  private episodeOf(call: Sent, accepted: number, offered: number, now: number): Episode {
    const last = this.episode
    // With nothing accepted since, the dependency is still closed, which says nothing more of its rate.
    if (last && !(last.over && call.number > last.sentBefore && accepted > last.end.accepted)) return last
    this.episode = {
      refusedRate: Math.min(this.rate, offered),
      cycleStart: last?.end ?? { at: this.firstSentAt, accepted: 0 },
      startedAt: now,
      sentBefore: this.sent,
      refusals: 0,
      end: { at: now, accepted },
      over: false
    }
    return this.episode
  }
}
