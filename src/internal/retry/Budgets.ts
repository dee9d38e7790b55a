import { type BudgetTerms, Ledger } from "../../../schedules/internal/Ledger.ts"
import type { RetryBudget } from "../../../schedules/RetryBudget.ts"
import { KeyedState, KeyTable } from "../collections/KeyTable.ts"
import type { Call, Host } from "../engine/Call.ts"

/** What pays for retries and hedges. */
export interface Budget {
  earn(call: Call): void
  trySpend(call: Call): boolean
  /** Of the key that has least. */
  remaining(now: number): number
}

export const sharedBudget = (budget: RetryBudget): Budget => ({
  earn: (call) => budget.earnUnsafe(call.now()),
  trySpend: (call) => budget.trySpendUnsafe(call.now()),
  remaining: budget.remainingUnsafe
})

class Account extends KeyedState {
  readonly ledger = new Ledger()
  private readonly budgets: Budgets

  constructor(budgets: Budgets, key: string | undefined) {
    super(key)
    this.budgets = budgets
  }

  keepUntil(): number {
    return this.ledger.restoredAt(this.budgets.terms)
  }
}

/** A policy's own budget: one per key. Keys that find the table full share that of the calls with no key. */
export class Budgets implements Budget {
  terms: BudgetTerms
  readonly accounts: KeyTable<Account>

  constructor(owner: Host, terms: BudgetTerms) {
    this.terms = terms
    this.accounts = new KeyTable(owner.settings.maxKeys, (key) => new Account(this, key))
  }

  earn(call: Call): void {
    this.ledgerOf(call).earn(this.terms, call.now())
  }

  trySpend(call: Call): boolean {
    return this.ledgerOf(call).trySpend(this.terms, call.now())
  }

  remaining(now: number): number {
    const least = (others: number, { ledger }: Account): number => Math.min(others, ledger.balance(this.terms, now))
    return Math.floor(this.accounts.all().reduce(least, Number.POSITIVE_INFINITY))
  }

  private ledgerOf(call: Call): Ledger {
    const account = this.accounts.acquire(call.options.key, call) ?? this.accounts.unkeyed
    this.accounts.release(account)
    return account.ledger
  }
}
