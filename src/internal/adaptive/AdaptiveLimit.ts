import type { LimitReason } from "../../Events.ts"
import type { AdaptiveSettings } from "../options/settings.ts"
import { Round } from "./Round.ts"
import {
  alarming,
  type Calm,
  clamp,
  dip,
  findingOf,
  gain,
  type Limiting,
  leastLatency,
  type Measuring,
  maxMeasurements,
  normal,
  quickness,
  raised,
  rest,
  roseInStep,
  settlingSamples,
  tolerance
} from "./rules.ts"
import { Throughput } from "./Throughput.ts"

export type Sample = "success" | "error" | "timeout" | "overloaded" | "cancelled"

/** An attempt that holds a permit. */
export interface Flight {
  readonly since: number
  /** How long its kind of call takes, as a multiple of the kind that is sampled. */
  readonly size: number
  readonly round: Round | undefined
}

/** Finds how many calls a dependency can work on at once. The bulkhead reports each attempt, and applies `limit`. */
export class AdaptiveLimit {
  settings: AdaptiveSettings
  limit: number
  /** Why `limit` last changed. */
  reason: LimitReason = "Demand"
  /** 0 until it is known. */
  baseline = 0
  /** Whether there is evidence of congestion, and not merely a lack of permits. */
  congested = false
  /** The time of day, less the monotonic time. */
  clockOffset = 0
  private mode: Calm | Limiting | Measuring = { _tag: "Calm" }
  private round: Round | undefined = undefined
  private readonly throughput = new Throughput()
  /** How much latencies vary with no queue. The more they do, the more evidence each decision needs. */
  private spread = 0.5
  private idleSince = Number.NEGATIVE_INFINITY
  private comparableAt = 0
  private cutAt = Number.NEGATIVE_INFINITY
  /** The latency of calm rounds, smoothed, and how many attempts they have had. */
  private usual = 0
  private calmSamples = 0

  constructor(settings: AdaptiveSettings) {
    this.settings = settings
    this.limit = settings.initialLimit
  }

  /** Whether it suspects congestion, or has found it. */
  get wary(): boolean {
    return this.mode._tag !== "Calm"
  }

  /** An attempt has a permit, and `inFlight` includes it. Returns the round that follows it, if one does. */
  start(now: number, inFlight: number, backlog: boolean): Round | undefined {
    if (inFlight === 1 && now - this.idleSince > 10 * this.baseline) this.throughput.restart(now)
    // While a raised limit is filling up, attempts do not yet show what it does.
    if (backlog && inFlight < 0.9 * this.limit) return undefined
    this.round ??= new Round(now, this.roundLength(inFlight))
    if (backlog) this.round.limited = true
    if (this.round.full) return undefined
    this.round.enter(now, inFlight)
    return this.round
  }

  /** `inFlight` still includes the attempt. `strained` says whether this process is itself overloaded. */
  end({ since, size, round }: Flight, sample: Sample, now: number, inFlight: number, strained?: () => boolean): void {
    const latency = now - since
    const quick = sample === "success" && latency * quickness < size * this.baseline && this.baseline > leastLatency
    const answered = sample === "success" && !quick
    if (inFlight === 1) this.idleSince = now
    if (answered || (sample === "error" && 2 * latency >= size * this.baseline))
      this.throughput.add(size, now, this.baseline)
    // If every call is quick for long enough, that is the dependency's speed now.
    if (!quick) this.comparableAt = now
    else if (now - this.comparableAt > 10 * this.baseline) this.relearn(now)
    if (round === undefined || round !== this.round) return

    round.leave(since, answered || sample === "timeout" ? latency : undefined)
    if (sample === "timeout") round.timeouts++
    else if (sample === "overloaded") round.overloads++
    else if (quick) round.quick++
    if (!round.complete && !this.isPlainlySlower(round, now)) return
    this.round = undefined
    if (strained?.()) this.cut(0.8 * Math.min(this.limit, round.concurrency), now, "EventLoopDelay")
    else this.conclude(round, now, inFlight)
  }

  /** A call found no free permit. */
  limited(now: number): void {
    const { round, baseline, mode } = this
    if (mode._tag === "Limiting") mode.limitedAt = now
    if (mode._tag === "Limiting" && mode.rate !== undefined && now >= mode.measureAt)
      this.measure(mode.rate, this.limit < 0.6 * mode.measuredLimit ? "Doubt" : "Routine")
    if (round === undefined || round !== this.round) return
    round.limited = true
    if (mode._tag === "Measuring" || baseline === 0 || round.samples < Math.min(5, this.limit)) return
    const bearable =
      (mode._tag === "Calm" ? this.tolerated : alarming) * (1 + (2 * this.spread) / Math.sqrt(round.samples))
    if (round.latency(now) > bearable * baseline) this.suspect(round, now)
  }

