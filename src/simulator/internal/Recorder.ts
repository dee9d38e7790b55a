import type { BreakerState } from "../../Events.ts"
import type { BreakerSpan, Result } from "../Result.ts"
import { Detection } from "./Detection.ts"
import type { Plan, Source } from "./Plan.ts"
import { type Cell, periodOf, type TalliedPhase } from "./periods.ts"
import { Recovery } from "./Recovery.ts"
import { type Gauges, StepRecord } from "./StepRecord.ts"
import { type Ending, Tally } from "./Tally.ts"

const bucketMillis = 100

/** If fewer calls than this succeeded before the trouble, there was no healthy state to leave or to return to. */
const healthyShare = 0.5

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
  readonly detection: Detection
  private readonly plan: Plan
  private readonly beforeTrouble = new Tally()
  /** By phase, source and tenant. */
  private readonly cells: ReadonlyArray<ReadonlyArray<Map<string | undefined, Cell>>>
  private readonly steps: ReadonlyArray<StepRecord>
  private readonly recovery: Recovery
  private readonly sent = new Peak()
  private readonly retries = new Peak()
  private readonly breaker: Array<BreakerSpan> = []
  private state: { readonly from: number; readonly state: BreakerState } = { from: 0, state: "Closed" }
  /** The step in which the latest call started. */
  private latest: StepRecord | undefined = undefined
  private peakInFlight = 0
  private readonly sentByReplica: Array<number>

  constructor(plan: Plan) {
    this.plan = plan
    this.sentByReplica = plan.phases[0]?.replicas.map(() => 0) ?? []
    this.phases = plan.phases.map((phase) => ({ ...phase, cells: [] }))
    this.cells = plan.phases.map(() => plan.sources.map(() => new Map()))
    // A source's own tenant has figures in every phase, even with no calls.
    for (const phase of plan.phases.keys()) {
      for (const [index, { options }] of plan.sources.entries()) this.cellFor(phase, index, options.tenant)
    }
    this.detection = new Detection(plan.trouble?.from ?? Number.POSITIVE_INFINITY)
    this.stepCount = Math.ceil(plan.duration / plan.step)
    this.steps = Array.from({ length: this.stepCount }, () => new StepRecord())
    this.recovery = new Recovery(plan.duration)
  }

  cellFor(phase: number, sourceIndex: number, tenant: string | undefined): Cell {
    const byTenant = this.cells[phase]?.[sourceIndex] as Map<string | undefined, Cell>
    let cell = byTenant.get(tenant)
    if (cell === undefined) {
      cell = { source: this.plan.sources[sourceIndex] as Source, tenant, tally: new Tally(), slowdowns: 0 }
      byTenant.set(tenant, cell)
      this.phases[phase]?.cells.push(cell)
    }
    return cell
  }

  callStarted(now: number): void {
    const step = this.stepAt(now)
    if (step !== this.latest) this.latest?.close()
    this.latest = step
    step.callStarted()
  }

  attemptSent(now: number, replica: number, isRetry: boolean, inFlight: number): void {
    const step = now < this.plan.duration ? this.stepAt(now) : undefined
    if (step) {
      step.sent++
      if (isRetry) step.retries++
      step.peakInFlight = Math.max(step.peakInFlight, inFlight)
    }
    if (now < this.plan.warmUp) return
    this.sent.add(now)
    this.sentByReplica[replica] = (this.sentByReplica[replica] ?? 0) + 1
    if (isRetry) this.retries.add(now)
    this.peakInFlight = Math.max(this.peakInFlight, inFlight)
  }

  callEnded(tally: Tally, startedAt: number, now: number, ending: Ending, attempts: number): void {
    tally.add(ending, now - startedAt, attempts)
    this.stepAt(startedAt).callEnded(ending, now - startedAt)
    this.recovery.add(startedAt, ending === "succeeded")
    // By their end, since the trouble reaches calls that are under way when it starts.
    if (now < (this.plan.trouble?.from ?? 0)) this.beforeTrouble.add(ending, now - startedAt, attempts)
    if (attempts === 0 && ending !== "timedOut") this.detection.callRefused(now)
  }

  breakerEntered(now: number, state: BreakerState): void {
    const until = Math.min(now, this.plan.duration)
    if (this.state.state !== "Closed" && this.state.from < until) this.breaker.push({ ...this.state, until })
    this.state = { from: now, state }
  }

  stepEnded(index: number, gauges: Gauges): void {
    ;(this.steps[index] as StepRecord).gauges = gauges
    const next = this.steps[index + 1]
    if (next) next.peakInFlight = Math.max(next.peakInFlight, gauges.inFlight)
  }

  finish(seed: number | string): Result {
    const { name, duration, warmUp, trouble } = this.plan
    const judged = this.phases.filter(({ from }) => from >= warmUp)
    this.breakerEntered(duration, "Closed")
    const before = this.beforeTrouble.toCalls()
    const timed = before.successRate < healthyShare ? undefined : trouble
    return {
      scenario: name,
      seed,
      ...periodOf(judged),
      trouble,
      beforeTrouble: trouble && before,
      timeToDetect: timed && this.detection.timeAfter(before),
      timeToRecover: timed && this.recovery.timeAfter(timed),
      peakInFlight: this.peakInFlight,
      peakSent: this.sent.most,
      peakRetries: this.retries.most,
      sentByReplica: this.sentByReplica,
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
