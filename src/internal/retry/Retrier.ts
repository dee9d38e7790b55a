import * as Exit from "effect/Exit"
import type { Call, Host } from "../engine/Call.ts"
import { Pattern } from "../engine/Pattern.ts"
import type { AnyEffect, Run } from "../engine/Stage.ts"
import type { RetrySettings } from "../options/settings.ts"
import type { Budget } from "./Budgets.ts"
import { wantsRetry, wasRefused } from "./decide.ts"
import { Series } from "./Series.ts"

/** Whole calls, by Resilience4j's four kinds, and then single retries. */
export interface RetryCounts {
  successfulWithoutRetry: number
  successfulWithRetry: number
  failedWithoutRetry: number
  failedWithRetry: number
  retries: number
  /** Retries that the budget could not pay for. */
  budgetSpent: number
}

/** The retry stage. A first attempt that settles the call, as nearly all do, never needs a `Series`. */
export class Retrier extends Pattern {
  settings: RetrySettings
  budget: Budget | undefined = undefined
  readonly counts: RetryCounts = {
    successfulWithoutRetry: 0,
    successfulWithRetry: 0,
    failedWithoutRetry: 0,
    failedWithRetry: 0,
    retries: 0,
    budgetSpent: 0
  }

  constructor(owner: Host, settings: RetrySettings) {
    super(owner)
    this.settings = settings
  }

  protected run(call: Call, next: Run): AnyEffect {
    if (call.options.resumeAfter) return new Series(this, call, next).resume(call.options.resumeAfter)
    return call.after(next(call), (exit) => {
      const outcome = call.outcomeOf(exit)
      const refused = outcome === "ignored" && wasRefused(exit)
      // Only calls that were sent earn: those that we refuse must not pay for retries of the few that we let through.
      if (!refused) this.budget?.earn(call)
      const wanted = wantsRetry(call, exit, this.settings)
      if (wanted || (outcome !== "success" && outcome !== "ignored"))
        return new Series(this, call, next).after(exit, wanted)
      if (Exit.isSuccess(exit)) this.counts.successfulWithoutRetry++
      else if (!refused && !call.abandoned) this.counts.failedWithoutRetry++
      return undefined
    })
  }
}
