import type { Span } from "./Plan.ts"

export const bucketMillis = 100

/** A window must be this long, and hold this many calls, for its success rate to mean something. */
const windowBuckets = 10
const windowCalls = 20
const recoveredShare = 0.9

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

  /** Slides a window from the end of the trouble to the end of the run, and answers just past the last poor one. */
  timeAfter(trouble: Span): number | undefined {
    const before = (counts: Uint32Array) => sum(counts.subarray(0, Math.floor(trouble.from / bucketMillis)))
    const goal = recoveredShare * (before(this.successes) / before(this.calls) || 1)
    const first = Math.ceil(trouble.until / bucketMillis)
    let recoveredAt: number | undefined
    let lastIsPoor = false
    let calls = 0
    let successes = 0
    for (let start = first, end = first; start < this.calls.length; start++) {
      const isShort = () => end - start < windowBuckets || calls < windowCalls
      for (; end < this.calls.length && isShort(); end++) {
        calls += this.calls[end] as number
        successes += this.successes[end] as number
      }
      if (calls === 0 || (isShort() && start > first)) break
      lastIsPoor = successes < goal * calls
      recoveredAt = lastIsPoor ? (start + 1) * bucketMillis : (recoveredAt ?? trouble.until)
      calls -= this.calls[start] as number
      successes -= this.successes[start] as number
    }
    if (lastIsPoor) return Number.POSITIVE_INFINITY
    return recoveredAt === undefined ? undefined : recoveredAt - trouble.until
  }
}
