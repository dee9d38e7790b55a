/** The rate is taken over this many latencies, and the calm rate over this many such spans, or calls if that is more. */
const rateLatencies = 4
const calmSpans = 4
const calmCalls = 100
/** A surge was only a burst once this many of its calls have failed to come. */
const missedCalls = 10

/** How fast calls come, per millisecond. */
export class Arrivals {
  rate = 0
  /** While the dependency showed no sign of a queue. */
  calmRate = 0
  lastAt = 0
  private count = 0

  /** By how much traffic has grown. It errs high for a client with few calls, whose latency is as uncertain. */
  surge(now: number = this.lastAt): number {
    const isOver = (now - this.lastAt) * this.rate > missedCalls
    return this.calmRate > 0 && !isOver ? this.rate / this.calmRate : 1
  }

  begin(now: number, rate: number): void {
    this.lastAt = now
    this.rate = this.calmRate = rate
  }

  add(now: number, latency: number, calm: boolean): void {
    const span = rateLatencies * latency
    const before = this.rate * Math.exp((this.lastAt - now) / span)
    this.rate = before + 1 / span
    this.lastAt = now
    if (!calm) return
    this.calmRate += (before - this.calmRate) / Math.min(++this.count, calmCalls + calmSpans * span * this.calmRate)
  }
}
