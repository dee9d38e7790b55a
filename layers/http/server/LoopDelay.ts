import type * as Clock from "effect/Clock"
import type * as Fiber from "effect/Fiber"
import { nowOf } from "../../../schedules/internal/time.ts"
import { makeTimer, Timers } from "../../../src/internal/time/Timers.ts"

const probeMillis = 10
/** One long pause, such as a garbage collection, is not overload. */
const lateInARow = 3

/** Watches how late the event loop runs a timer. It probes only while requests arrive, or while the loop is late. */
export class LoopDelay {
  private readonly maxMillis: number
  private late = 0
  private probing = false

  constructor(maxMillis: number) {
    this.maxMillis = maxMillis
  }

  readonly isLate = (): boolean => this.late >= lateInARow

  watch(clock: Clock.Clock, fiber: Fiber.Fiber<unknown, unknown>): void {
    if (!this.probing) this.probe(clock, Timers.of(clock, fiber))
  }

  private probe(clock: Clock.Clock, timers: Timers): void {
    const now = nowOf(clock)
    const timer = makeTimer(() => {
      this.late = nowOf(clock) - now - probeMillis > this.maxMillis ? this.late + 1 : 0
      this.probing = false
      if (this.late > 0) this.probe(clock, timers)
    })
    this.probing = true
    timers.set(timer, now + probeMillis, now)
  }
}
