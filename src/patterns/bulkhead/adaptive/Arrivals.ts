/** How often calls come. */
export class Arrivals {
  /** The mean time between calls: lately, and while all was well. */
  gap = 0
  calmGap = 0
  private count = 0
  private lastAt = 0

  /** From 0 to 1, and unlike other clients': the golden ratio scatters times that are close together. */
  get phase(): number {
    return (this.lastAt * 0.618) % 1
  }

  /** The mean spans about two round trips at this concurrency. */
  add(now: number, concurrency: number): void {
    const span = Math.min(this.count++, 15 + 2 * concurrency)
    if (span > 0) this.gap += (now - this.lastAt - this.gap) / span
    this.lastAt = now
  }

  noteCalm(span: number): void {
    this.calmGap += (this.gap - this.calmGap) / span
  }
}
