// Whether to try again, and if not, why not.
import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import { askedWait } from "../../../schedules/internal/failures.ts"
import type { RetryStopReason } from "../../Events.ts"
import type { AnyExit, Call } from "../engine/Call.ts"
import { consult } from "../engine/classify.ts"
import { firstError, isLocalRefusal } from "../errors.ts"
import type { RetrySettings } from "../options/settings.ts"
import { reportOfExit } from "./report.ts"

export const wasRefused = (exit: AnyExit): boolean => Exit.isFailure(exit) && isLocalRefusal(firstError(exit))

/** Whether another attempt might end better. It says nothing of whether one is safe. */
export const wantsRetry = (call: Call, exit: AnyExit, { when }: RetrySettings): boolean => {
  if (call.abandoned || (Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause))) return false
  const { outcome } = call
  const byOutcome = outcome === "transient" || outcome === "overloaded" || outcome === "unsent"
  return (when && consult(call, "retry.when", when, exit)) ?? byOutcome
}

/** In milliseconds. */
export const askedWaitOf = (call: Call, exit: AnyExit): number =>
  call.options.protocol?.retryAfter?.(exit) ?? askedWait(firstError(exit), call.clock.currentTimeMillisUnsafe()) ?? 0

/** What stands in the way of a retry that is wanted, before its delay is known. */
export const obstacle = (
  call: Call,
  exit: AnyExit,
  tries: number,
  asked: number,
  settings: RetrySettings
): RetryStopReason | undefined => {
  const forbidden = call.options.protocol?.forbidsRetry?.(exit)
  if (forbidden) return forbidden
  if (!call.idempotent && call.ran && call.outcome !== "unsent") return "NotIdempotent"
  if (reportOfExit(exit)?.spent) return "AlreadyRetried"
  if (tries >= settings.maxAttempts) return "Exhausted"
  if (asked > settings.maxRetryAfter) return "RetryAfterTooLong"
  return undefined
}

/** What stands in the way before the wait and after it alike. */
export const interference = (call: Call): RetryStopReason | undefined => {
  if (call.host.closed) return "Closed"
  return call.admission?.allowsAnother(call) === false ? "Refused" : undefined
}
