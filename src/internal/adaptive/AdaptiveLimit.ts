// Finds how many calls a dependency can work on at once. docs/overload.md explains the method; here are its terms:
// - the baseline is the latency with no queue at the dependency;
// - the knee is throughput × baseline: by Little's law, the concurrency beyond which calls only queue.
import type { LimitReason } from "../../Events.ts"
import type { AdaptiveSettings } from "../options/settings.ts"
import { Round } from "./Round.ts"
import { Throughput } from "./Throughput.ts"

export type Sample = "success" | "error" | "timeout" | "overloaded" | "cancelled"

/** With no sign of congestion, the limit leaves room for the dependency to become this many times slower. */
const headroom = 5
const spareWhenCalm = 20
/** Under congestion the limit is this multiple of the knee: enough of a queue to keep every worker busy. */
const gain = 1.4
/** A measurement runs at this multiple of the knee, where nothing should queue. */
const dip = 0.7
/** Latency as a multiple of the baseline: normal, clearly raised, and too high to wait for the end of a round. */
const normal = 1.15
const raised = 2
const alarming = 3
/** A success this many times quicker than the baseline is another kind of call. */
const quickness = 20
/** Sub-millisecond differences are the platform's noise, not a queue. */
const leastBaseline = 1
const maxMeasurements = 4
const [leastRest, mostRest] = [10, 40]

type Mode =
  | { readonly _tag: "Calm" }
  | { readonly _tag: "Limiting"; readonly measuredLimit: number; readonly measureAt: number; limitedAt: number }
  | {
      readonly _tag: "Measuring"
      readonly since: number
      /** The throughput before the dip. */
      readonly rate: number
      /** A latency which, if the dip does not lower it, shows that the dependency is slower and not congested. */
      suspect: number
      measurements: number
    }

const clamp = (value: number, low: number, high: number): number => Math.min(high, Math.max(low, value))

/** Plain logic: the bulkhead reports each attempt, and applies `limit`. */
export class AdaptiveLimit {
  settings: AdaptiveSettings
  limit: number
  /** Why `limit` last changed. */
  reason: LimitReason = "Demand"
  baseline: number | undefined = undefined
  /** Whether there is evidence of congestion, and not merely a lack of permits. */
  congested = false
  private mode: Mode = { _tag: "Calm" }
  private round: Round | undefined = undefined
  private readonly throughput = new Throughput()
  private idleSince = Number.NEGATIVE_INFINITY
  private comparableAt = 0
  private cutAt = Number.NEGATIVE_INFINITY
  /** How long to go between measurements, as a multiple of the time that one takes. */
  private rest = leastRest

  constructor(settings: AdaptiveSettings) {
    this.settings = settings
    this.limit = settings.initialLimit
  }

  /** An attempt has a permit. `inFlight` includes it. Returns the round that follows it, if one does. */
  start(now: number, inFlight: number, backlog: boolean): Round | undefined {
    if (inFlight === 1 && now - this.idleSince > 10 * (this.baseline ?? 0)) this.throughput.restart(now)
    // While a raised limit is filling up, attempts do not yet show what it does.
    if (backlog && inFlight < 0.9 * this.limit) return undefined
    this.round ??= new Round(now, this.roundSize(inFlight))
    if (backlog) this.round.limited = true
    if (this.round.full) return undefined
    this.round.enter(now, inFlight)
    return this.round
  }

  /** `inFlight` still includes the attempt. `strained` says that this process itself is overloaded. */
  end(
    round: Round | undefined,
    startedAt: number,
    sample: Sample,
    now: number,
    inFlight: number,
    strained: boolean
  ): void {
    const latency = now - startedAt
    const { baseline = 0 } = this
    const quick = latency * quickness < baseline
    if (inFlight === 1) this.idleSince = now
    if (sample === "success" ? !quick : sample === "error" && latency * 2 >= baseline)
      this.throughput.add(now, baseline)
    if (sample === "success" && quick && now - this.comparableAt > 10 * baseline) this.baseline = undefined
    if (sample !== "success" || !quick) this.comparableAt = now
    if (round === undefined || round !== this.round) return

    round.leave(startedAt, sample === "timeout" || (sample === "success" && !quick) ? latency : undefined)
    if (sample === "timeout") round.timeouts++
    else if (sample === "overloaded") round.overloads++
    else if (sample === "success" && quick) round.quick++
    if (round.complete) this.conclude(round, now, inFlight, strained)
  }

  /** A call found no free permit. */
  limited(now: number): void {
    const { round, baseline, mode } = this
    if (mode._tag === "Limiting") mode.limitedAt = now
    if (round === undefined) return
    round.limited = true
    if (mode._tag === "Measuring" || baseline === undefined || round.samples < 5) return
    if (round.latency(now) > alarming * baseline) this.measure(now, this.rateDuring(round, now), Number.NaN, "Latency")
  }

  tune(settings: AdaptiveSettings): void {
    this.settings = settings
    this.set(this.limit, "Reloaded")
  }

