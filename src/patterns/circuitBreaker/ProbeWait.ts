/** This long with no call is a lull, in which the dependency may have recovered. */
const lullMillis = 400
/** A call that is woken and must wait again counts again. */
const maxWaits = 1_000_000

/**
 * Decides which calls wait for a circuit's probes. Failures from before a lull are no reason to refuse a burst, so it
 * waits. While calls keep coming the failures are fresh, and nobody does.
 */
export class ProbeWait {
  private calledAt: number
  private waitsLeft = 0

  constructor(now: number) {
    this.calledAt = now
  }

  noteProbe(now: number): void {
    if (now - this.calledAt > lullMillis) this.waitsLeft = maxWaits
    this.calledAt = now
  }

  /** For a call that would otherwise be refused. */
  letsWait(now: number): boolean {
    this.calledAt = now
    return this.waitsLeft-- > 0
  }
}
