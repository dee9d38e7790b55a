import type * as Clock from "effect/Clock"
import type { Latency } from "./Latency.ts"

/** A dip costs about one latency's work, so they are this many apart. Every client of a dependency sees the same latency. */
const periodLatencies = 15
/** But no more than this many timeouts, on which the replicas of a service agree exactly. */
const periodTimeouts = 2
const leastBaselines = 8
const leastPeriod = 2_000
/** In latencies. With more, clients that notice trouble a moment apart would often choose different times. */
const notice = 0.5

/** When the next dip is: at a time of day that is a multiple of a power of two. Clients that disagree on it still meet. */
export class Schedule {
  clock: Clock.Clock | undefined = undefined
  period: number = leastPeriod
  /** When its probes begin. */
  at = 0

  /** The first after trouble begins comes `soon`, in half the time. */
  next(now: number, { baseline, recent, timeout }: Latency, soon: boolean): void {
    const wanted = Math.min(periodTimeouts * timeout, periodLatencies * recent)
    this.period = 2 ** Math.ceil(Math.log2(Math.max(leastPeriod, leastBaselines * baseline, wanted)))
    const step = soon ? this.period / 2 : this.period
    const timeOfDay = this.clock?.currentTimeMillisUnsafe() ?? now
    this.at = now - timeOfDay + step * Math.ceil((timeOfDay + notice * recent) / step)
  }
}