  private conclude(round: Round, now: number, inFlight: number, strained: boolean): void {
    this.round = undefined
    if (strained) {
      this.cut(0.8 * Math.min(this.limit, round.concurrency), now, "EventLoopDelay")
      return
    }
    const timedOut = round.shareOf(round.timeouts) >= 0.5
    if (timedOut || round.shareOf(round.overloads) >= 0.25) {
      if (!timedOut && now - this.cutAt < (this.baseline ?? 1_000)) return
      const served = gain * this.knee(now) + 1
      const halved = Math.min(this.limit, round.concurrency) / 2
      if (this.baseline === undefined && !timedOut && round.samples > 0)
        this.baseline = Math.max(leastBaseline, round.latency(now))
      this.cut(Math.min(this.limit, Math.max(served, halved)), now, timedOut ? "Timeouts" : "Overloaded")
      return
    }
    const latency = Math.max(leastBaseline, round.latency(now))
    const first = this.baseline === undefined
    this.baseline ??= latency
    const { mode } = this
    if (mode._tag === "Measuring") this.learn(mode, round, latency, this.baseline, now)
    else if (mode._tag === "Limiting") this.steer(mode, round, latency / this.baseline, now)
    else this.follow(round, latency, this.baseline, now, inFlight, first)
  }

  /** Calm: stay well above what is in use. */
  private follow(round: Round, latency: number, baseline: number, now: number, inFlight: number, first: boolean): void {
    if (latency > raised * baseline) {
      if (round.limited) this.measure(now, this.rateDuring(round, now), latency, "Latency")
      return
    }
    // The baseline sinks by itself, slowly. It rises only by measurement, or it would follow a growing queue upwards.
    if (latency < baseline * (1 - 2 * round.noise)) this.baseline = baseline + (latency - baseline) / 4
    const roomy = Math.max(headroom * this.knee(now), 2 * inFlight) + spareWhenCalm
    if (roomy > 1.1 * this.limit || (round.limited && roomy > this.limit)) this.set(1.1 * roomy, "Demand")
    else if (roomy < 0.7 * this.limit) this.set(first ? roomy : Math.max(roomy, 0.7 * this.limit), "Demand")
  }

  /** Limiting: hold the latency at `gain` times the baseline. */
  private steer(mode: Mode & { _tag: "Limiting" }, round: Round, inflation: number, now: number): void {
    const baseline = this.baseline as number
    if (!round.limited && inflation < raised) {
      if (now - mode.limitedAt < 20 * baseline) return
      this.mode = { _tag: "Calm" }
      this.congested = false
      return
    }
    const target = inflation <= normal ? 2 * round.concurrency : (gain * round.concurrency) / inflation + 1
    if (now >= mode.measureAt || target < mode.measuredLimit / 2) {
      this.measure(now, round.concurrency / (inflation * baseline), Number.NaN, "Measuring")
      return
    }
    if (target > this.limit) this.set(target, "Demand")
    else if (inflation > gain) this.set(Math.sqrt(target * this.limit), "Latency")
  }

  private measure(now: number, rate: number, suspect: number, reason: LimitReason): void {
    this.mode = { _tag: "Measuring", since: now, rate, suspect, measurements: 0 }
    this.round = undefined
    this.set(Math.min(this.limit, dip * rate * (this.baseline as number)), reason)
  }

  /** Measuring: a latency is believed once it agrees with another, taken at a different limit or time. */
  private learn(
    mode: Mode & { _tag: "Measuring" },
    round: Round,
    latency: number,
    baseline: number,
    now: number
  ): void {
    const agrees = (other: number): boolean => Math.abs(Math.log(latency / other)) < Math.max(0.15, 2 * round.noise)
    const unchanged = agrees(baseline)
    if (!unchanged && !agrees(mode.suspect) && round.limited && ++mode.measurements < maxMeasurements) {
      mode.suspect = latency
      if (latency > baseline) return
      this.congested = true
      this.baseline = Math.max(latency, baseline / 2)
      this.set(dip * mode.rate * this.baseline, "Measuring")
      return
    }
    this.baseline = unchanged ? (baseline + latency) / 2 : latency
    this.congested = this.baseline < raised * baseline
    this.rest = unchanged ? Math.min(mostRest, 2 * this.rest) : leastRest
    this.set(gain * mode.rate * this.baseline + 1, "Measured")
    this.limitUntil(now + this.rest * Math.min(now - round.startedAt, 5 * this.baseline), now)
  }

  private cut(limit: number, now: number, reason: LimitReason): void {
    this.congested = true
    this.cutAt = now
    this.set(Math.floor(limit), reason)
    this.limitUntil(this.mode._tag === "Limiting" ? this.mode.measureAt : now + leastRest * (this.baseline ?? 0), now)
  }

  private limitUntil(measureAt: number, now: number): void {
    this.mode = { _tag: "Limiting", measuredLimit: this.limit, measureAt, limitedAt: now }
  }

  /** About as many as are in flight, so that a round takes about as long as a call. */
  private roundSize(inFlight: number): number {
    return clamp(this.mode._tag === "Measuring" ? 2 * this.limit : inFlight, 10, 100)
  }

  private knee(now: number): number {
    const { baseline = 0 } = this
    return baseline > 0 ? this.throughput.rate(now, baseline) * baseline : 0
  }

  /** Both estimates are too high while the dependency is slowing down, so the lower is the better. */
  private rateDuring(round: Round, now: number): number {
    return Math.min(this.throughput.rate(now, this.baseline as number), round.concurrency / round.latency(now))
  }

  private set(limit: number, reason: LimitReason): void {
    this.limit = clamp(Math.round(limit), this.settings.minLimit, this.settings.maxLimit)
    this.reason = reason
  }
}
