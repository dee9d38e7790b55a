import type { BudgetTerms } from "../../../schedules/internal/Ledger.ts"
import { isRetryBudget } from "../../../schedules/RetryBudget.ts"
import { type Definition, Position } from "../../extend/Pattern.ts"
import { type Budget, KeyedBudget, SharedBudget } from "./Budget.ts"
import { metrics } from "./metrics.ts"
import { options } from "./options.ts"

export const budget: Definition<BudgetTerms, Budget, number> = {
  name: options.name,
  options,
  position: Position.call,
  metrics,
  make: (self) => new KeyedBudget(self),
  adopt: (given) => (isRetryBudget(given) ? new SharedBudget(given) : undefined)
}
