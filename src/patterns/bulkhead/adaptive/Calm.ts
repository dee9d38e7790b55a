import { Measuring } from "./Measuring.ts"
import { inflation, type Mode, type Model, roseInStep } from "./Model.ts"
import type { Point, Round } from "./Round.ts"

/** The first so many latencies make the baseline between them. After that it only sinks, unless it is proved wrong. */
const settlingSamples = 80
/** In calls in flight, on average. */
const trickle = 0.2
const instantMillis = 2

/** No sign of congestion: the limit stays well above what is in use, and grows quickly when calls have to wait. */
export class Calm implements Mode {
  private readonly model: Model
  /** The latency of uninflated rounds, smoothed, and how many attempts they have had. */
  private usual: number
  private samples: number
  /** The round with least concurrency since the latency rose. */
  private lightest: Point | undefined = undefined
  /** The last round, if it ran at the limit. */
  private atLimit: Point | undefined = undefined

  constructor(model: Model, samples = settlingSamples) {
    this.model = model
    this.usual = model.baseline
    this.samples = samples
  }

  conclude(round: Round, point: Point, now: number, inFlight: number): Mode {
    const doubt = this.samples < settlingSamples ? this.model.spread / Math.sqrt(this.samples) : 0
    const inflated = point.latency > inflation.raised * (1 + 2 * doubt) * this.model.baseline
    if (!inflated) this.lightest = undefined
    const queued = inflated && this.compareWithLightest(point, round.noise) === "Queued"
    // A limit that is still far above the load would let a very long queue build before any call had to wait.
    if (queued && point.latency > this.tolerated * this.model.baseline && this.model.limit > 4 * point.concurrency) {
      return Measuring.suspecting(this.model, round, now)
    }
    const before = this.atLimit
    this.atLimit = round.ranAt(this.model.limit) ? point : undefined
    if (round.limited) return this.widen(round, point, before, now)
    if (!inflated) this.follow(round, point, now, inFlight)
    return this
  }

  limited(round: Round | undefined, now: number): Mode {
    const { model } = this
    const suspect = round && (model.surelyBeyond(this.tolerated, round, now) || this.isStuck(now))
    return suspect ? Measuring.suspecting(model, round, now) : this
  }

  /** Were the dependency only slower, most permits would have come back by now. This shows sooner than a round can. */
  private isStuck(now: number): boolean {
    const { backlog, baseline, spread } = this.model
    if (backlog === undefined || baseline === 0 || now - backlog.since < this.tolerated * baseline) return false
    // A slow tail can hold most of the permits while the rest turn over as usual.
    if (this.model.answers.wasPrompt(inflation.raised * baseline, backlog.since + baseline)) return false
    return (
      backlog.answers < Math.min(0.75 * backlog.limit, backlog.limit - (0.5 + 2 * spread) * Math.sqrt(backlog.limit))
    )
  }

  /**
   * If calls can wait out the first round of a slowdown, less room will do, and a hang then gets fewer calls. Small
   * pools vary most, and all the more with their latencies, so they get a few to spare.
   */
  roomyLimit(round: Round, now: number, inFlight: number): number {
    const { model } = this
    const canWait = model.settings.patience > inflation.tolerated * model.baseline
    // A trickle says nothing of what will be needed. That matters if it is only health checks, or if nobody may wait.
    const isTrickle = round.samples * model.baseline < trickle * (now - round.startedAt)
    if (isTrickle && (!canWait || model.baseline < instantMillis)) return model.settings.initialLimit
    const headroom = canWait ? 2 : inflation.tolerated
    return Math.max(headroom * model.knee(now), 1.5 * inFlight) + 6 + 20 * model.spread ** 2
  }

  /** A baseline leaves out the slowest calls, so it is the further below the mean the more latencies vary. */
  private get tolerated(): number {
    return inflation.tolerated * (1 + this.model.spread ** 2 / 2)
  }

  /** Latency that does not grow with concurrency is no queue. Without such proof, a baseline would follow a queue up. */
  private compareWithLightest(point: Point, noise: number): "Slower" | "Queued" | undefined {
    if (this.lightest === undefined || point.concurrency < this.lightest.concurrency) this.lightest = point
    const { lightest } = this
    if (point.concurrency <= 1.5 * lightest.concurrency) return undefined
    if (roseInStep(lightest, { ...point, latency: point.latency / (1 + 2 * noise) })) return "Queued"
    if (roseInStep(lightest, { ...point, latency: point.latency * (1 + noise) })) return undefined
    // In a cold start under overload the queue grows from round to round, and a few quick answers can hide that.
    if (this.samples < settlingSamples && this.model.backlog !== undefined) return undefined
    this.model.baseline = this.usual = point.latency
    return "Slower"
  }

  /** Calls are waiting. They get more room, unless the last increase only made them slower. */
  private widen(round: Round, point: Point, before: Point | undefined, now: number): Mode {
    const { model } = this
    const growth = before ? point.concurrency / before.concurrency : 1
    const queued = before !== undefined && growth > 1.5 && point.latency / before.latency > 0.8 * growth + round.noise
    if (queued) model.congested = true
    // At its maximum the limit cannot be raised to see what that does, so it is lowered.
    const tolerated = model.limit < model.settings.maxLimit ? this.tolerated : inflation.raised
    if (queued || point.latency > tolerated * (1 + 2 * round.noise) * model.baseline) {
      return Measuring.suspecting(model, round, now)
    }
    const factor = point.latency <= inflation.normal * model.baseline ? 3 : 2
    model.set(Math.max(model.limit, factor * point.concurrency), "Demand")
    return this
  }

  private follow(round: Round, { latency }: Point, now: number, inFlight: number): void {
    const { model } = this
    const settling = this.samples < settlingSamples
    this.samples += round.ended
    const weight = Math.max(1 / 8, round.ended / this.samples)
    this.usual += weight * (latency - this.usual)
    model.spread += weight * (round.spread - model.spread)
    model.baseline = settling ? this.usual : Math.min(model.baseline, this.usual)
    // Small differences are left alone, so that the events are worth reading.
    const roomy = this.roomyLimit(round, now, inFlight)
    if (roomy > 1.1 * model.limit) model.set(roomy, "Demand")
    else if (roomy < 0.8 * model.limit) model.set(Math.max(roomy, 0.7 * model.limit), "Demand")
  }
}
