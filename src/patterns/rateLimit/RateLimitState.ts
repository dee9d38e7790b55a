import type * as Effect from "effect/Effect"
import { type Call, KeyedState, makeTimer, type Refusal, type Timer } from "../../extend/Pattern.ts"
import { Line } from "../../internal/collections/Line.ts"
import { type Meter, makeMeter, retune } from "./meters.ts"
import type { LimitSettings } from "./options.ts"

/** A waiting call, as the queue knows it. */
export interface Queued {
  readonly call: Call
  readonly cost: number
  readonly state: RateLimitState
  readonly inCommonQueue: boolean
  join(state: RateLimitState): void
  admit(now: number): void
  resume(answer: Effect.Effect<Refusal>): void
}

/**
 * Some limits, and the calls that wait for them in order. Nothing is reserved ahead: a waiter is charged when its turn
 * comes, so one that leaves simply moves the others up.
 */
export class RateLimitState extends KeyedState {
  meters: ReadonlyArray<Meter>
  readonly queue: Line<Queued> = new Line()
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
  wakeAt(at: number, now: number, timers: Call["timers"], wake: () => void): void {
    this.timer ??= makeTimer(wake)
    timers.set(this.timer, at, now, RateLimitState.depth)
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
