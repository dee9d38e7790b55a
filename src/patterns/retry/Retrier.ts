import * as Exit from "effect/Exit"
import type { Call, Drive, Driver, Next, Result, Self } from "../../extend/Pattern.ts"
import { isFailure } from "../../Outcome.ts"
import { wantsRetry, wasRefused } from "./decide.ts"
import type { RetryCounts } from "./events.ts"
import type { RetrySettings } from "./options.ts"
import { Series } from "./Series.ts"

/** Tries again after a failure. A first attempt that settles the call, as nearly all do, never needs a `Series`. */
export class Retrier implements Driver {
  private readonly self: Self<RetrySettings>
  private readonly counts: RetryCounts = {
    successfulWithoutRetry: 0,
    successfulWithRetry: 0,
    failedWithoutRetry: 0,
    failedWithRetry: 0,
    retries: 0,
    budgetSpent: 0
  }

  constructor(self: Self<RetrySettings>) {
    this.self = self
  }

  run(call: Call, next: Next): Drive | undefined {
    const { resume } = call.options
    return resume && new Series(this.self.settings, this.counts, call, next).resume(next.judge(call, resume.exit))
  }

  after(call: Call, result: Result, next: Next): Drive | undefined {
    const { settings } = this.self
    const wanted = wantsRetry(result, settings)
    if (wanted || isFailure(result.outcome)) return new Series(settings, this.counts, call, next).after(result, wanted)
    if (Exit.isSuccess(result.exit)) this.counts.successfulWithoutRetry++
    else if (!result.abandoned && !wasRefused(result)) this.counts.failedWithoutRetry++
    return undefined
  }

  snapshot(): RetryCounts {
    return { ...this.counts }
  }
}
