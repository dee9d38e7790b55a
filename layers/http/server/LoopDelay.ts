import { type Call, makeTimer, nowOf } from "../../../src/extend/Pattern.ts"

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

  watch({ clock, timers }: Call): void {
    if (!this.probing) this.probe(clock, timers)
  }

  private probe(clock: Call["clock"], timers: Call["timers"]): void {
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
