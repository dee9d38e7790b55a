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
  private succeeded = 0
  private share = 0
  private at = Number.NEGATIVE_INFINITY

  /** Call it with each sample. Undefined once a minute has passed with no calls. */
  note({ successful, failed, timeout, lateFailures }: Tally, now: number): LastFailures | undefined {
    const failures = failed + timeout - this.failed
    // A late failure may take back a success of an earlier second.
    const successes = Math.max(0, successful - lateFailures - this.succeeded)
    if (failures + successes > 0) {
      this.share = failures / (failures + successes)
      this.at = now
    }
    this.failed = failed + timeout
    this.succeeded = successful - lateFailures
    const secondsAgo = Math.round((now - this.at) / 1000)
    return secondsAgo < keptSeconds ? { share: this.share, secondsAgo } : undefined
  }
}
