import { Limiting, nextBeat } from "./Limiting.ts"
import { clamp, gain, inflation, type Mode, type Model, roseInStep } from "./Model.ts"
import type { Point, Round } from "./Round.ts"

/** A measurement runs at this multiple of the knee, where nothing should queue. */
const dip = 0.7
const maxMeasurements = 4
/** The next routine measurement waits at least this many times as long as this one took. */
const rest = 15

/** A routine measurement cannot raise the baseline by much: other clients may keep the queue full during our dip. */
type Occasion = "Routine" | "Doubt" | "Latency"

type Finding = "Unchanged" | "Changed" | "Inconclusive" | "PerhapsSlower" | "StillQueued"

/** The limit dips below the knee, to see the latency with no queue. A new baseline needs two measurements that agree. */
export class Measuring implements Mode {
  private readonly model: Model
  private readonly occasion: Occasion
  /** The limit and the throughput before the dip. */
  readonly limitBefore: number
  private rate: number
  /** The least that the latency was before it, if that is why it dipped. */
  private latencyBefore = 0
  private last: Point | undefined = undefined
  private measurements = 0

  /** Both estimates of the throughput are too high while a dependency slows down, so the lower is the better. */
  static suspecting(model: Model, round: Round, now: number): Measuring {
    const rate = Math.min(model.throughput.rate(now, model.baseline), round.concurrency / round.latency(now))
    const measuring = new Measuring(model, rate, "Latency")
    measuring.latencyBefore = round.latency(now)
    return measuring
  }

  constructor(model: Model, rate: number, occasion: Occasion) {
    this.model = model
    this.occasion = occasion
    this.limitBefore = model.limit
    this.rate = rate
    const limit = Math.min(model.limit, Math.ceil(dip * rate * model.baseline))
    model.set(limit, occasion === "Latency" ? occasion : "Measuring")
  }

  /** If the dependency is slower and not congested, the first dip is far too deep, and its round would take very long. */
  hasSeenEnough(round: Round, now: number): boolean {
    const { baseline, limit } = this.model
    return (
      this.last === undefined && round.ended >= Math.max(3, limit) && round.latency(now) > inflation.alarming * baseline
    )
  }

  conclude(round: Round, point: Point, now: number): Mode {
    const { model } = this
    const before = model.baseline
    const finding = this.findingOf(round, point)
    model.spread += (round.spread - model.spread) / 4
    this.learn(finding, point)
    this.last = point
    if ((finding === "PerhapsSlower" || finding === "StillQueued") && ++this.measurements < maxMeasurements) {
      model.set(
        Math.ceil(dip * this.rate * (finding === "PerhapsSlower" ? point.latency : model.baseline)),
        "Measuring"
      )
      return this
    }
    model.congested = (model.congested || this.occasion === "Latency") && model.baseline < inflation.raised * before
    model.set(gain * this.rate * model.baseline + 1, "Measured")
    const took = Math.min(now - round.startedAt, 10 * model.baseline)
    return new Limiting(model, nextBeat(model, now, rest * took), now)
  }

  limited(): Mode {
    return this
  }

  private findingOf(round: Round, point: Point): Finding {
    const { last } = this
    const { baseline, spread } = this.model
    const { latency } = point
    const band = Math.exp(clamp(2 * Math.max(round.noise, spread / Math.sqrt(round.ended)), 0.15, 0.5))
    if (latency < band * baseline && latency * band > baseline) return "Unchanged"
    if (this.occasion === "Routine" && latency > baseline) return "Inconclusive"
    if (!round.limited) return "Changed"
    // Attempts that timed out have given back their permits, but the dependency may still have been working on them.
    const afterTimeouts = this.model.timedOutAt > round.startedAt - latency
    if (last === undefined) return latency > baseline && !afterTimeouts ? "PerhapsSlower" : "StillQueued"
    const rose = latency > band * last.latency && (roseInStep(last, point) || latency > inflation.raised * last.latency)
    if (!rose && latency * band > last.latency) return "Changed"
    return latency > baseline && !(rose && last.latency > baseline) ? "PerhapsSlower" : "StillQueued"
  }

  private learn(finding: Finding, { concurrency, latency }: Point): void {
    const { model, last } = this
    const { baseline } = model
    switch (finding) {
      case "Unchanged":
        model.baseline += (latency - baseline) / 3
        break
      case "Changed":
        model.baseline = Math.max(latency, (latency + (last?.latency ?? 0)) / 2)
        break
      case "Inconclusive":
        model.baseline *= inflation.normal
        break
      // The dip has not emptied the queue, because the baseline or the throughput was put too high.
      case "StillQueued":
        model.congested = true
        model.baseline = clamp(latency, baseline * (last || this.occasion !== "Routine" ? 0.5 : dip), baseline)
        if (latency > baseline) this.rate = Math.min(this.rate, concurrency / latency)
        break
      // A dependency that has just slowed down answers nothing for a while, which leaves no throughput to go by.
      case "PerhapsSlower":
        if (latency <= inflation.alarming * baseline) break
        this.rate = Math.max(
          this.rate,
          this.limitBefore / Math.max(latency, this.latencyBefore, inflation.tolerated * baseline)
        )
    }
  }
}
