const leastPerSpan = 8

/** Work done per millisecond, over the last one or two spans. A span lasts long enough to hold a few answers. */
export class Throughput {
  private earlierSince = 0
  private earlier = 0
  private since = 0
  private work = 0
  private answers = 0

  /** Starts afresh, so that a time with nothing to answer does not count as slowness. */
  restart(now: number): void {
    this.earlierSince = this.since = now
    this.earlier = this.work = this.answers = 0
  }

  add(size: number, now: number, span: number): void {
    if (this.answers >= leastPerSpan && now - this.since >= span) {
      this.earlierSince = this.since
      this.earlier = this.work
      this.since = now
      this.work = this.answers = 0
    }
    this.answers++
    this.work += size
  }

  rate(now: number, span: number): number {
    const elapsed = now - this.since
    // When answers stop, the span before says nothing of the present.
    if (elapsed > 2 * Math.max(span, this.since - this.earlierSince)) return this.work / elapsed
    return (this.earlier + this.work) / Math.max(span, now - this.earlierSince)
  }
}