  /** The calls are of another kind now, so what was known of their latency no longer holds. */
  relearn(now: number): void {
    this.baseline = 0
    this.round = undefined
    if (this.wary) this.limitUntil(now, now)
  }

  tune(settings: AdaptiveSettings): void {
    this.settings = settings
    const unused = this.baseline === 0 && this.mode._tag === "Calm"
    this.set(unused ? settings.initialLimit : this.limit, "Reloaded")
  }

  /** If the dependency is slower and not congested, the dip is far too deep, and its round would take very long. */
  private isPlainlySlower(round: Round, now: number): boolean {
    const { mode } = this
    const first = mode._tag === "Measuring" && mode.measurements === 0
    return first && round.ended >= Math.max(3, this.limit) && round.latency(now) > alarming * this.baseline
  }

  private conclude(round: Round, now: number, inFlight: number): void {
    const halved = Math.min(this.limit, round.concurrency) / 2
    const needed = Math.min(this.limit, Math.max(gain * this.knee(now) + 1, halved))
    const latency = Math.max(leastLatency, round.latency(now))
    const { mode } = this
    if (round.shareOf(round.timeouts) >= 0.5) this.cut(needed, now, "Timeouts")
    else if (round.shareOf(round.overloads) >= 0.25) {
      // Refusals can come back so quickly that many rounds end before the last cut has had any effect.
      if (now - this.cutAt >= (this.baseline || 1_000)) this.cut(needed, now, "Overloaded")
    } else if (this.baseline === 0) {
      this.baseline = this.usual = latency
      this.calmSamples = round.ended
      this.spread = round.spread
      // Taken at the limit, it may include a queue.
      if (round.limited && round.concurrency > 0.8 * this.limit) this.measure(round.concurrency / latency, "Doubt")
      else if (mode._tag === "Calm") this.set(this.roomy(now, inFlight), "Demand")
    } else if (mode._tag === "Calm") this.follow(mode, round, latency, now, inFlight)
    else if (mode._tag === "Limiting") this.steer(mode, round, latency, now)
    else this.learn(mode, round, latency, now)
  }

  /** Calm: stay well above what is in use. */
  private follow(mode: Calm, round: Round, latency: number, now: number, inFlight: number): void {
    const { concurrency, noise } = round
    const inflated = latency > raised * this.baseline
    if (!inflated) mode.lightest = undefined
    else if (mode.lightest === undefined || concurrency < mode.lightest.concurrency)
      mode.lightest = { concurrency, latency }
    else if (
      concurrency > 1.5 * mode.lightest.concurrency &&
      !roseInStep(mode.lightest, { concurrency, latency: latency * (1 + noise) })
    ) {
      // Latency that does not grow with concurrency is no queue. Without such proof, a baseline would follow a queue up.
      this.baseline = this.usual = latency
    }

    const { atLimit } = mode
    mode.atLimit = round.limited && concurrency > 0.8 * this.limit ? { concurrency, latency } : undefined
    if (round.limited) {
      const grewWithLimit =
        atLimit &&
        concurrency > 1.5 * atLimit.concurrency &&
        latency / atLimit.latency > (0.8 * concurrency) / atLimit.concurrency + noise
      if (grewWithLimit) this.congested = true
      if (grewWithLimit || latency > this.tolerated * (1 + 2 * noise) * this.baseline) this.suspect(round, now)
      else this.set(Math.max(this.limit, 2 * concurrency), "Demand")
    } else if (!inflated) {
      this.calmSamples += round.ended
      const weight = Math.max(1 / 8, round.ended / this.calmSamples)
      this.usual += weight * (latency - this.usual)
      this.spread += weight * (round.spread - this.spread)
      this.baseline = this.calmSamples < settlingSamples ? this.usual : Math.min(this.baseline, this.usual)
      const roomy = this.roomy(now, inFlight)
      if (roomy > 1.1 * this.limit) this.set(roomy, "Demand")
      else if (roomy < 0.8 * this.limit) this.set(Math.max(roomy, 0.7 * this.limit), "Demand")
    }
  }

  /** Limiting: hold the inflation at `gain`. */
  private steer(mode: Limiting, round: Round, latency: number, now: number): void {
    const inflation = latency / this.baseline
    if (!round.limited && inflation < raised) {
      if (now - mode.limitedAt < 20 * this.baseline) return
      this.mode = { _tag: "Calm" }
      this.congested = false
      this.usual = this.baseline
      return
    }
    mode.normalRounds = inflation <= normal ? mode.normalRounds + 1 : 0
    const target = round.concurrency * (mode.normalRounds > 1 ? 2 : gain / Math.max(1, inflation)) + 1
    mode.rate = round.concurrency / latency
    if (target < 0.3 * mode.measuredLimit) this.measure(mode.rate, "Doubt")
    else if (target > this.limit) this.set(target, "Demand")
    else if (inflation > gain) this.set(Math.sqrt(target * this.limit), "Latency")
  }

