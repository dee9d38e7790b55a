const periodMillis = 10_000

/** So many log lines in each period. */
export class Allowance {
  private readonly lines: number
  private used = 0
  private renewedAt = Number.NEGATIVE_INFINITY

  constructor(lines: number) {
    this.lines = lines
  }

  take(time: number): boolean {
    // The wall clock may have been set back.
    if (Math.abs(time - this.renewedAt) >= periodMillis) {
      this.renewedAt = time
      this.used = 0
    }
    return this.used++ < this.lines
  }
}
