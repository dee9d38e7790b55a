const leastPerSpan = 8

/** Answers per millisecond, over the last one or two spans. A span lasts long enough to hold a few. */
export class Throughput {
  private earlierSince = Number.NaN
  private earlier = 0
  private since = Number.NaN
  private count = 0

  /** Starts afresh, so that a time with nothing to answer does not count as slowness. */
  restart(now: number): void {
    this.earlierSince = this.since = now
    this.earlier = this.count = 0
  }

  add(now: number, span: number): void {
    if (this.count >= leastPerSpan && now - this.since >= span) {
      this.earlierSince = this.since
      this.earlier = this.count
      this.since = now
      this.count = 0
    }
    this.count++
  }

  rate(now: number, span: number): number {
    // When answers stop, the span before says nothing of the present.
    if (now - this.since > 2 * span && now - this.since > this.since - this.earlierSince) {
      return this.count / (now - this.since)
    }
    return (this.earlier + this.count) / Math.max(span, now - this.earlierSince)
  }
}