  private learn(mode: Measuring, round: Round, latency: number, now: number): void {
    const { baseline } = this
    const point = { concurrency: round.concurrency, latency }
    const finding = findingOf(
      mode,
      point,
      baseline,
      round.limited,
      Math.max(round.noise, this.spread / Math.sqrt(round.ended))
    )
    const undecided = finding === "PerhapsSlower" || finding === "StillQueued"
    this.spread += (round.spread - this.spread) / 4
    if (finding === "Unchanged") this.baseline += (latency - baseline) / 3
    else if (finding === "Changed") this.baseline = Math.max(latency, (latency + (mode.last?.latency ?? 0)) / 2)
    else if (finding === "Inconclusive") this.baseline *= normal
    else if (finding === "StillQueued") {
      this.congested = true
      this.baseline = clamp(latency, baseline * (mode.last || mode.cause !== "Routine" ? 0.5 : dip), baseline)
      if (latency > baseline) mode.rate = Math.min(mode.rate, point.concurrency / latency)
    } else if (finding === "PerhapsSlower" && latency > alarming * baseline) {
      // A dependency that has just slowed down answers nothing for a while, which leaves no throughput to go by.
      mode.rate = Math.max(mode.rate, mode.limitBefore / Math.max(latency, tolerance * baseline))
    }
    mode.last = point
    if (undecided && ++mode.measurements < maxMeasurements) {
      this.set(dip * mode.rate * (finding === "PerhapsSlower" ? latency : this.baseline), "Measuring")
      return
    }
    this.congested = (this.congested || mode.cause === "Latency") && this.baseline < raised * baseline
    this.set(gain * mode.rate * this.baseline + 1, "Measured")
    this.limitUntil(this.onTheBeat(now, rest.measurements * Math.min(now - round.startedAt, 10 * this.baseline)), now)
  }

  /** Both estimates of the throughput are too high while a dependency slows down, so the lower is the better. */
  private suspect(round: Round, now: number): void {
    this.measure(Math.min(this.throughput.rate(now, this.baseline), round.concurrency / round.latency(now)), "Latency")
  }

  private measure(rate: number, cause: Measuring["cause"]): void {
    this.mode = { _tag: "Measuring", cause, limitBefore: this.limit, rate, measurements: 0 }
    this.round = undefined
    this.set(
      Math.min(this.limit, dip * rate * this.baseline + this.spread / 2),
      cause === "Latency" ? cause : "Measuring"
    )
  }

  private cut(limit: number, now: number, reason: LimitReason): void {
    this.congested = true
    this.cutAt = now
    this.set(Math.floor(limit), reason)
    this.limitUntil(Math.max(this.mode._tag === "Limiting" ? this.mode.measureAt : 0, this.onTheBeat(now, 0)), now)
  }

  /**
   * About `wait` from now, at a time of day that is a multiple of a power of two. Clients that share a dependency then
   * dip together, with no word between them, and its queue really does empty.
   */
  private onTheBeat(now: number, wait: number): number {
    const beat = 2 ** Math.round(Math.log2(Math.max(1, wait, rest.baselines * this.baseline)))
    return Math.ceil((now + this.clockOffset + beat / 4) / beat) * beat - this.clockOffset
  }

  private limitUntil(measureAt: number, now: number): void {
    this.mode = {
      _tag: "Limiting",
      measuredLimit: this.limit,
      measureAt,
      limitedAt: now,
      normalRounds: this.congested ? 0 : 1
    }
  }

  /**
   * If calls can wait out the first round of a slowdown, less room will do, and a hang then gets fewer calls. Small
   * pools vary most, and all the more with their latencies, so they get a few to spare.
   */
  private roomy(now: number, inFlight: number): number {
    const headroom = this.settings.patience > tolerance * this.baseline ? 2 : tolerance
    return Math.max(headroom * this.knee(now), 1.5 * inFlight) + 6 + 20 * this.spread ** 2
  }

  /** About as many as are in flight, so that a round takes about as long as a call. */
  private roundLength(inFlight: number): number {
    const least = this.baseline === 0 ? 10 : clamp(40 * this.spread ** 2, 10, 30)
    const wanted = clamp(this.mode._tag === "Measuring" ? 2 * this.limit : inFlight, least, 100)
    return Math.min(wanted, 5 + 5 * this.limit)
  }

  /** A baseline leaves out the slowest calls, and so is the further below the mean the more latencies vary. */
  private get tolerated(): number {
    return tolerance * (1 + this.spread ** 2 / 2)
  }

  private knee(now: number): number {
    return this.baseline > 0 ? this.throughput.rate(now, this.baseline) * this.baseline : 0
  }

  private set(limit: number, reason: LimitReason): void {
    this.limit = clamp(Math.round(limit), this.settings.minLimit, this.settings.maxLimit)
    this.reason = reason
  }
}
