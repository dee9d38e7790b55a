/** How an attempt ended. Only the first two have a latency. */
export type Sample = "success" | "timeout" | "overloaded" | "other"

/** Attempts that have run this many times as long as the cohort's answers took are not waited for. */
const laggardsAfter = 3.3
/** Nor are the last tenth. */
const laggardShare = 0.1

/** Attempts that are judged together, by when they were sent. The quick ones end first, and alone would mislead. */
export class Cohort {
  /** Leaves out those that ended with no latency. */
  sent = 0
  answered = 0
  timeouts = 0
  private logSum = 0
  private lastSentAt = 0

  /** The geometric mean of the answers so far. */
  get latency(): number {
    return Math.exp(this.logSum / this.answered)
  }

  get running(): number {
    return this.sent - this.answered - this.timeouts
  }

  join(sentAt: number): this {
    this.sent++
    this.lastSentAt = sentAt
    return this
  }

  end(sample: Sample, latency: number): void {
    if (sample === "timeout") this.timeouts++
    else if (sample !== "success") this.sent--
    else {
      this.answered++
      this.logSum += Math.log(latency)
    }
  }

  /** `expected` is a latency that would be no surprise. */
  isComplete(now: number, expected: number): boolean {
    const longest = laggardsAfter * Math.max(expected, this.latency || 0)
    return this.running <= laggardShare * this.sent || now - this.lastSentAt > longest
  }

  /** The latency of them all, if those still running take an answer's time more than the newest has had. */
  estimate(now: number): number {
    const { running, answered } = this
    const guess = now - this.lastSentAt + (this.latency || 0)
    return Math.exp((this.logSum + running * Math.log(Math.max(1, guess))) / (answered + running))
  }
}
