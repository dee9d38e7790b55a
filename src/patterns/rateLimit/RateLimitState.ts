import { type Cost, KeyedState } from "../../extend/Pattern.ts"
import { amountOf, CostTotal, type Demand } from "./cost.ts"
import type { Meter } from "./meters.ts"
import type { ReportedQuotas } from "./ReportedQuotas.ts"

const noCalls = new CostTotal()

/** The limits of one key, or the common ones that count all keys together. */
export class RateLimitState<M extends Meter = Meter> extends KeyedState {
  meters: ReadonlyArray<M>
  reported: ReportedQuotas | undefined = undefined
  /** The calls that have been let through and have no result yet. An idle key has no total of its own. */
  running: CostTotal = noCalls
  /** How many calls have an `actualCost` still to settle. */
  unsettled = 0
  /** What a shared store has under way for this key. A Map beside the table would slow each decision by a tenth. */
  inStore: object | undefined = undefined

  constructor(key: string | undefined, meters: ReadonlyArray<M>) {
    super(key)
    this.meters = meters
  }

  keepUntil(): number {
    return this.meters.reduce((until, meter) => Math.max(until, meter.restoredAt()), this.reported?.until ?? 0)
  }

  /** How long until a call could start, behind those that are `ahead`. */
  waitFor(cost: Cost, now: number, ahead?: Demand): number {
    let wait = 0
    for (const meter of this.meters) wait = Math.max(wait, this.waitOn(meter, cost, now, ahead))
    return wait
  }

  waitOn(meter: M, cost: Cost, now: number, ahead?: Demand): number {
    const { name } = meter.settings
    const amount = amountOf(cost, name)
    const wait = meter.waitFor(amount, now, ahead?.of(name))
    return this.reported ? Math.max(wait, this.reported.waitFor(name, amount, now, this.running, ahead)) : wait
  }

  available(meter: M, now: number): number {
    const left = meter.available(now)
    return this.reported ? Math.min(left, this.reported.available(meter.settings.name, now, this.running)) : left
  }

  countRunning(cost: Cost, sign: 1 | -1): void {
    if (this.running.calls + sign === 0) this.running = noCalls
    else {
      if (this.running === noCalls) this.running = new CostTotal()
      this.running.add(cost, sign)
    }
  }

  take(cost: Cost, now: number): void {
    for (const meter of this.meters) meter.take(amountOf(cost, meter.settings.name), now)
  }
}
