import type { Span } from "./Plan.ts"

const recoveredShare = 0.9
/** This many calls at the end of a run always show a recovery. Fewer do if luck is unlikely to explain them. */
const enoughCalls = 20
const unlikely = 0.01

/** A bucket is 100 ms, and longer only where a run of days would need more than this many. */
const maxBuckets = 1_000_000

/** How many good calls at the end show a recovery, after `calls` of which `successes` succeeded. */
const evidenceFor = (calls: number, successes: number, later: number) => {
  // Traffic this thin can give no more.
  if (calls + later < enoughCalls) return 1
  const chanceOfSuccess = (successes + 1) / (calls + 2)
  return Math.min(enoughCalls, Math.max(2, Math.log(unlikely) / Math.log(chanceOfSuccess)))
}

const sum = (counts: Uint32Array) => counts.reduce((total, count) => total + count, 0)

/** Finds when calls began to succeed again after trouble. */
export class Recovery {
  private readonly bucketMillis: number
  private readonly calls: Uint32Array
  private readonly successes: Uint32Array

  constructor(duration: number) {
    this.bucketMillis = 100 * Math.ceil(duration / 100 / maxBuckets)
    this.calls = new Uint32Array(Math.ceil(duration / this.bucketMillis))
    this.successes = new Uint32Array(this.calls.length)
  }

  add(startedAt: number, succeeded: boolean): void {
    const bucket = Math.min(Math.floor(startedAt / this.bucketMillis), this.calls.length - 1)
    ;(this.calls[bucket] as number)++
    if (succeeded) (this.successes[bucket] as number)++
  }

  /**
   * Adds up how far successes fall short of the goal, from the end of the trouble on. The sum rises until the recovery
   * and falls after it, so its peak is the answer. A run of bad luck later does not undo it, but a real relapse does.
   */
  timeAfter(trouble: Span): number | undefined {
    const before = (counts: Uint32Array) => sum(counts.subarray(0, Math.floor(trouble.from / this.bucketMillis)))
    const goal = recoveredShare * (before(this.successes) / before(this.calls) || 1)
    const first = Math.ceil(trouble.until / this.bucketMillis)
    if (sum(this.calls.subarray(first)) === 0) return undefined
    let shortfall = 0
    let peak = { shortfall, bucket: first }
    for (let bucket = first; bucket < this.calls.length; bucket++) {
      shortfall += goal * (this.calls[bucket] as number) - (this.successes[bucket] as number)
      if (shortfall > peak.shortfall) peak = { shortfall, bucket: bucket + 1 }
    }
    if (peak.bucket === first) return 0
    const meanwhile = (counts: Uint32Array) => sum(counts.subarray(first, peak.bucket))
    const later = sum(this.calls.subarray(peak.bucket))
    const recovered = later >= evidenceFor(meanwhile(this.calls), meanwhile(this.successes), later)
    return recovered ? peak.bucket * this.bucketMillis - trouble.until : Number.POSITIVE_INFINITY
  }
}
