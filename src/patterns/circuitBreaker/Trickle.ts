/** This long with no call is a lull, in which the dependency may have recovered. */
const lullMillis = 400
const maxWaitingForProbes = 10_000

/** What keeps a circuit with a `trickle` from refusing calls that the dependency would answer. */
export class Trickle {
  /** The fraction of a call that is due to go through. */
  private owed = 0
  /** When a call last found the circuit tripped. */
  private calledAt = Number.NEGATIVE_INFINITY
  /** How many more calls may wait for the latest probe. */
  private mayWait = 0
  private succeededAt = Number.NEGATIVE_INFINITY

  /** For a call that the circuit does not admit: whether it is one of the `share` that goes through all the same. */
  letsThrough(share: number, now: number): boolean {
    this.calledAt = now
    this.owed = (this.owed % 1) + share
    return this.owed >= 1
  }

  /** Failures from before a lull are no reason to refuse a burst, so it waits for this probe. */
  noteProbe(now: number): void {
    this.mayWait = now - this.calledAt > lullMillis ? maxWaitingForProbes : 0
    this.calledAt = now
  }

  letsWait(): boolean {
    return this.mayWait-- > 0
  }

  noteSuccess(now: number): void {
    this.succeededAt = now
  }

  /** Timeouts come back together, after the answers to the same burst, and would read as an outage. */
  overrulesFailure(startedAt: number): boolean {
    return startedAt < this.succeededAt
  }
}
