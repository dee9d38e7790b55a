import type { Span } from "./Plan.ts"

export const bucketMillis = 100

const recoveredShare = 0.9
/** Fewer calls than this at the end of a run do not show a recovery. */
const fewestCalls = 20

const sum = (counts: Uint32Array) => counts.reduce((total, count) => total + count, 0)

/** Finds when calls began to succeed again after trouble. */
export class Recovery {
  private readonly calls: Uint32Array
  private readonly successes: Uint32Array

  constructor(duration: number) {
    this.calls = new Uint32Array(Math.ceil(duration / bucketMillis))
    this.successes = new Uint32Array(this.calls.length)
  }

  add(startedAt: number, succeeded: boolean): void {
    const bucket = Math.min(Math.floor(startedAt / bucketMillis), this.calls.length - 1)
    ;(this.calls[bucket] as number)++
    if (succeeded) (this.successes[bucket] as number)++
  }

  /**
   * Adds up how far successes fall short of the goal, from the end of the trouble on. The sum rises until the recovery
   * and falls after it, so its peak is the answer. A run of bad luck later does not undo it, but a real relapse does.
   */
  timeAfter(trouble: Span): number | undefined {
    const before = (counts: Uint32Array) => sum(counts.subarray(0, Math.floor(trouble.from / bucketMillis)))
    const goal = recoveredShare * (before(this.successes) / before(this.calls) || 1)
    const first = Math.ceil(trouble.until / bucketMillis)
    if (sum(this.calls.subarray(first)) === 0) return undefined
    let shortfall = 0
    let peak = { shortfall, bucket: first }
    for (let bucket = first; bucket < this.calls.length; bucket++) {
      shortfall += goal * (this.calls[bucket] as number) - (this.successes[bucket] as number)
      if (shortfall > peak.shortfall) peak = { shortfall, bucket: bucket + 1 }
    }
    if (peak.bucket === first) return 0
    const recovered = sum(this.calls.subarray(peak.bucket)) >= fewestCalls
    return recovered ? peak.bucket * bucketMillis - trouble.until : Number.POSITIVE_INFINITY
  }
}
