import type { LimitReason } from "../events.ts"
import type { AdaptiveSettings } from "../options.ts"
import type { Sample } from "./Answers.ts"
import { Calm } from "./Calm.ts"
import { Limiting, nextBeat } from "./Limiting.ts"
import { Measuring } from "./Measuring.ts"
import { clamp, gain, inflation, type Mode, Model } from "./Model.ts"
import { type Point, Round } from "./Round.ts"

/** An attempt that holds a permit. */
export interface Flight {
  readonly since: number
  /** How long its kind of call takes, as a multiple of the kind that is sampled. */
  readonly size: number
  readonly round: Round | undefined
}

/** A success this many times quicker than the baseline is another kind of call. */
const quickness = 20
/** Differences below a millisecond are the platform's noise, not a queue. */
const leastLatency = 1
/** The shares of a round from which timeouts, and refusals, halve the limit. */
const cutAt = { timeouts: 0.5, overloads: 0.25 }

/**
 * Finds how many calls a dependency can work on at once. The bulkhead reports each attempt, and applies `limit`. This
 * gathers attempts into rounds and deals with failures; what latency means is for the present `Mode` to say.
 */
export class AdaptiveLimit extends Model {
  private mode: Mode = new Calm(this)
  private round: Round | undefined = undefined
  private idleSince = Number.NEGATIVE_INFINITY
  private comparableAt = 0
  private lastCutAt = Number.NEGATIVE_INFINITY

  /** Whether it suspects congestion, or has found it. */
  get wary(): boolean {
    return !(this.mode instanceof Calm)
  }

  /** An attempt has a permit, and `inFlight` includes it. Returns the round that follows it, if one does. */
  start(now: number, inFlight: number, backlog: boolean): Round | undefined {
    if (inFlight === 1 && now - this.idleSince > 10 * this.baseline) this.throughput.restart(now)
    if (!backlog) this.backlog = undefined
    // While a raised limit is filling up, attempts do not yet show what it does.
    if (backlog && inFlight < 0.9 * this.limit) return undefined
    this.round ??= new Round(now, this.roundLength(inFlight))
    if (backlog) this.round.limited = true
    if (this.round.full) return undefined
    this.round.enter(now, inFlight)
    return this.round
  }

  /** `inFlight` still includes the attempt. `strained` says whether this process is itself overloaded. */
  end({ since, size, round }: Flight, ending: Sample, now: number, inFlight: number, strained?: () => boolean): void {
    const latency = now - since
    const usual = size * this.baseline
    const sample = this.answers.judge(ending, since, now, usual)
    const quick = sample === "success" && latency * quickness < usual && this.baseline > leastLatency
    const answered = sample === "success" && !quick
    if (inFlight === 1) this.idleSince = now
    if (this.backlog) this.backlog.answers++
    if (sample === "timeout") this.timedOutAt = now
    if (answered || (sample === "error" && 2 * latency >= usual)) this.throughput.add(size, now, this.baseline)
    if (answered && size === 1 && this.baseline > 0) this.round?.dropStragglers(now, Math.max(usual, latency))
    // If every call is quick for long enough, and they are more than a trickle, that is the dependency's speed now.
    if (!quick) this.comparableAt = now
    else if (now - this.comparableAt > 10 * this.baseline && 4 * inFlight >= Math.max(8, this.limit)) this.relearn(now)
    if (round === undefined || round !== this.round) return

    if (!round.leave(since, answered || sample === "timeout" ? latency : undefined)) return
    if (sample === "timeout") round.timeouts++
    else if (sample === "overloaded") round.overloads++
    else if (quick) round.quick++
    if (!round.complete && !(this.mode instanceof Measuring && this.mode.hasSeenEnough(round, now))) return
    this.round = undefined
    if (strained?.()) this.cut(0.8 * Math.min(this.limit, round.concurrency), now, "EventLoopDelay")
    else this.conclude(round, now, inFlight)
  }

  /** A call found no free permit. */
  limited(now: number, outranksOthers: boolean): void {
    if (this.round) {
      this.round.limited = true
      this.round.ranked ||= outranksOthers
    }
    if (this.backlog?.limit !== this.limit) this.backlog = { since: now, limit: this.limit, answers: 0 }
    const next = this.mode.limited(this.round, now)
    if (next !== this.mode) this.round = undefined
    this.mode = next
  }

  /** The calls are of another kind now, so what was known of their latency no longer holds. */
  relearn(now: number): void {
    this.baseline = 0
    this.round = undefined
    // A dip that was sized for the old calls may leave the new ones no room to be measured in.
    if (this.mode instanceof Measuring) this.set(this.mode.limitBefore, "Measuring")
    if (this.wary) this.mode = new Limiting(this, now, now)
  }

  tune(settings: AdaptiveSettings): void {
    this.settings = settings
    const unused = this.baseline === 0 && !this.wary
    this.set(unused ? settings.initialLimit : this.limit, "Reloaded")
  }

  private conclude(round: Round, now: number, inFlight: number): void {
    const halved = Math.min(this.limit, round.concurrency) / 2
    const wanted = Math.max(gain * this.knee(now) + 1, halved)
    const needed = Math.min(this.limit, wanted)
    const point = { concurrency: round.concurrency, latency: Math.max(leastLatency, round.latency(now)) }
    if (round.shareOf(round.timeouts) >= cutAt.timeouts) {
      // A timeout is set well above the normal latency, so a baseline that is close to it was taken from a queue.
      if (point.latency < inflation.alarming * this.baseline) this.baseline = 0
      this.cut(needed, now, "Timeouts")
    } else if (round.shareOf(round.overloads) >= cutAt.overloads) {
      // Refusals can come back so quickly that many rounds end before the last cut has had any effect.
      if (now - this.lastCutAt >= (this.baseline || 1_000)) this.cut(round.limited ? wanted : needed, now, "Overloaded")
    } else if (round.ended === 0) return
    else if (this.baseline === 0) this.takeAsBaseline(round, point, now, inFlight)
    else this.mode = this.mode.conclude(round, point, now, inFlight)
  }

  private takeAsBaseline(round: Round, { concurrency, latency }: Point, now: number, inFlight: number): void {
    this.baseline = latency
    this.spread = round.spread
    // Taken at the limit, it may include a queue.
    if (round.ranAt(this.limit)) this.mode = new Measuring(this, concurrency / latency, "Doubt")
    else if (!this.wary) {
      const calm = new Calm(this, round.ended)
      this.mode = calm
      this.set(calm.roomyLimit(round, now, inFlight), "Demand")
    }
  }

  private cut(limit: number, now: number, reason: LimitReason): void {
    this.congested = true
    this.lastCutAt = now
    this.set(Math.floor(limit), reason)
    const planned = this.mode instanceof Limiting ? this.mode.measureAt : 0
    this.mode = new Limiting(this, Math.max(planned, nextBeat(this, now)), now)
  }

  /** About as many as are in flight, so that a round takes about as long as a call, and more if latencies vary much. */
  private roundLength(inFlight: number): number {
    const least = this.baseline === 0 ? 10 : clamp(40 * this.spread ** 2, 10, 30)
    const wanted = clamp(this.mode instanceof Measuring ? 2 * this.limit : inFlight, least, 100)
    return Math.min(wanted, 5 + 5 * this.limit)
  }
}
