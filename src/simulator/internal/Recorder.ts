import type { BreakerState } from "../../Events.ts"
import type { BreakerSpan, Result } from "../Result.ts"
import type { Plan } from "./Plan.ts"
import { type Cell, periodOf, type TalliedPhase } from "./periods.ts"
import { bucketMillis, Recovery } from "./Recovery.ts"
import { type Gauges, StepRecord } from "./StepRecord.ts"
import { type Ending, Tally } from "./Tally.ts"

/** The most events that fell in one bucket. */
class Peak {
  most = 0
  private bucket = 0
  private count = 0

  add(now: number): void {
    const bucket = Math.floor(now / bucketMillis)
    this.count = bucket === this.bucket ? this.count + 1 : 1
    this.bucket = bucket
    this.most = Math.max(this.most, this.count)
  }
}

/** Gathers what happens in a run, in memory that does not grow with the number of calls. */
export class Recorder {
  readonly phases: ReadonlyArray<TalliedPhase>
  readonly stepCount: number
  private readonly plan: Plan
  private readonly steps: ReadonlyArray<StepRecord>
  private readonly recovery: Recovery
  private readonly sent = new Peak()
  private readonly retries = new Peak()
  private readonly breaker: Array<BreakerSpan> = []
  private state: { readonly from: number; readonly state: BreakerState } = { from: 0, state: "Closed" }
  /** The step in which the latest call started. */
  private latest: StepRecord | undefined = undefined
  private peakInFlight = 0
  private timeToDetect: number | undefined = undefined

  constructor(plan: Plan) {
    this.plan = plan
    this.phases = plan.phases.map((phase) => ({
      ...phase,
      cells: plan.sources.map((source): Cell => ({ source, tally: new Tally() }))
    }))
    this.stepCount = Math.ceil(plan.duration / plan.step)
    this.steps = Array.from({ length: this.stepCount }, () => new StepRecord())
    this.recovery = new Recovery(plan.duration)
  }

  callStarted(now: number): void {
    const step = this.stepAt(now)
    if (step !== this.latest) this.latest?.close()
    this.latest = step
    step.callStarted()
  }

  attemptSent(now: number, isRetry: boolean, inFlight: number): void {
    const step = now < this.plan.duration ? this.stepAt(now) : undefined
    if (step) step.sent++
    if (step && isRetry) step.retries++
    if (now < this.plan.warmUp) return
    this.sent.add(now)
    if (isRetry) this.retries.add(now)
    this.peakInFlight = Math.max(this.peakInFlight, inFlight)
  }

  callEnded(tally: Tally, startedAt: number, now: number, ending: Ending, attempts: number): void {
    tally.add(ending, now - startedAt, attempts)
    this.stepAt(startedAt).callEnded(ending, now - startedAt)
    this.recovery.add(startedAt, ending === "succeeded")
  }

  /** A breaker opened, or a call was turned away. */
  policyReacted(now: number): void {
    const { trouble } = this.plan
    if (trouble && now >= trouble.from) this.timeToDetect ??= now - trouble.from
  }

  breakerEntered(now: number, state: BreakerState): void {
    const until = Math.min(now, this.plan.duration)
    if (this.state.state !== "Closed" && this.state.from < until) this.breaker.push({ ...this.state, until })
    this.state = { from: now, state }
  }

  stepEnded(index: number, gauges: Gauges): void {
    ;(this.steps[index] as StepRecord).gauges = gauges
  }

  finish(seed: number | string): Result {
    const { name, duration, warmUp, trouble } = this.plan
    const judged = this.phases.filter(({ from }) => from >= warmUp)
    this.breakerEntered(duration, "Closed")
    return {
      scenario: name,
      seed,
      ...periodOf(judged),
      timeToDetect: this.timeToDetect,
      timeToRecover: trouble && this.recovery.timeAfter(trouble),
      peakInFlight: this.peakInFlight,
      peakSent: this.sent.most,
      peakRetries: this.retries.most,
      phases: judged.map((phase) => ({ ...periodOf([phase]), troubled: phase.troubled })),
      timeline: this.steps.map((step, index) => {
        const from = index * this.plan.step
        return step.toStep(from, Math.min(from + this.plan.step, duration))
      }),
      breaker: this.breaker
    }
  }

  private stepAt(time: number): StepRecord {
    return this.steps[Math.min(Math.floor(time / this.plan.step), this.stepCount - 1)] as StepRecord
  }
}
