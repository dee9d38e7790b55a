import { Calm } from "./Calm.ts"
import { Measuring } from "./Measuring.ts"
import { gain, inflation, type Mode, type Model } from "./Model.ts"
import type { Point, Round } from "./Round.ts"

/** In baselines: the least time between routine measurements, and the time with permits to spare that ends limiting. */
const restBaselines = 50
const calmAfterBaselines = 20
/** A limit that has sunk to this share of what was measured casts doubt on the baseline: at the next beat, or at once. */
const doubt = { atNextBeat: 0.6, atOnce: 0.3 }

/**
 * About `wait` from now, at a time of day that is a multiple of a power of two. Clients that share a dependency then
 * dip together, with no word between them, and its queue really does empty.
 */
export const nextBeat = ({ baseline, clockOffset }: Model, now: number, wait = 0): number => {
  const beat = 2 ** Math.round(Math.log2(Math.max(1, wait, restBaselines * baseline)))
  return Math.ceil((now + clockOffset + beat / 4) / beat) * beat - clockOffset
}

/** Demand is above capacity: the limit holds the inflation at `gain`, and dips now and then to measure the baseline. */
export class Limiting implements Mode {
  readonly measureAt: number
  private readonly model: Model
  private readonly measuredLimit: number
  private limitedAt: number
  private normalRounds: number
  private inflatedRounds = 0
  /** The throughput of the last round. */
  private rate: number | undefined = undefined

  constructor(model: Model, measureAt: number, now: number) {
    this.model = model
    this.measureAt = measureAt
    this.measuredLimit = model.limit
    this.limitedAt = now
    this.normalRounds = model.congested ? 0 : 1
  }

  conclude(round: Round, { concurrency, latency }: Point, now: number): Mode {
    const { model } = this
    const inflated = latency / model.baseline
    if (!round.limited && inflated < inflation.raised) {
      if (now - this.limitedAt < calmAfterBaselines * model.baseline) return this
      model.congested = false
      return new Calm(model)
    }
    // One normal round may be luck. After two, capacity has come back, and the limit doubles.
    this.normalRounds = inflated <= inflation.normal ? this.normalRounds + 1 : 0
    // A square root is a larger part of a small limit, so clients that share a dependency even out. It costs some
    // latency, which is worth it only where a client with too small a share would shed its higher priorities.
    const step = round.ranked ? Math.sqrt(concurrency) : 1
    const target = concurrency * (this.normalRounds > 1 ? 2 : gain / Math.max(1, inflated)) + step
    this.rate = concurrency / latency
    // A measurement that found the dependency slower cleared this, but it may be full as well.
    this.inflatedRounds = round.limited && inflated > inflation.normal ? this.inflatedRounds + 1 : 0
    if (this.inflatedRounds > 1) model.congested = true
    if (target < doubt.atOnce * this.measuredLimit) return new Measuring(model, this.rate, "Doubt")
    if (target > model.limit) model.set(target, "Demand")
    else if (inflated > gain) model.set(Math.sqrt(target * model.limit), "Latency")
    return this
  }

  limited(round: Round | undefined, now: number): Mode {
    const { model, rate } = this
    this.limitedAt = now
    if (rate !== undefined && now >= this.measureAt) {
      return new Measuring(model, rate, model.limit < doubt.atNextBeat * this.measuredLimit ? "Doubt" : "Routine")
    }
    return round && model.surelyBeyond(inflation.alarming, round, now) ? Measuring.suspecting(model, round, now) : this
  }
}
