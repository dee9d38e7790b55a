/** The queue is checked this often, in latencies. */
const checkEvery = 4.5
/** A limit that has grown by this much since the last check may yet catch up. */
const stillGrowing = 1.15
/** Shedding ends once fewer calls than this share are being lost. */
const leastLoss = 0.07

/** Whether calls are going to be lost anyway. Only then is it better to lose them at once than to let them wait. */
export class Shedding {
  /** Each lost call adds one, and each that is sent takes away `leastLoss`. */
  private losses = 0
  private checkedAt = 0
  private queued = 0
  private limit = 0
  private grew = false

  get active(): boolean {
    return this.losses > 0
  }

  /** A call has left the queue unserved. */
  lost(limit: number, calls = 1): void {
    this.losses = Math.min(5 + limit, this.losses + calls)
  }

  sent(): void {
    this.losses = Math.max(0, this.losses - leastLoss)
  }

  /** A queue that has grown twice running, under a limit that has not, will not drain. A burst grows only once. */
  check(now: number, queued: number, limit: number, latency: number): void {
    if (now - this.checkedAt <= checkEvery * latency) return
    const grew = queued > this.queued + 0.8 * Math.sqrt(limit + 1) && limit < stillGrowing * this.limit + 0.4
    if (grew && this.grew) this.lost(limit, Number.POSITIVE_INFINITY)
    this.watchFrom(now, queued, limit)
    this.grew = grew
  }

  watchFrom(now: number, queued: number, limit: number): void {
    this.checkedAt = now
    this.queued = queued
    this.limit = limit
    this.grew = false
  }

  stop(): void {
    this.losses = 0
  }
}
