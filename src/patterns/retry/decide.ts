// Whether to try again, and if not, why not.
import type { Call, Result } from "../../extend/Pattern.ts"
import { firstError, isLocalRefusal } from "../../internal/errors.ts"
import { type RetryStopReason, reportOfExit } from "../../internal/retryReport.ts"
import { hasRetriedInside } from "./nesting.ts"
import type { RetrySettings } from "./options.ts"

/** By this policy, or by one inside its work. */
export const wasRefused = ({ outcome, exit }: Result): boolean =>
  outcome === "ignored" && isLocalRefusal(firstError(exit))

/** Whether another attempt might end better. It says nothing of whether one is safe. */
export const wantsRetry = (result: Result, { when }: RetrySettings): boolean => {
  const { outcome } = result
  if (result.abandoned) return false
  const byOutcome =
    outcome === "transient" || outcome === "overloaded" || outcome === "unsent" || outcome === "conflict"
  return ((when && result.call.consult("retry.when", when, result.exit)) ?? byOutcome) && result.reading.retryable
}

/** What stands in the way of a retry that is wanted, before its delay is known. */
export const whyNotRetry = (result: Result, tries: number, settings: RetrySettings): RetryStopReason | undefined => {
  const forbidden = result.forbidsRetry()
  if (forbidden) return forbidden
  if (reportOfExit(result.exit)?.spent || hasRetriedInside(result)) return "AlreadyRetried"
  if (tries >= settings.maxAttempts) return "Exhausted"
  return (result.reading.retryAfter ?? 0) > settings.maxRetryAfter ? "RetryAfterTooLong" : undefined
}

/** What may change during the wait, and so is asked both before it and after. */
export const whyNotNow = (call: Call, result: Result): RetryStopReason | undefined => {
  if (call.policy.closed) return "Closed"
  return result.allowsAnother() ? undefined : "Refused"
}
