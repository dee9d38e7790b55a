import { type BudgetTerms, defaultTerms } from "../../../schedules/internal/Ledger.ts"
import type * as RetryBudget from "../../../schedules/RetryBudget.ts"
import * as Options from "../../extend/Options.ts"

export type BudgetOption = RetryBudget.Options | RetryBudget.RetryBudget | false

const fields = {
  ratio: Options.withDefault(Options.fraction("from 0"), defaultTerms.ratio),
  reserve: Options.withDefault(Options.whole(0), defaultTerms.reserve)
}

export const options: Options.Section<BudgetOption, BudgetTerms> = Options.section("budget", fields, {
  canBeOff: true,
  isOn: (policy) => policy.repeats
})
