import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { Allowance } from "../../internal/Allowance.ts"
import type { Problem } from "../Problem.ts"

const linesPerPeriod = 100

/** Logs the failures that a server hides from its callers, at a bounded rate. */
export class FailureLog {
  /** By the problem's code, so that a dependency's outage never crowds out a defect. */
  private readonly quotas = new Map<string, { readonly allowance: Allowance; suppressed: number }>()

  /** Run it on the request's fiber, whose annotations have the correlation id. */
  add({ status, code }: Problem, cause: Cause.Cause<unknown>): Effect.Effect<void> {
    return Effect.clockWith((clock) => {
      const quota = this.quotas.get(code) ?? { allowance: new Allowance(linesPerPeriod), suppressed: 0 }
      this.quotas.set(code, quota)
      if (!quota.allowance.take(clock.currentTimeMillisUnsafe())) {
        quota.suppressed++
        return Effect.void
      }
      const { suppressed } = quota
      quota.suppressed = 0
      const annotations = { "http.status": status, code, ...(suppressed > 0 && { suppressed }) }
      return Effect.annotateLogs(Effect.logError("A request failed", cause), annotations)
    })
  }
}
