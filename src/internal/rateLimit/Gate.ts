import { KeyedState } from "../collections/KeyTable.ts"
import { Line } from "../collections/Line.ts"
import type { LimitSettings } from "../options/settings.ts"
import { makeTimer, type Timer, type Timers } from "../time/Timers.ts"
import { type Meter, makeMeter, retune } from "./meters.ts"
import type { Turn } from "./Turn.ts"

/**
 * Some limits, and the calls that wait for them in order. Nothing is reserved ahead: a waiter is charged when its turn
 * comes, so one that leaves simply moves the others up.
 */
export class Gate extends KeyedState {
  meters: ReadonlyArray<Meter>
  readonly queue: Line<Turn> = new Line()
  queuedCost = 0
  private timer: Timer | undefined = undefined

  constructor(key: string | undefined, limits: ReadonlyArray<LimitSettings>) {
    super(key)
    this.meters = limits.map(makeMeter)
  }

  keepUntil(): number {
    return this.meters.reduce((until, meter) => Math.max(until, meter.restoredAt()), 0)
  }

  waitFor(cost: number, now: number): number {
    let wait = 0
    for (const meter of this.meters) wait = Math.max(wait, meter.waitFor(cost, now))
    return wait
  }

  take(cost: number, now: number): void {
    for (const meter of this.meters) meter.take(cost, now)
  }

  refund(cost: number, takenAt: number): void {
    for (const meter of this.meters) meter.refund(cost, takenAt)
  }

  /** Has `wake` run at `at`, in place of any earlier request. Infinity only cancels. */
  wakeAt(at: number, now: number, timers: Timers, wake: () => void): void {
    this.timer ??= makeTimer(wake)
    timers.set(this.timer, at, now, Gate.depth)
  }

  tune(limits: ReadonlyArray<LimitSettings>, now: number): void {
    this.meters = limits.map((settings) => {
      const meter = this.meters.find((meter) => meter.settings.name === settings.name)
      return meter ? retune(meter, settings, now) : makeMeter(settings)
    })
  }

  /** Deeper than any waiter, so that a turn that comes exactly at `maxWait` is taken. */
  private static readonly depth = 100
}
