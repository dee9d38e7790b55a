import type { Calls, Endings } from "../Result.ts"
import { Histogram } from "./Histogram.ts"

export type Ending = keyof Endings

const endings = ["succeeded", "degraded", "refused", "timedOut", "failed"] as const

export const noEndings = (): Record<Ending, number> => ({
  succeeded: 0,
  degraded: 0,
  refused: 0,
  timedOut: 0,
  failed: 0
})

/** The running totals of a set of calls. */
export class Tally {
  readonly endings: Record<Ending, number> = noEndings()
  private readonly successes = new Histogram()
  private readonly others = new Histogram()
  calls = 0
  sent = 0
  reached = 0
  /** Attempts that a worker took while their caller still waited, and their time in the queue. */
  served = 0
  queueWait = 0

  static sum(tallies: Iterable<Tally>): Tally {
    const total = new Tally()
    for (const tally of tallies) {
      for (const ending of endings) total.endings[ending] += tally.endings[ending]
      for (const field of ["calls", "sent", "reached", "served", "queueWait"] as const) total[field] += tally[field]
      total.successes.absorb(tally.successes)
      total.others.absorb(tally.others)
    }
    return total
  }

  add(ending: Ending, millis: number, attempts: number): void {
    this.calls++
    this.endings[ending]++
    this.sent += attempts
    if (attempts > 0) this.reached++
    const latencies = ending === "succeeded" ? this.successes : this.others
    latencies.add(millis)
  }

  toCalls(): Calls {
    const { calls, sent, reached } = this
    return {
      calls,
      ...this.endings,
      successRate: this.endings.succeeded / calls,
      sent,
      load: sent / calls,
      reached,
      latency: this.successes.percentiles(),
      latencyOfAll: new Histogram().absorb(this.successes).absorb(this.others).percentiles()
    }
  }
}
