import * as Exit from "effect/Exit"
import type { AnyExit, Call, Cost, Permit, Result } from "../../extend/Pattern.ts"
import { quotasInHeaders, type ReportedQuota } from "../../internal/quotaHeaders.ts"
import type { Meter } from "./meters.ts"
import type { RateLimitSettings } from "./options.ts"
import type { RateLimitState } from "./RateLimitState.ts"
import { limitFor, ReportedQuotas } from "./ReportedQuotas.ts"

/** What a charge needs of its limiter. */
export interface Charger<M extends Meter> {
  readonly settings: RateLimitSettings
  readonly common: RateLimitState<M>
  readonly queue: { serve(state: RateLimitState<M>, call: Call): void }
  /** `used` is 0 for a call that never started, and undefined if the charge stands as it is. */
  finish(charge: Charge<M>, started: boolean, used: Cost | undefined): void
  actualCost(call: Call, value: unknown): Cost | undefined
}

const noReports: ReadonlyArray<ReportedQuota> = []

/** One attempt's cost, from when it reaches the limiter until it is settled. It is the permit of one that need not wait. */
export class Charge<M extends Meter = Meter> implements Permit {
  readonly needsNesting = false
  readonly call: Call
  readonly state: RateLimitState<M>
  readonly cost: Cost
  /** When it was charged, if it has been. */
  at: number | undefined = undefined
  /** The same on the clock of the shared store that charged it, if one did. */
  storedAt: number | undefined = undefined
  private readonly limiter: Charger<M>
  private running = false
  private runningInCommon = false
  private exit: AnyExit | undefined = undefined

  constructor(limiter: Charger<M>, state: RateLimitState<M>, call: Call, cost: Cost) {
    this.limiter = limiter
    this.state = state
    this.call = call
    this.cost = cost
    this.countUnsettled(1)
  }

  /** Whether another call may yet give back some of what this one waits for, or report that there is room. */
  get mayGetRefund(): boolean {
    const own = this.call.options.actualCost ? 1 : 0
    const mayRefund = ({ meters, unsettled, reported, running }: RateLimitState<M>): boolean =>
      meters.length > 0 && (unsettled > own || (reported !== undefined && running.calls > 0))
    return mayRefund(this.state) || mayRefund(this.limiter.common)
  }

  /** While it is running, it counts against the remainders that other calls' responses report. */
  setRunning(running: boolean): void {
    if (this.running === running) return
    this.running = running
    const sign = running ? 1 : -1
    this.state.countRunning(this.cost, sign)
    // A reload may add or remove the common limits while the call runs.
    if (running) this.runningInCommon = this.limiter.common.meters.length > 0
    if (this.runningInCommon) this.limiter.common.countRunning(this.cost, sign)
  }

  observe({ exit, reading, started }: Result): void {
    const { call, state, cost, at } = this
    const { common, settings } = this.limiter
    this.setRunning(false)
    if (!started || at === undefined) return
    // Kept, since a held attempt that fails later leaves with that failure.
    this.exit = exit
    // What one of a balancer's targets reports does not hold for the others.
    const headers = call.key === call.options.key ? reading.headers : undefined
    const reports = headers ? quotasInHeaders(headers, () => call.clock.currentTimeMillisUnsafe()) : noReports
    // An outage's failures would spend the remainder, and then no call would go out to bring a new report.
    if (reading.outcome === "success") {
      state.reported?.deduct(cost, reports)
      common.reported?.deduct(cost, reports)
    }
    for (const quota of reports) {
      const limit = limitFor(quota, settings.limits)
      if (limit === undefined) continue
      const owner = limit.acrossKeys ? common : state
      owner.reported ??= new ReportedQuotas()
      owner.reported.note(quota, limit, at, call.now())
    }
    // A stream may stay open for long, and its report may have shown room.
    if (reports.length > 0) this.limiter.queue.serve(state, call)
  }

  leave(): void {
    const { call, exit, limiter } = this
    this.countUnsettled(-1)
    if (exit === undefined) limiter.finish(this, false, this.at === undefined ? undefined : 0)
    else if (call.options.actualCost === undefined || Exit.isFailure(exit)) limiter.finish(this, true, undefined)
    else limiter.finish(this, true, limiter.actualCost(call, exit.value))
  }

  private countUnsettled(change: number): void {
    if (this.call.options.actualCost === undefined) return
    this.state.unsettled += change
    this.limiter.common.unsettled += change
  }
}
