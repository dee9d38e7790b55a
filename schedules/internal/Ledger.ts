export interface BudgetTerms {
  readonly ratio: number
  readonly reserve: number
}

export const defaultTerms: BudgetTerms = { ratio: 0.2, reserve: 10 }

/** Earnings last for one to two periods, so that a long healthy run cannot pay for a storm of retries. */
const periodMillis = 5_000
const reserveRefillMillis = 100_000
/** Ten calls at a ratio of 0.1 must pay for a retry, though their floats add up to less than 1. */
const rounding = 1e-9

/** The account behind a retry budget: calls earn retries, and a reserve covers quiet times. */
export class Ledger {
  private period = 0
  private earnedNow = 0
  private earnedBefore = 0
  private reserveUsed = 0
  private refilledAt = 0

  earn(terms: BudgetTerms, now: number): void {
    this.age(now)
    this.earnedNow += terms.ratio
  }

  balance(terms: BudgetTerms, now: number): number {
    this.age(now)
    const refill = (Math.max(0, now - this.refilledAt) / reserveRefillMillis) * terms.reserve
    this.reserveUsed = Math.max(0, this.reserveUsed - refill)
    this.refilledAt = now
    return this.earnedBefore + this.earnedNow + Math.max(0, terms.reserve - this.reserveUsed) + rounding
  }

  /** Pays for one retry, with what expires soonest. */
  trySpend(terms: BudgetTerms, now: number): boolean {
    if (this.balance(terms, now) < 1) return false
    const fromBefore = Math.min(1, this.earnedBefore)
    const fromNow = Math.min(1 - fromBefore, this.earnedNow)
    this.earnedBefore -= fromBefore
    this.earnedNow -= fromNow
    this.reserveUsed += 1 - fromBefore - fromNow
    return true
  }

  /** When the reserve is whole again. */
  restoredAt(terms: BudgetTerms): number {
    return terms.reserve === 0 ? 0 : this.refilledAt + (this.reserveUsed / terms.reserve) * reserveRefillMillis
  }

  private age(now: number): void {
    const period = Math.floor(now / periodMillis)
    if (period <= this.period) return
    this.earnedBefore = period === this.period + 1 ? this.earnedNow : 0
    this.earnedNow = 0
    this.period = period
  }
}
