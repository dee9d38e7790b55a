import { type BudgetTerms, Ledger } from "../../../schedules/internal/Ledger.ts"
import type { RetryBudget } from "../../../schedules/RetryBudget.ts"
import { type Call, type Guard, KeyedState, KeyTable, type Permit, type Self } from "../../extend/Pattern.ts"

/** Pays for retries and hedges. Only calls that are sent earn, or refusals would fund retries of the few that get through. */
export abstract class Budget implements Guard, Permit {
  protected abstract earn(call: Call): void
  abstract trySpend(call: Call): boolean
  /** How many retries it could pay for now, for the key that has least. */
  abstract snapshot(now: number): number

  enter(): Permit {
    return this
  }

  start(attempt: Call): void {
    const { resume } = attempt.options
    if (attempt.attempts === 1 && (resume === undefined || resume.afresh)) this.earn(attempt)
  }
}

export class SharedBudget extends Budget {
  private readonly shared: RetryBudget

  constructor(shared: RetryBudget) {
    super()
    this.shared = shared
  }

  protected earn(call: Call): void {
    this.shared.earnUnsafe(call.now())
  }

  trySpend(call: Call): boolean {
    return this.shared.trySpendUnsafe(call.now())
  }

  snapshot(now: number): number {
    return this.shared.remainingUnsafe(now)
  }
}

class Account extends KeyedState {
  readonly ledger = new Ledger()
  private readonly self: Self<BudgetTerms>

  constructor(self: Self<BudgetTerms>, key: string | undefined) {
    super(key)
    this.self = self
  }

  keepUntil(): number {
    return this.ledger.restoredAt(this.self.settings)
  }
}

/** A policy's own budget, one for each of the caller's keys. Keys that find the table full share that of no key. */
export class KeyedBudget extends Budget {
  private readonly self: Self<BudgetTerms>
  private readonly accounts: KeyTable<Account>

  constructor(self: Self<BudgetTerms>) {
    super()
    this.self = self
    this.accounts = new KeyTable(self.policy.settings.maxKeys, (key) => new Account(self, key))
  }

  protected earn(call: Call): void {
    this.ledgerOf(call).earn(this.self.settings, call.now())
  }

  trySpend(call: Call): boolean {
    return this.ledgerOf(call).trySpend(this.self.settings, call.now())
  }

  snapshot(now: number): number {
    const least = (others: number, { ledger }: Account) => Math.min(others, ledger.balance(this.self.settings, now))
    return Math.floor(this.accounts.all().reduce(least, Number.POSITIVE_INFINITY))
  }

  tune(): void {
    this.accounts.maxKeys = this.self.policy.settings.maxKeys
  }

  private ledgerOf(call: Call): Ledger {
    const account = this.accounts.acquire(call.options.key, call) ?? this.accounts.unkeyed
    this.accounts.release(account)
    return account.ledger
  }
}
