import type { Tally } from "../watch/readings.ts"

export interface LastFailures {
  /** Of the calls that ended in that second. */
  readonly share: number
  readonly secondsAgo: number
}

const keptSeconds = 60

/** How the latest calls went, so that a sick dependency that is seldom called does not look well between calls. */
export class LatestCalls {
  private failed = 0
  private answered = 0
  private share = 0
  private at = Number.NEGATIVE_INFINITY

  /** Call it with each sample. Undefined once a minute has passed with no calls. */
  note({ successful, failed, timeout }: Tally, now: number): LastFailures | undefined {
    const answered = successful + failed + timeout
    if (answered > this.answered) {
      this.share = (failed + timeout - this.failed) / (answered - this.answered)
      this.at = now
    }
    this.failed = failed + timeout
    this.answered = answered
    const secondsAgo = Math.round((now - this.at) / 1000)
    return secondsAgo < keptSeconds ? { share: this.share, secondsAgo } : undefined
  }
}
