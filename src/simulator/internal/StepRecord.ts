import type { Percentiles, Step } from "../Result.ts"
import { Histogram } from "./Histogram.ts"
import { type Ending, noEndings } from "./Tally.ts"

export type Gauges = Pick<Step, "inFlight" | "working" | "queued" | "limit" | "totalLimit" | "openBreakers">

/** One step of the timeline. Once its last call has ended, it keeps the percentiles and lets the latencies go. */
export class StepRecord {
  sent = 0
  retries = 0
  peakInFlight = 0
  gauges: Gauges = { inFlight: 0, working: 0, queued: 0, limit: undefined, totalLimit: undefined, openBreakers: 0 }
  private readonly endings = noEndings()
  private calls = 0
  private ended = 0
  private closed = false
  private latencies = new Histogram()
  private percentiles: Percentiles | undefined = undefined

  callStarted(): void {
    this.calls++
  }

  callEnded(ending: Ending, millis: number): void {
    this.ended++
    this.endings[ending]++
    if (ending === "succeeded") this.latencies.add(millis)
    this.condenseIfOver()
  }

  /** No more calls will start in it. */
  close(): void {
    this.closed = true
    this.condenseIfOver()
  }

  toStep(from: number, until: number): Step {
    const { calls, endings, sent, retries, peakInFlight, gauges } = this
    const { p50, p99 } = this.percentiles ?? this.latencies.percentiles()
    return { from, until, calls, ...endings, p50, p99, sent, retries, peakInFlight, ...gauges }
  }

  private condenseIfOver(): void {
    if (!this.closed || this.ended < this.calls) return
    this.percentiles = this.latencies.percentiles()
    this.latencies = new Histogram()
  }
}
