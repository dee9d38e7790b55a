import type { QuotaRule } from "./Plan.ts"

/** The dependency's own rate limit. It shares no code with ours, so that a fault in ours cannot hide in both. */
export class Quota {
  private readonly rule: QuotaRule
  private left: number
  private updatedAt: number

  constructor(rule: QuotaRule, now: number) {
    this.rule = rule
    this.left = rule.burst ?? rule.limit
    this.updatedAt = now
  }

  /** Charges one attempt and returns 0, or returns how long it is until there is room. */
  take(now: number): number {
    const { limit, per, burst } = this.rule
    if (burst !== undefined) this.left = Math.min(burst, this.left + ((now - this.updatedAt) * limit) / per)
    else if (Math.floor(now / per) > Math.floor(this.updatedAt / per)) this.left = limit
    this.updatedAt = now
    if (this.left < 1) return burst === undefined ? per - (now % per) : ((1 - this.left) * per) / limit
    this.left--
    return 0
  }
}
